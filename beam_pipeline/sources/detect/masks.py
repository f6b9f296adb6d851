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
from beam_pipeline.sources.detect.image_facts import ImageFacts, facts_of_file
from beam_pipeline.sources.detect.probe import probe
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.names import MASK_HEADERS, stem_of
from beam_pipeline.sources.options import is_mask_suffix
from beam_pipeline.sources.read.masks import could_be_mask, mask_of

_ENDINGS = (".png", ".PNG", ".tif", ".tiff", ".bmp", ".gif")
_SUFFIXES: tuple[str, ...] = ("", "_mask", "_seg", "_segmentation", "_label", ".seg", ".mask")
_SUFFIXES += tuple(f"_gt{kind}_label{ids}" for kind in ("Fine", "Coarse") for ids in ("Ids", "TrainIds"))  # Cityscapes
_LOOKED_AT = 24
_last_word = re.compile(r"[_.-][A-Za-z]\w*\Z").search
_is_of_full_ade = re.compile(r"/ADE_[a-z]+_[0-9]+_seg\.png\Z").search


def find_mask_column(draft: Draft) -> ImagePaths | None:
    """The one that is named, or one called `mask` or the like whose files exist."""
    grid, images, options = draft.grid, draft.images, draft.argument.options
    if not images or options.masks is not None:
        return None
    others = [index for index, title in enumerate(grid.titles) if title != images.column]
    columns, are_wanted = grid.named(MASK_HEADERS, others), options.schema == SEGMENTATION
    if options.mask_column is not None:
        columns, are_wanted = [grid.find("--mask-column", options.mask_column)], True
    elif are_wanted:
        columns = columns or others
    elif options.label_type != "auto" or options.label_column is not None:
        return None
    roots = dict.fromkeys([images.root, storage.parent(draft.argument.path)])
    for title, root in itertools.product(map(grid.title, columns), roots):
        if not (found := probe(grid, replace(images, column=title, root=root, pattern=""))).hits:
            continue
        if not are_wanted and (labels := [one for one in map(grid.title, others) if one != title]):
            answers = [Answer("the masks are stored, for a segmenter", {"mask_column": title})]
            answers += [Answer(f"{label} is the label", {"label_column": label}) for label in labels]
            raise Ambiguous(f"{grid.name}: the column {title!r} names masks, and another may hold labels", answers)
        _check_files(draft.argument, sorted(found.files))
        return found.with_suffixes(grid.name)
    if options.mask_column is not None:
        raise DataError(f"{grid.name}: none of the sampled masks in the column {options.mask_column} exists")
    return None


def find_masks(argument: Argument, samples: Sequence[Sample]) -> MaskPattern:
    """--masks is a folder, or a pattern with {} for the image's name without its extension."""
    spelled = os.fspath(argument.options.masks or "")
    images = _some_images(samples, storage.absolute(spelled))
    kinds = _kinds_of_mask(spelled, images)
    for shortening in _shortenings(images):
        found = [one for paths in kinds if (one := _first_found(paths, shortening, images))]
        if len(found) > 1:
            patterns = (storage.shortened(pattern.mask_path) for pattern, _ in found)
            answers = [Answer(f"the masks are {one}", {"masks": one}) for one in patterns]
            raise Ambiguous(f"--masks {spelled} holds several kinds of file for the images", answers)
        for pattern, masks in found:
            _check_unshared(argument, samples, pattern)
            _check_files(argument, masks)
            return pattern
    usual_path, *_ = kinds[0]
    example = mask_of(images[0].key, MaskPattern(mask_path=usual_path)) if images else storage.absolute(spelled)
    raise DataError(
        f"--masks: no mask was found, such as {example}; give their folder, or a pattern as in 'm/{{}}_gt.png'"
    )


def _some_images(samples: Sequence[Sample], masks: str) -> Sequence[Sample]:
    """If the masks' folder lies among the images, they are samples too."""
    mask_folder = masks.partition("{}")[0].rstrip("/") + "/"
    outside = [one for one in samples if not one.path.startswith(mask_folder)] or samples
    odd_step = len(outside) // _LOOKED_AT | 1  # since images and masks may alternate
    return outside[::odd_step]


def _kinds_of_mask(spelled: str, images: Sequence[Sample]) -> list[list[str]]:
    """For each kind of file that --masks may hold, the paths that it may have, with {} for the name."""
    given = storage.absolute(spelled)
    if "{}" not in given:
        return [[f"{given}/{{}}{suffix}{ending}" for ending in _ENDINGS] for suffix in _SUFFIXES]
    if is_mask_suffix(spelled) and images:
        key_root, *_ = images[0].path.rsplit("/", images[0].key.count("/") + 1)
        return [[f"{key_root}/{spelled}", given]]
    return [[given]]


def _first_found(
    paths: list[str], shortening: MaskPattern, images: Sequence[Sample]
) -> tuple[MaskPattern, list[str]] | None:
    """The first of the paths at which some of the images have a mask, with those masks."""
    may_lose_folders = not shortening.image_folder and any("/" in one.key for one in images)
    for path, keeps_folders in itertools.product(paths, (True, False) if may_lose_folders else (True,)):
        pattern = replace(shortening, mask_path=path, keeps_folders=keeps_folders)
        wanted = [mask for one in images if (mask := mask_of(one.key, pattern)) != one.path]
        if masks := list(itertools.compress(wanted, storage.in_parallel(path, storage.exists, wanted))):
            return pattern, masks
    return None


def _shortenings(images: Sequence[Sample]) -> Iterator[MaskPattern]:
    """What the masks' names may lack of the images': nothing, an ending, the top folders, or both."""
    endings = sorted({found.group() for one in images if (found := _last_word(stem_of(one.key)))})
    shared = os.path.commonprefix([one.key.split("/")[:-1] for one in images])  # noqa: RUF071 (of lists)
    folders = itertools.accumulate(f"{name}/" for name in shared[:2])
    for folder, ending in itertools.product(["", *folders], ["", *endings[:3]]):
        yield MaskPattern(mask_path="", image_ending=ending, image_folder=folder)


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
    if _is_of_full_ade(masks[0]) and (seen := facts_of_file(masks[0])) and seen.is_colour:
        raise DataError(
            f"{storage.shortened(masks[0])} is from the full ADE20K, whose colours mix instances with more classes "
            "than a mask holds; take the images and annotations of its 150-class release, ADEChallengeData2016"
        )
    check_values(argument, map(facts_of_file, masks))


def check_values(argument: Argument, masks: Iterable[ImageFacts | None]) -> None:
    """The build would refuse such masks too, but only when it had read them all."""
    if argument.options.mask_values or not argument.context.last_build.is_empty:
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
    in_colour = [some for some in seen if any(isinstance(value, str) for value in some)]
    if len(in_colour) > len(seen) / 2:
        colours = sorted({value if isinstance(value, str) else "#" + f"{value:02x}" * 3 for value in values})
        ids = ",".join(f"{colour}={number}" for number, colour in enumerate(colours))
        raise Ambiguous(
            f"{argument.name}: the masks are in colour, so --mask-values must give each colour its class id",
            [Answer(f"the {len(colours)} colours that were seen are classes, in this order", {"mask_values": ids})],
        )
