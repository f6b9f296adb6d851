"""Whether the run-length masks of a CSV file count down the columns or along the rows."""

from collections.abc import Iterable

from beam_pipeline.images.outlines import completed
from beam_pipeline.model.annotation import Annotation, Instance, Outline
from beam_pipeline.model.geometry import Size
from beam_pipeline.sources.detect.image_facts import facts_of_file
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.read.exports.labelled import Labelled
from beam_pipeline.sources.read.exports.run_lengths import RUN_ORDERS

_TRIED = 24  # images


def find_run_order(argument: Argument, images: Iterable[tuple[str, Labelled]]) -> str:
    """`images` are paths with their labels. On a square image either order gives a shape, so only the user knows."""
    if argument.options.run_order:
        return argument.options.run_order
    masks = [(path, runs) for path, labelled in images if (runs := _longest_runs(labelled))]
    shown = {_shown_order(path, runs, argument.options.exif) for path, runs in masks[:_TRIED]}
    if len(orders := list(filter(None, shown))) == 1:
        return orders[0]
    raise Ambiguous(
        f"{argument.name}: the shapes of its masks do not show which way their runs count",
        [
            Answer("they count down the columns, as in most of Kaggle's competitions", {"run_order": "columns"}),
            Answer("they count along the rows", {"run_order": "rows"}),
        ],
    )


def _longest_runs(labelled: Labelled) -> bytes:
    return max((one.outline.pieces[0] for one in labelled.objects if one.outline), key=len, default=b"")


def _shown_order(path: str, runs: bytes, heeds_exif: bool) -> str | None:
    """The order in which the build would accept this mask, if there is just one."""
    if not (seen := facts_of_file(path)):
        return None
    width, height = seen.size
    upright = Size(height, width) if seen.is_turned and heeds_exif else Size(width, height)
    readings = tuple(Instance(0, outline=Outline(kind, (runs,))) for kind in RUN_ORDERS.values())
    masks = completed(Annotation(objects=readings), upright, None).objects
    accepted = [order for order, mask in zip(RUN_ORDERS, masks, strict=True) if not mask.problem]
    return accepted[0] if len(accepted) == 1 else None
