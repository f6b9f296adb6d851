"""What the baseline knows of the images in one bucket: their contents by their stamps, and their records."""

import functools
import itertools
from collections import defaultdict

import numpy as np

from beam_pipeline.images.upgrade import upgraded
from beam_pipeline.model.entry import packed_entry, unpacked_entries
from beam_pipeline.model.recipe import Recipe
from beam_pipeline.model.refs import ImageRef
from beam_pipeline.model.rows import Images, MaskStamp, Rows, row_identity
from beam_pipeline.model.table import Flags, flags, integers
from beam_pipeline.steps.match.names import comparable_sizes, names_of
from beam_pipeline.steps.match.old_records import OldRecords

_Identity = tuple[str | int, str]  # of an image: its content or else its stamp, and its reading
_NONE = -1


def _identities(contents: list[str], stamps: list[int], readings: list[str]) -> list[_Identity]:
    return [(content or stamp, reading) for content, stamp, reading in zip(contents, stamps, readings, strict=True)]


class KnownImages:
    def __init__(self, olds: OldRecords) -> None:
        # Of equal records the last one counts: an examined one, and of those the one in the first shard.
        numbers = integers([file.number for file in olds.file.tolist()])
        self._olds = olds = olds.take(np.lexsort((-numbers, ~olds.is_unexamined)))
        contents, stamps, self._masks = olds.content.tolist(), olds.stamp.tolist(), olds.mask.tolist()
        self.contents: dict[int, str] = dict(zip(stamps, contents, strict=True))
        self.contents |= {mask.stamp: mask.content for mask in filter(None, self._masks)}
        self.contents.pop(0, None)
        self._images = _identities(contents, stamps, olds.reading.tolist())
        self._records = self._places(self._images, olds.is_reusable & ~olds.is_reject)
        self._unexamined: dict[str, list[int]] = defaultdict(list)  # by content
        for place in np.flatnonzero(olds.is_reusable & olds.is_unexamined).tolist():
            self._unexamined[contents[place]].append(place)

    @staticmethod
    def _places(images: list[_Identity], are_wanted: Flags) -> dict[_Identity, int]:
        return dict(itertools.compress(zip(images, itertools.count()), are_wanted.tolist()))

    @functools.cached_property
    def _by_extras(self) -> dict[tuple[_Identity, str], int]:
        found = {}
        for place in np.flatnonzero(self._olds.is_reusable).tolist():
            found[self._images[place], self._olds.extras[place]] = place
            if mask := self._masks[place]:
                found[self._images[place], mask.extras] = place
        return found

    def may_know(self, rows: Rows) -> Flags:
        """Whether each image could be an old one, so that hashing it may spare decoding it."""
        if not len(rows) or not len(self._olds):
            return np.zeros(len(rows), bool)
        olds = set(zip(self._olds.name.tolist(), self._olds.size.tolist(), strict=True))
        news = zip(names_of(rows), comparable_sizes(rows.size, rows.row).tolist(), strict=True)
        return flags(map(olds.__contains__, news))

    def are_unexamined(self, images: Images) -> Flags:
        return flags(map(self._unexamined.__contains__, images.content.tolist()))

    def examine(self, ref: ImageRef, data: bytes, recipe: Recipe) -> None:
        if not (places := self._unexamined.pop(ref.content, None)):
            return
        for place, old in zip(places, unpacked_entries(self._olds.entry[places].tolist()), strict=True):
            entry = old and upgraded(old, data, ref.pixels, recipe)
            self._olds.entry[place], self._olds.is_reusable[place] = packed_entry(entry), entry is not None

    def give_old_records(self, rows: Rows) -> None:
        olds = self._olds
        if not olds.is_reusable.any():
            return
        images = _identities(rows.content.tolist(), rows.stamp.tolist(), rows.readings())
        found = integers(map(self._records.get, images, itertools.repeat(_NONE)))
        rejects = self._places(self._images, olds.is_reusable & olds.is_reject & (olds.extras == ""))
        is_annotated = flags(rows.annotation.tolist())
        for place in np.flatnonzero(~is_annotated & (found == _NONE)).tolist() if rejects else ():
            found[place] = rejects.get(images[place], _NONE)
        for place in np.flatnonzero(is_annotated).tolist():
            # The same annotations spare their masks, and a reject may have been their fault.
            image, extras = images[place], rows.extras[place]
            if (alike := self._by_extras.get((image, extras))) is None:
                identity = row_identity(rows.key[place], rows.label[place], extras, rows.split[place])
                alike = self._by_extras.get((image, identity), found[place])
            found[place] = alike
        has_identity = (rows.content != "") | (rows.stamp != 0)
        places = np.flatnonzero(has_identity & (rows.path != "") & (found != _NONE) & olds.is_reusable[found])
        found = found[places]
        rows.old[places], rows.old_file[places] = olds.entry[found], olds.file[found]
        rows.has_old_extras[places] = rows.extras[places] == olds.extras[found]
        if any(self._masks):
            rows.has_old_extras[places] |= flags(map(_is_of_mask, rows.extras[places], olds.mask[found]))


def _is_of_mask(extras: str, mask: MaskStamp | None) -> bool:
    return mask is not None and extras == mask.extras
