"""Flags that name a column or a folder, though no source of the build has a use for them."""

from collections.abc import Iterator

from beam_pipeline.sources.annotated.box_lists import BoxListSource
from beam_pipeline.sources.annotated.coco import CocoSource
from beam_pipeline.sources.annotated.masks import MaskColumn, MaskedSource
from beam_pipeline.sources.annotated.yolo import YoloSource
from beam_pipeline.sources.folders import FolderSource
from beam_pipeline.sources.lists.source import ListSource
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.records import RecordSource
from beam_pipeline.sources.source import Source
from beam_pipeline.sources.tables import TableSource

_COLUMNS = frozenset({"path_column", "label_column", "split_column"})
_PLACES = frozenset({"root", "path_pattern"})


def unheeded_flags(sources: list[Source], options: ReadOptions) -> Iterator[str]:
    """These are warnings and not errors, since commands that have such a flag have always run."""
    heeded = {option for source in sources for option in _heeded_by(source)}
    for option in sorted({*_COLUMNS, *_PLACES, "mask_column"} - heeded):
        if (given := getattr(options, option)) not in (None, "none"):
            yield (
                f"--{option.replace('_', '-')} {given} has no effect on {sources[0].name} ({sources[0].layout}); "
                "drop the flag, or build from a list of the images"
            )


def _heeded_by(source: Source) -> frozenset[str]:
    match source:
        case MaskedSource(masks=MaskColumn()):
            return _heeded_by(source.images) | {"mask_column"}
        case MaskedSource():
            return _heeded_by(source.images)
        case TableSource():
            return _COLUMNS
        case ListSource() | BoxListSource():
            return _COLUMNS | _PLACES
        case FolderSource() if source.tables:
            return _COLUMNS | _PLACES
        case FolderSource() if source.sidecars:
            return frozenset({"root", "label_column"})
        case FolderSource() | YoloSource():
            return frozenset({"root"})
        case CocoSource():
            return _PLACES
        case RecordSource() if not any(file.stored for file in source.files):  # else a manifest says what is what
            return frozenset({"path_column", "label_column"})
    return frozenset()
