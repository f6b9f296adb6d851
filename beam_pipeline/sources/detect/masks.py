"""Where the class masks are: in a column, or in files that are named after their images."""

import itertools
import re
from collections.abc import Sequence

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.model.annotation import IGNORED, SEGMENTATION
from beam_pipeline.model.sample import Sample
from beam_pipeline.sources.description import ImagePaths, MaskPattern
from beam_pipeline.sources.detect.draft import Draft
from beam_pipeline.sources.detect.glimpse import glimpse
from beam_pipeline.sources.detect.probe import probe
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.names import MASK_HEADERS, stem_of
from beam_pipeline.sources.read.masks import could_be_mask, mask_of

_ENDINGS = (".png", ".PNG", ".tif", ".tiff", ".bmp", ".gif")
_SUFFIXES = ("", "_mask", "_seg", "_segmentation", "_label")
_LOOKED_AT = 24


def find_mask_column(draft: Draft) -> ImagePaths | None:
    """The one that is named, or one called `mask` or the like whose files exist."""
    grid, images, options = draft.grid, draft.images, draft.argument.options
    if not images or options.masks is not None:
        return None
    others = [index for index, title in enumerate(grid.titles) if title != images.column]
    columns = grid.named(MASK_HEADERS, others)
    if options.mask_column is not None:
        columns = [grid.find("--mask-column", options.mask_column)]
    elif options.schema == SEGMENTATION:
        columns = columns or others
    elif options.label_type != "auto" or options.label_column is not None:
        return None
    for title in map(grid.title, columns):
        for root in dict.fromkeys([images.root, storage.parent(draft.argument.path)]):
            if not (found := probe(grid, replace(images, column=title, root=root, pattern=""))).hits:
                continue
            if options.mask_column is None and options.schema != SEGMENTATION and len(others) > 1:
                labels = (grid.title(index) for index in others if grid.title(index) != title)
                raise Ambiguous(
                    f"{grid.name}: the column {title!r} names masks, and another may hold labels",
                    [
                        Answer("the masks are stored, for a segmenter", {"mask_column": title}),
                        *(Answer(f"{label} is the label", {"label_column": label}) for label in labels),
                    ],
                )
            _check_values(draft.argument, sorted(found.files))
            return found.with_suffixes(grid.name)
    if options.mask_column is not None:
        raise DataError(f"{grid.name}: none of the sampled masks in the column {options.mask_column} exists")
    return None


def find_masks(argument: Argument, samples: Sequence[Sample]) -> MaskPattern:
    """--masks is a folder, or a pattern with {} for the image's name without its extension."""
    given = storage.absolute(argument.options.masks or "")
    paths = [given] if "{}" in given else [f"{given}/{{}}{suffix}{end}" for suffix in _SUFFIXES for end in _ENDINGS]
    some = samples[:: len(samples) // _LOOKED_AT | 1]  # an odd step, since images and masks may alternate
    endings = sorted({found[0] for one in some if (found := re.search(r"[_.-][A-Za-z]\w*\Z", stem_of(one.key)))})
    patterns = [
        MaskPattern(mask_path=path, keeps_folders=keeps, image_ending=ending)
        for ending in ("", *endings[:3])
        for path in paths
        for keeps in (True, False)
    ]
    for pattern in patterns:
        wanted = [path for one in some if (path := mask_of(one.key, pattern)) != one.path]
        if found_paths := list(itertools.compress(wanted, storage.in_parallel(given, storage.exists, wanted))):
            _check_unshared(argument, samples, pattern)
            _check_values(argument, found_paths)
            return pattern
    example = mask_of(some[0].key, patterns[0]) if some else given
    raise DataError(
        f"--masks: no mask was found, such as {example}; give their folder, or a pattern as in 'm/{{}}_gt.png'"
    )


def _check_unshared(argument: Argument, samples: Sequence[Sample], pattern: MaskPattern) -> None:
    owners: dict[str, str] = {}
    for sample in (sample for sample in samples if not could_be_mask(sample.path, pattern)):
        mask = mask_of(sample.key, pattern)
        if owners.setdefault(mask, sample.key) != sample.key:
            raise DataError(
                f"{argument.name}: {owners[mask]} and {sample.key} would get the same mask, {storage.shortened(mask)}. "
                "Put the masks in subfolders like those of the images, or build from a list of both paths"
            )


def _check_values(argument: Argument, masks: list[str]) -> None:
    """The build would refuse such masks too, but only when it had read them all."""
    if argument.options.mask_values or not argument.context.memory.is_empty:
        return
    seen = [one.values for path in masks[:_LOOKED_AT] if (one := glimpse(path)) and one.values and not one.is_lossy]
    values = {value for some in seen for value in some}
    if IGNORED in values and values <= {0, IGNORED}:
        raise Ambiguous(
            f"{argument.name}: the masks hold only 0 and 255, and 255 means 'ignore' to a segmenter",
            [
                Answer("255 is the foreground, with the id 1", {"mask_values": "0=0,255=1"}),
                Answer("255 means 'ignore'", {"mask_values": "0=0,255=255"}),
            ],
        )
    if sum(any(isinstance(value, str) for value in some) for some in seen) * 2 > len(seen):
        colours = sorted({value if isinstance(value, str) else "#" + f"{value:02x}" * 3 for value in values})
        ids = ",".join(f"{colour}={number}" for number, colour in enumerate(colours))
        raise Ambiguous(
            f"{argument.name}: the masks are in colour, so --mask-values must give each colour its class id",
            [Answer(f"the {len(colours)} colours that were seen are classes, in this order", {"mask_values": ids})],
        )
