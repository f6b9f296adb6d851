"""Images that belong to other images, as masks, previews and depth maps do."""

import bisect
import glob
import itertools
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beam_pipeline import storage
from beam_pipeline.sources.arguments import Named
from beam_pipeline.sources.detect.image_facts import ImageFacts, facts_of_file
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
_is_ending = re.compile(r"[_.\- ]\w*[A-Za-z]|x[0-9]").match  # as in 7_mask and 7x2, but not in 7_2
_LAST_WORD = re.compile(r"(?<=.)[_.\- ][0-9]*[A-Za-z][A-Za-z0-9]*\Z")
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

    @property
    def has_bare_name(self) -> bool:
        """Its ending is only an extension."""
        return stem_of("name" + self.ending) == "name"

    def covers(self, name: str) -> bool:
        return name.endswith(self.ending) and (not self.folder or f"/{self.folder}/" in "/" + name)

    def parent_in(self, name: str) -> str:
        """What stands before its folder in a name that it covers."""
        parent, _, _ = f"/{name}".partition(f"/{self.folder}/")
        return parent.removeprefix("/")


class Pair(NamedTuple):
    image: str
    other: str


class Pairing(NamedTuple):
    image: Side | None  # none: the others look like masks, but no names pair up
    other: Side
    example: Pair


def check_unpaired(argument: Argument, inventory: Inventory, is_glob: bool) -> None:
    if not (found := _pairing(argument, inventory)):
        return
    example, answers = found.example, [] if is_glob else list(mask_answers(argument, inventory))
    if ignore := _globs_of_others(found, inventory):
        answers.append(Answer(f"files such as {example.other} are left out", {"ignore": ignore}))
    answers.append(Answer("all the images are photos in their own right", {"paired_images": True}))
    relation = f"goes with {example.image}" if found.image else "is unlike the other images"
    problem = f"{argument.name}: {example.other} {relation}, as a mask, a depth map or another version would"
    raise Ambiguous(problem, answers, needs_user=True)


def _globs_of_others(pairing: Pairing, inventory: Inventory) -> list[str]:
    """No globs, if they would match the images too."""
    image, other, _ = pairing
    if not image:
        return globs_for(list(filter(has_role_word, inventory.images)), inventory)
    if other.folder:
        return [glob.escape(other.folder)]
    return [] if image.ending.endswith(other.ending) else ["*" + glob.escape(other.ending)]


def mask_answers(argument: Argument, inventory: Inventory) -> Iterator[Answer]:
    """The ways to read some of the images as the class masks of the others."""
    if argument.options.masks is None and (found := _pairing(argument, inventory)) and found.image:
        for side, example in _class_masks(inventory, found.image, found.other, found.example).items():
            yield from _as_masks(argument, inventory, found.image, side, example)


def _pairing(argument: Argument, inventory: Inventory) -> Pairing | None:
    if argument.options.paired_images:
        return None
    key = "pairs", argument.path, hash(tuple(inventory.images))
    return argument.context.once(key, lambda: _find_pairing(argument.path, inventory.images))


def _find_pairing(folder: str, images: list[str]) -> Pairing | None:
    with_role, by_name = list(filter(has_role_word, images)), sorted(images, key=posixpath.basename)
    patterns: dict[tuple[Side, Side], set[Pair]] = defaultdict(set)
    for name in (*_spread(images), *_spread(with_role)):
        for both in _partners(name, by_name):
            (first, image), (second, other) = sorted(both, key=lambda one: one[0])
            patterns[first, second].add(Pair(image, other))

    def unlikeliness(sides: tuple[Side, Side]) -> tuple[object, ...]:
        roles, distance = sum(one.has_role for one in sides), max(one.distance_from_class_mask for one in sides)
        return roles != 1, not roles, distance, -len(patterns[sides]), sides

    for first, second in sorted(patterns, key=unlikeliness)[:_PATTERNS]:
        example, *_ = pairs = sorted(patterns[first, second])
        share = sum(map(second.covers, images)) / len(images)
        match _belongs_to_first(folder, first, second, pairs, share):
            case True:
                return Pairing(first, second, example)
            case False:
                return Pairing(second, first, Pair(example.other, example.image))
    if with_role and (plain := next(itertools.filterfalse(has_role_word, images), None)):
        unlike = [Pair(plain, name) for name in with_role[:_COMPARED]]
        if all(_is_map_of(*_facts_of(folder, pair)) for pair in unlike):
            return Pairing(None, Side("", ""), unlike[0])
    return None


def _spread(names: list[str]) -> list[str]:
    odd_step = len(names) // _PROBES | 1  # since the two of a pair may alternate
    return names[::odd_step]


def _partners(name: str, by_name: list[str]) -> Iterator[list[tuple[Side, str]]]:
    """The image with each one whose name starts alike, and ends otherwise or lies elsewhere."""
    shared = stem_of(posixpath.basename(name))
    for _ in range(3):  # its whole name, and then without one or two last words
        start = bisect.bisect_left(by_name, shared, key=posixpath.basename)
        for other in by_name[start : start + _PARTNERS]:
            if other == name or not posixpath.basename(other).startswith(shared):
                continue
            our_ending, their_ending = (posixpath.basename(one).removeprefix(shared) for one in (name, other))
            if not their_ending or _is_ending(stem_of(their_ending)):
                our_folder, their_folder = _differing_folders(name, other)
                yield [(Side(our_folder, our_ending), name), (Side(their_folder, their_ending), other)]
        shared, was_shortened = _LAST_WORD.subn("", shared)
        if not was_shortened:
            return


