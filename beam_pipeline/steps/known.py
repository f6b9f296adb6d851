"""What the baseline knows of the images in one bucket: their contents by their stamps, and their records."""

import hashlib
from collections import defaultdict

from beam_pipeline import storage
from beam_pipeline.images.upgrade import upgraded
from beam_pipeline.model.recipe import Recipe
from beam_pipeline.model.refs import BY_CONTENT, NO_ROW
from beam_pipeline.model.rows import OldRecord, Row, Slot

_CLOCK_TICK, _COARSE_TICK = 0.02, 2  # in seconds; some disks keep only whole ones


def image_name(key: str, path: str, row: int, content: str) -> str:
    """What a row shares with the old records that it might reuse, wherever its file has moved to."""
    if row == BY_CONTENT:
        return content
    return storage.base_name(path if path and row == NO_ROW else key)


def stamp_of(slot: Slot, now: float) -> int:
    """A file that has only just changed could change again, once it is read, without a new time. It gets no stamp."""
    ref, version = slot.ref, slot.version
    if version.content or version.changed >= now - (_CLOCK_TICK if version.changed % 1 else _COARSE_TICK):
        return 0
    state = ascii((ref.path, ref.row, ref.reading, version.size, version.stamp, version.inode))
    return int.from_bytes(hashlib.blake2b(state.encode(), digest_size=8).digest())


class Known:
    def __init__(self, olds: list[OldRecord]) -> None:
        self._unexamined: dict[str, list[OldRecord]] = defaultdict(list)  # by content
        self.contents = {old.stamp: old.entry.content for old in olds if old.stamp}
        self.contents |= {old.mask.stamp: old.mask.content for old in olds if old.mask and old.mask.stamp}
        self._sizes: set[tuple[str, int | None]] = set()
        self._records: dict[object, OldRecord] = {}
        self._by_extras: dict[tuple[object, str], OldRecord] = {}
        for old in sorted(olds, key=lambda old: (not old.is_unexamined, -old.file.number)):
            entry = old.entry
            name = image_name(entry.key, entry.path, entry.row, entry.content)
            self._sizes.add((name, entry.size if entry.row == NO_ROW else None))
            if not old.is_reusable:
                continue
            if old.is_unexamined:
                self._unexamined[entry.content].append(old)
            image = entry.content or old.stamp, entry.reading
            self._by_extras[image, entry.extras] = old
            if old.mask:
                self._by_extras[image, old.mask.extras] = old
            if not entry.is_reject:
                self._records[image] = old

    def may_know(self, row: Row) -> bool:
        """Whether its image could be an old one, so that hashing it may spare decoding it."""
        ref, version = row.image.ref, row.image.version
        name = image_name(row.key, ref.path, ref.row, version.content)
        return (name, version.size if ref.row == NO_ROW else None) in self._sizes

    def is_unexamined(self, content: str) -> bool:
        return content in self._unexamined

    def examine(self, slot: Slot, data: bytes, recipe: Recipe) -> None:
        for old in self._unexamined.pop(slot.version.content, ()):
            entry = upgraded(old.entry, data, slot.ref.pixels, recipe)
            old.entry, old.is_reusable = entry or old.entry, entry is not None

    def record_of(self, row: Row) -> OldRecord | None:
        slot = row.image
        if not (identity := slot.version.content or slot.stamp):
            return None
        image = identity, slot.ref.reading
        if row.annotation:  # the same annotations spare their masks, and a reject may have been their fault
            alike = self._by_extras.get((image, row.extras)) or self._by_extras.get((image, row.identity()))
            old = alike or self._records.get(image)
        else:
            old = self._records.get(image) or self._by_extras.get((image, ""))
        return old if old and old.is_reusable else None
