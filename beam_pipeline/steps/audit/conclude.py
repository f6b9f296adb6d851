"""Put the audit's findings together, and leave them for the launcher."""

import math
from collections.abc import Iterable
from fractions import Fraction

import msgspec

from beam_pipeline import storage
from beam_pipeline.steps.audit.findings import AuditOutcome, ChannelStatistics, NearCopies
from beam_pipeline.steps.audit.measure import MeasuredTotals, PixelSums
from beam_pipeline.steps.pools import close_pool
from beam_pipeline.steps.run import Run


def conclude(run: Run, copies: Iterable[NearCopies], measured: Iterable[MeasuredTotals]) -> None:
    close_pool(run)
    totals, path = list(measured), str(run.result_path)
    columns = NearCopies.joined(list(copies)).columns
    outcome = AuditOutcome(
        images=sum(one.images for one in totals),
        copies=sorted(zip(*(column.tolist() for column in columns), strict=True)),
        blanks=sorted(record for one in totals for record in one.blanks),
        channels=_statistics([one.sums for one in totals if one.sums]),
    )
    storage.at(path).write(path, msgspec.json.encode(outcome))


def _statistics(sums: list[PixelSums]) -> ChannelStatistics | None:
    """In fractions, so that the order of the sums does not matter."""
    if not sums:
        return None
    pixels, white = sum(one.pixels for one in sums), sums[0].white
    statistics = ChannelStatistics([], [])
    for channel in range(len(sums[0].values)):
        mean = sum(Fraction(one.values[channel]) for one in sums) / Fraction(pixels * white)
        square = sum(Fraction(one.squares[channel]) for one in sums) / Fraction(pixels * white**2)
        statistics.mean.append(float(mean))
        statistics.std.append(math.sqrt(max(float(square - mean**2), 0)))
    return statistics
