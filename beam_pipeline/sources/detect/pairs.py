"""Images that belong to other images, as masks, previews and depth maps do."""

import bisect
import glob
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beam_pipeline import storage
from beam_pipeline.sources.arguments import Named
from beam_pipeline.sources.detect.glimpse import Glimpse, glimpse
from beam_pipeline.sources.detect.inventory import Inventory, globs_for
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.names import is_plain_folder, split_of_folder, stem_of
from beam_pipeline.storage.archives import ENDINGS

_ROLES = "masks?|labels?|labelids|seg|segs|segmentations?|gt|gtfine|groundtruth|truth|annotations?|trimaps?|mattes?"
_ROLES += "|depths?|disparity|previews?|thumbs?|thumbnails?|overlays?"
has_role_word = re.compile(rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{_ROLES})(?![a-z])").search
_MAY_BE_A_CLASS = re.compile(r"mask|label", re.I).search
_is_for_viewing = re.compile(r"colou?r|preview|overlay|thumb|(?<![a-z])vi[sz]", re.I).search
_is_of_instances = re.compile(r"instance|(?<![a-z])inst(?![a-z])|panoptic|_parts_|SegmentationObject", re.I).search
_PROBES, _PARTNERS, _PATTERNS, _COMPARED = 40, 12, 8, 3


class Side(NamedTuple):
    """What sets the name of one image of a pair apart from the other's."""

    folder: str
    ending: str

    @property
    def has_role(self) -> bool:
        return bool(has_role_word(self.folder) or has_role_word(self.ending))

    @property
    def distance_from_class_mask(self) -> int:
        """A picture in colour may be the only mask that there is. A map of instances never is one."""
        name = f"{self.folder}/{self.ending}"
        return 2 if _is_of_instances(name) else int(bool(_is_for_viewing(name)))

    def covers(self, name: str) -> bool:
        return name.endswith(self.ending) and (not self.folder or f"/{self.folder}/" in "/" + name)


class Pair(NamedTuple):
    image: str
    other: str


Pairing = tuple[tuple[Side | None, Side], Pair]  # with an example


def check_unpaired(argument: Argument, inventory: Inventory, is_glob: bool) -> None:
    if not (found := _pairing(argument, inventory)):
        return
    (image, other), example = found
    answers = [] if is_glob else list(mask_answers(argument, inventory))
    ending = "*" + glob.escape(other.ending)
    ignore = [glob.escape(other.folder) if other.folder else ending]
    if not image:
        ignore = globs_for([name for name in inventory.images if has_role_word(name)], inventory)
    if ignore and (other.folder or not image or not image.ending.endswith(other.ending)):
        answers.append(Answer(f"files such as {example.other} are left out", {"ignore": ignore}))
    answers.append(Answer("all the images are photos in their own right", {"paired_images": True}))
    problem = f"{example.other} goes with {example.image}" if image else f"{example.other} is unlike the other images"
    raise Ambiguous(
        f"{argument.name}: {problem}, as a mask, a depth map or another version would", answers, needs_user=True
    )


def mask_answers(argument: Argument, inventory: Inventory) -> Iterator[Answer]:
    """The ways to read some of the images as the class masks of the others."""
    if argument.options.masks is None and (found := _pairing(argument, inventory)):
        (image, other), example = found
        if image:
            for side, pair in _class_masks(inventory, image, other, example):
                yield from _as_masks(argument, inventory, image, side, pair)


def _pairing(argument: Argument, inventory: Inventory) -> Pairing | None:
    if argument.options.paired_images:
        return None
    key = "pairs", argument.path, hash(tuple(inventory.images))
    return argument.context.once(key, lambda: _find_pairing(argument.path, inventory.images))


