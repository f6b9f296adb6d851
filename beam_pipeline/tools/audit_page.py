"""One self-contained page of an audit's pairs. Its size is bounded whatever the dataset's. audit.html lays it out."""

import itertools
from collections import Counter
from collections.abc import Iterator

from beam_pipeline.model.entry import Entry
from beam_pipeline.model.labels import members_of
from beam_pipeline.tools.audit import Audit, NearPair
from beam_pipeline.tools.pages import render_page
from beam_pipeline.tools.thumbnails import draw

SIGNATURE = "<!doctype html>\n<!-- shardwright audit -->\n"
_SHOWN = 200  # of each kind
_TIMES_SHOWN = 3


def render_audit(audit: Audit) -> str:
    pairs = {kind: list(itertools.islice(_varied(found), _SHOWN)) for kind, found in audit.pairs.items()}
    blanks = audit.affected["blanks"][:_SHOWN]
    shown = {*blanks, *(one for found in pairs.values() for pair in found for one in (pair.first, pair.second))}
    draw(audit.version, [audit.records[record] for record in shown], 192)
    manifest = audit.version.manifest
    names, offset = manifest.class_names(), manifest.storing.label_offset

    def label_text(entry: Entry) -> str:
        if entry.annotations:
            return ", ".join(names.get(one, str(one)) for one in sorted(set(entry.annotations.classes)))
        members = members_of(entry.label)
        return ", ".join(str(names.get(one + offset, one) if isinstance(one, int) else one) for one in members)

    values = {"audit": audit, "pairs": pairs, "blanks": blanks, "label_text": label_text}
    return SIGNATURE + render_page("audit.html", audit.version, **values)


def _varied(pairs: list[NearPair]) -> Iterator[NearPair]:
    """The many copies of one image must not crowd out the other findings."""
    times: Counter[int] = Counter()
    for pair in pairs:
        if max(times[pair.first], times[pair.second]) < _TIMES_SHOWN:
            times.update((pair.first, pair.second))
            yield pair
