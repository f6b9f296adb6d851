"""A stamp stands for one file in one state, so that a rebuild knows its content without reading it."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from beam_pipeline.model.placement import text_hashes
from beam_pipeline.model.refs import BY_CONTENT
from beam_pipeline.model.rows import Images
from beam_pipeline.model.table import Hashes, integers
from beam_pipeline.storage import Stat

_CLOCK_TICK, _COARSE_TICK = 0.02, 2  # in seconds; some disks keep only whole ones
_SCATTERING = 0x9E37_79B9_7F4A_7C15  # odd, so multiplying by it loses nothing


def note_stats(images: Images, stats: Sequence[Stat], now: float) -> None:
    """A file that has only just changed could change again, once it is read, without a new time. It gets no stamp."""
    if not stats:
        return
    sizes, versions, _, changed, inodes = zip(*stats, strict=True)
    images.size, images.version = integers(sizes), integers(versions)
    stamps = _hashes(images.path.tolist())
    for part in (_hashes(images.readings()), images.row, images.size, images.version, np.array(inodes, np.uint64)):
        stamps = (stamps ^ part.view(np.uint64)) * _SCATTERING
        stamps ^= stamps >> 32
    times = np.array(changed, float)
    is_young = times >= now - np.where(times % 1, _CLOCK_TICK, _COARSE_TICK)
    stamps[is_young | (images.row == BY_CONTENT)] = 0
    images.stamp = stamps


def _hashes(texts: list[str]) -> Hashes:
    """The rows of one array all have the same."""
    if texts.count(texts[0]) == len(texts):
        return text_hashes(texts[:1], blake2b(digest_size=8)).repeat(len(texts))
    return text_hashes(texts, blake2b(digest_size=8))