def _find_pairing(folder: str, images: list[str]) -> Pairing | None:
    marked = [name for name in images if has_role_word(name)]
    probes = [*images[:: len(images) // _PROBES | 1], *marked[:: len(marked) // _PROBES | 1]]
    by_name = sorted(images, key=posixpath.basename)
    patterns: dict[tuple[Side, Side], set[Pair]] = defaultdict(set)
    for name in probes:
        for sides, pair in _partners(name, by_name):
            patterns[sides].add(pair)

    def unlikeliness(sides: tuple[Side, Side]) -> tuple[object, ...]:
        roles, distance = sum(one.has_role for one in sides), max(one.distance_from_class_mask for one in sides)
        return roles != 1, not roles, distance, -len(patterns[sides]), sides

    for sides in sorted(patterns, key=unlikeliness)[:_PATTERNS]:
        pairs = sorted(patterns[sides])
        share = sum(map(sides[1].covers, images)) / len(images)
        if (is_second := _which_is_second(folder, *sides, pairs, share)) is not None:
            return (sides, pairs[0]) if is_second else ((sides[1], sides[0]), Pair(*reversed(pairs[0])))
    plain = next((name for name in images if not has_role_word(name)), None)
    if plain and marked and all(_is_map_of(*_glimpses(folder, Pair(plain, one))) for one in marked[:_COMPARED]):
        return (None, Side("", "")), Pair(plain, marked[0])
    return None


def _partners(name: str, by_name: list[str]) -> Iterator[tuple[tuple[Side, Side], Pair]]:
    """Images whose names start alike, and end otherwise or lie elsewhere."""
    base = posixpath.basename(name)
    shared = stem_of(base)
    for _ in range(3):
        start = bisect.bisect_left(by_name, shared, key=posixpath.basename)
        for other in by_name[start : start + _PARTNERS]:
            theirs = posixpath.basename(other)
            if (
                other != name
                and theirs.startswith(shared)
                and re.match(r"[_.\- ]\w*[A-Za-z]|x[0-9]", stem_of(theirs[len(shared) :]) or ".x")
            ):
                ours, others = _differing_folders(name, other)
                sides = Side(ours, base[len(shared) :]), Side(others, theirs[len(shared) :])
                yield (sides, Pair(name, other)) if sides[0] < sides[1] else (sides[::-1], Pair(other, name))
        if not (found := re.fullmatch(r"(.+)[_.\- ][0-9]*[A-Za-z][A-Za-z0-9]*", shared)):
            return
        shared = found[1]


def _differing_folders(one: str, other: str) -> tuple[str, str]:
    ours, theirs = one.split("/")[:-1], other.split("/")[:-1]
    start = len(os.path.commonprefix([ours, theirs]))  # noqa: RUF071 (of lists)
    ours, theirs = ours[start:], theirs[start:]
    while ours and theirs and ours[-1] == theirs[-1]:
        del ours[-1], theirs[-1]
    return "/".join(ours), "/".join(theirs)


def _which_is_second(folder: str, first: Side, second: Side, pairs: list[Pair], share: float) -> bool | None:
    """Whether the second belongs to the first, or the first to the second. None, if they only share their names."""
    are_together = first.folder == second.folder
    is_beside_plain = any(is_plain_folder(one.folder) for one in (first, second))
    names_a_class = _MAY_BE_A_CLASS(f"{first.folder} {second.folder}") and not is_beside_plain  # mask/ and no_mask/
    if first.has_role != second.has_role and not names_a_class:
        return second.has_role
    seen = [_glimpses(folder, pair) for pair in pairs[:_COMPARED]]
    if all(_is_map_of(one, other) or _is_preview_of(one, other) for one, other in seen):
        return True
    if all(_is_map_of(other, one) or _is_preview_of(other, one) for one, other in seen):
        return False
    if _are_versions(seen):
        return True
    has_bare_name = any(not stem_of("x" + side.ending)[1:] for side in (first, second))
    if are_together and has_bare_name and (share > 0.2 or len(pairs) > _PROBES / 4):
        return len(second.ending) >= len(first.ending)
    return None


def _glimpses(folder: str, pair: Pair) -> tuple[Glimpse | None, Glimpse | None]:
    return glimpse(storage.join(folder, pair.image)), glimpse(storage.join(folder, pair.other))


def _is_map_of(image: Glimpse | None, other: Glimpse | None) -> bool:
    """A mask has few values, and a depth map has no colour."""
    if not image or not other or image.size != other.size:
        return False
    is_flat = other.values is not None and len(other.values) <= 24
    return (is_flat and image.values is None) or (image.is_colour and not other.is_colour)


def _is_preview_of(image: Glimpse | None, other: Glimpse | None) -> bool:
    if not image or not other or other.size >= image.size:
        return False
    one, two = (np.frombuffer(some.thumbnail, np.uint8).astype(int) for some in (image, other))
    return bool(np.abs(one - two).mean() < 4 < one.std())


def _are_versions(pairs: list[tuple[Glimpse | None, Glimpse | None]]) -> bool:
    """A dark, blurred or noisy version is far more like its own partner than like those of the others."""
    thumbnails = [np.frombuffer(one.thumbnail, np.uint8) for pair in pairs for one in pair if one]
    if len(pairs) < 2 or len(thumbnails) < 2 * len(pairs) or not all(one.std() for one in thumbnails):
        return False
    distances = 1 - np.atleast_2d(np.corrcoef(thumbnails))[::2, 1::2]
    own, others = distances.diagonal(), distances[~np.eye(len(pairs), dtype=bool)]
    return bool(own.max() < min(0.25, np.median(others) / 3))


def _class_masks(inventory: Inventory, image: Side, other: Side, example: Pair) -> list[tuple[Side, Pair]]:
    """Of the files that lie with the example's second and are named like it, those that may hold class ids."""
    start, found = example.other.removesuffix(other.ending), {other: example}
    for name in inventory.images:
        side = other._replace(ending=name.removeprefix(start))
        if name.startswith(start) and name != example.image and re.fullmatch(r"[_.-][A-Za-z][^/]*", side.ending):
            found |= {side: example._replace(other=name)} if side.has_role and side.ending != image.ending else {}
    nearest = min(1, *(side.distance_from_class_mask for side in found))
    return [(side, pair) for side, pair in found.items() if side.distance_from_class_mask == nearest]


def _as_masks(argument: Argument, inventory: Inventory, image: Side, mask: Side, example: Pair) -> Iterator[Answer]:
    seen = glimpse(storage.join(argument.path, example.other))
    if seen and (seen.is_lossy or seen.values is None):
        return
    reading = f"files such as {example.other} are the masks, for a segmenter"
    if image.folder == mask.folder:
        pattern, is_shard = "{}" + mask.ending, ENDINGS.search(storage.base_name(argument.path))
        yield Answer(reading, {"masks": pattern if is_shard else storage.join(argument.name, pattern)})
    elif image.folder and mask.folder:
        tops = sorted(
            {("/" + name).partition(f"/{image.folder}/")[0][1:] for name in inventory.images if image.covers(name)}
        )
        sources = []
        for top in tops:
            images, masks = (argument.inside(posixpath.join(top, side.folder)).name for side in (image, mask))
            split = argument.split or next(filter(None, map(split_of_folder, top.split("/"))), None)
            sources.append(Named(split, images, {"masks": f"{masks}/{{}}{mask.ending}"}))
        rest = [name for name in inventory.images if not image.covers(name) and not mask.covers(name)]
        yield Answer(reading + (f"; {len(rest):,} other images are left out" if rest else ""), sources=sources)
