"""Where the class masks are: in a column, or in files that are named after their images."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.model.annotation import IGNORED, SEGMENTATION
from beam_pipeline.model.sample import Sample
from beam_pipeline.sources.description import ImagePaths, MaskPattern
from beam_pipeline.sources.detect.draft import Draft
from beam_pipeline.sources.detect.glimpse import Glimpse, glimpse
from beam_pipeline.sources.detect.probe import probe
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.names import MASK_HEADERS, stem_of
from beam_pipeline.sources.options import is_mask_suffix
from beam_pipeline.sources.read.masks import could_be_mask, mask_of

_ENDINGS = (".png", ".PNG", ".tif", ".tiff", ".bmp", ".gif")
_SUFFIXES: tuple[str, ...] = ("", "_mask", "_seg", "_segmentation", "_label", ".seg", ".mask")
_SUFFIXES += tuple(f"_gt{kind}_label{ids}" for kind in ("Fine", "Coarse") for ids in ("Ids", "TrainIds"))  # Cityscapes
_LOOKED_AT = 24
_is_of_full_ade = re.compile(r"/ADE_[a-z]+_[0-9]+_seg\.png\Z").search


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
            _check_files(draft.argument, sorted(found.files))
            return found.with_suffixes(grid.name)
    if options.mask_column is not None:
        raise DataError(f"{grid.name}: none of the sampled masks in the column {options.mask_column} exists")
    return None


def find_masks(argument: Argument, samples: Sequence[Sample]) -> MaskPattern:
    """--masks is a folder, or a pattern with {} for the image's name without its extension."""
    spelled = os.fspath(argument.options.masks or "")
    given = storage.absolute(spelled)
    outside = [one for one in samples if not one.path.startswith(given.partition("{}")[0].rstrip("/") + "/")] or samples
    some = outside[:: len(outside) // _LOOKED_AT | 1]  # an odd step, since images and masks may alternate
    choices = [[given]] if "{}" in given else [[f"{given}/{{}}{one}{end}" for end in _ENDINGS] for one in _SUFFIXES]
    if is_mask_suffix(spelled) and some:
        choices[0].insert(0, "/".join(some[0].path.split("/")[: -1 - some[0].key.count("/")]) + "/" + spelled)

    def first_found(paths: list[str], names: MaskPattern) -> Iterator[tuple[MaskPattern, list[str]]]:
        for pattern in (
            replace(names, mask_path=path, keeps_folders=keeps) for path in paths for keeps in (True, False)
        ):
            if not pattern.keeps_folders and (names.image_folder or not any("/" in one.key for one in some)):
                continue  # it has been tried
            wanted = [path for one in some if (path := mask_of(one.key, pattern)) != one.path]
            if found := list(itertools.compress(wanted, storage.in_parallel(given, storage.exists, wanted))):
                yield pattern, found
                return

    for names in _shortenings(some):
        found = [one for paths in choices for one in first_found(paths, names)]
        if len(found) > 1:
            patterns = [storage.shortened(pattern.mask_path) for pattern, _ in found]
            raise Ambiguous(
                f"--masks {spelled} holds several kinds of file for the images",
                [Answer(f"the masks are {one}", {"masks": one}) for one in patterns],
            )
        for pattern, paths in found:
            _check_unshared(argument, samples, pattern)
            _check_files(argument, paths)
            return pattern
    example = mask_of(some[0].key, MaskPattern(mask_path=choices[0][0])) if some else given
    raise DataError(
        f"--masks: no mask was found, such as {example}; give their folder, or a pattern as in 'm/{{}}_gt.png'"
    )


def _shortenings(samples: Sequence[Sample]) -> Iterator[MaskPattern]:
    """What the masks' names may lack of the images': nothing, an ending, the top folders, or both."""
    endings = sorted({found[0] for one in samples if (found := re.search(r"[_.-][A-Za-z]\w*\Z", stem_of(one.key)))})
    shared = os.path.commonprefix([one.key.split("/")[:-1] for one in samples])  # noqa: RUF071 (of lists)
    for folder in ["", *itertools.accumulate(f"{name}/" for name in shared[:2])]:
        yield from (MaskPattern(mask_path="", image_ending=one, image_folder=folder) for one in ("", *endings[:3]))


def _check_unshared(argument: Argument, samples: Sequence[Sample], pattern: MaskPattern) -> None:
    owners: dict[str, str] = {}
    for sample in (sample for sample in samples if not could_be_mask(sample.path, pattern)):
        mask = mask_of(sample.key, pattern)
        if owners.setdefault(mask, sample.key) != sample.key:
            raise DataError(
                f"{argument.name}: {owners[mask]} and {sample.key} would get the same mask, {storage.shortened(mask)}. "
                "Put the masks in subfolders like those of the images, or build from a list of both paths"
            )


def _check_files(argument: Argument, masks: list[str]) -> None:
    if _is_of_full_ade(masks[0]) and (seen := glimpse(masks[0])) and seen.is_colour:
        raise DataError(
            f"{storage.shortened(masks[0])} is from the full ADE20K, whose colours mix instances with more classes "
            "than a mask holds; take the images and annotations of its 150-class release, ADEChallengeData2016"
        )
    check_values(argument, map(glimpse, masks))


def check_values(argument: Argument, masks: Iterable[Glimpse | None]) -> None:
    """The build would refuse such masks too, but only when it had read them all."""
    if argument.options.mask_values or not argument.context.memory.is_empty:
        return
    seen = [one.values for one in itertools.islice(masks, _LOOKED_AT) if one and one.values and not one.is_lossy]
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