def _differing_folders(one: str, other: str) -> tuple[str, str]:
    ours, theirs = one.split("/")[:-1], other.split("/")[:-1]
    start = len(os.path.commonprefix([ours, theirs]))  # noqa: RUF071 (of lists)
    ours, theirs = ours[start:], theirs[start:]
    while ours and theirs and ours[-1] == theirs[-1]:
        del ours[-1], theirs[-1]
    return "/".join(ours), "/".join(theirs)


def _belongs_to_first(folder: str, first: Side, second: Side, pairs: list[Pair], share: float) -> bool | None:
    """Whether the second belongs to the first, or the first to the second. None, if they only share their names."""
    is_beside_plain = any(is_plain_folder(one.folder) for one in (first, second))
    names_a_class = _MAY_BE_A_CLASS(f"{first.folder} {second.folder}") and not is_beside_plain  # mask/ and no_mask/
    if first.has_role != second.has_role and not names_a_class:
        return second.has_role
    seen = [_facts_of(folder, pair) for pair in pairs[:_COMPARED]]
    if all(_is_map_of(one, other) or _is_preview_of(one, other) for one, other in seen):
        return True
    if all(_is_map_of(other, one) or _is_preview_of(other, one) for one, other in seen):
        return False
    if _are_versions(seen):
        return True
    are_many = share > 0.2 or len(pairs) > _PROBES / 4
    if first.folder == second.folder and (first.has_bare_name or second.has_bare_name) and are_many:
        return len(second.ending) >= len(first.ending)
    return None


def _facts_of(folder: str, pair: Pair) -> tuple[ImageFacts | None, ImageFacts | None]:
    return facts_of_file(storage.join(folder, pair.image)), facts_of_file(storage.join(folder, pair.other))


def _is_map_of(image: ImageFacts | None, other: ImageFacts | None) -> bool:
    """A mask has few values, and a depth map has no colour."""
    if not image or not other or image.size != other.size:
        return False
    is_flat = other.values is not None and len(other.values) <= 24
    return (is_flat and image.values is None) or (image.is_colour and not other.is_colour)


def _is_preview_of(image: ImageFacts | None, other: ImageFacts | None) -> bool:
    if not image or not other or other.size >= image.size:
        return False
    one, two = (np.frombuffer(some.thumbnail, np.uint8).astype(int) for some in (image, other))
    return bool(np.abs(one - two).mean() < 4 < one.std())


def _are_versions(pairs: list[tuple[ImageFacts | None, ImageFacts | None]]) -> bool:
    """A dark, blurred or noisy version is far more like its own partner than like those of the others."""
    thumbnails = [np.frombuffer(one.thumbnail, np.uint8) for pair in pairs for one in pair if one]
    if len(pairs) < 2 or len(thumbnails) < 2 * len(pairs) or not all(one.std() for one in thumbnails):
        return False
    distances = 1 - np.atleast_2d(np.corrcoef(thumbnails))[::2, 1::2]  # from each first image to each second
    own, others = distances.diagonal(), distances[~np.eye(len(pairs), dtype=bool)]
    return bool(own.max() < min(0.25, np.median(others) / 3))


def _class_masks(inventory: Inventory, image: Side, other: Side, example: Pair) -> dict[Side, Pair]:
    """Of the files that lie with the example's second and are named like it, those that may hold class ids."""
    start, found = example.other.removesuffix(other.ending), {other: example}
    for name in inventory.images:
        side = Side(other.folder, name.removeprefix(start))
        is_sibling = name.startswith(start) and re.fullmatch(r"[_.-][A-Za-z][^/]*", side.ending)
        if is_sibling and name != example.image and side.has_role and side.ending != image.ending:
            found[side] = Pair(example.image, name)
    nearest = min(1, *(side.distance_from_class_mask for side in found))
    return {side: pair for side, pair in found.items() if side.distance_from_class_mask == nearest}


def _as_masks(argument: Argument, inventory: Inventory, image: Side, mask: Side, example: Pair) -> Iterator[Answer]:
    seen = facts_of_file(storage.join(argument.path, example.other))
    if seen and (seen.is_lossy or seen.values is None):
        return
    reading = f"files such as {example.other} are the masks, for a segmenter"
    if image.folder == mask.folder:
        pattern, is_shard = "{}" + mask.ending, ENDINGS.search(storage.base_name(argument.path))
        yield Answer(reading, {"masks": pattern if is_shard else storage.join(argument.name, pattern)})
    elif image.folder and mask.folder:
        sources = []
        for parent in sorted(set(map(image.parent_in, filter(image.covers, inventory.images)))):
            images, masks = (argument.inside(posixpath.join(parent, side.folder)).name for side in (image, mask))
            split = argument.split or next(filter(None, map(split_of_folder, parent.split("/"))), None)
            sources.append(Named(split, images, {"masks": f"{masks}/{{}}{mask.ending}"}))
        rest = [name for name in inventory.images if not image.covers(name) and not mask.covers(name)]
        yield Answer(reading + (f"; {len(rest):,} other images are left out" if rest else ""), sources=sources)
