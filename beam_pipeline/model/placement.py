"""Where a sample goes: its split, its shard and its place in the shard.

Changing a hash, a salt or a limit here moves samples in every dataset, and so breaks the format.
"""

import bisect
import itertools
from array import array
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b

import numpy as np

from beam_pipeline.model.recipe import FLOAT_ENCODINGS, Recipe
from beam_pipeline.model.refs import ArraySpec, Form
from beam_pipeline.model.rows import Images
from beam_pipeline.model.sample import DEFAULT_SPLIT
from beam_pipeline.model.table import Hashes, Integers, places_by_value

SHARD_RECORDS = 10_000
SHARD_BYTES = 256_000_000
RECORD_OVERHEAD = 150
_MAX_DEFAULT_SHARDS = 65_536
_HASH_RANGE = 2**64
_SPLIT_HASHER = blake2b(digest_size=8, person=b"split")
# How many colour values a byte of a file holds, to estimate sizes without reading images.
_VALUES_PER_BYTE = {
    **dict.fromkeys(("jpg", "jpeg", "webp", "avif", "heic", "heif"), 12),
    **dict.fromkeys(("bmp", "tif", "tiff", "ppm", "pgm"), 1),
}


def split_hash(key: str) -> int:
    hasher = _SPLIT_HASHER.copy()  # quicker than a new one
    hasher.update(key.encode())
    return int.from_bytes(hasher.digest())


def order_hashes(keys: Iterable[str], seed: int) -> Hashes:
    return text_hashes(keys, blake2b(f"{seed}:".encode(), digest_size=8, person=b"order"))


def text_hashes(texts: Iterable[str], start: blake2b) -> Hashes:
    digests = []
    for text in texts:
        hasher = start.copy()
        hasher.update(text.encode("utf-8", "surrogatepass"))
        digests.append(hasher.digest())
    return np.frombuffer(b"".join(digests), ">u8").astype(np.uint64)


class Splitter:
    """Divides keys, or groups, by the shares of --split."""

    def __init__(self, shares: Mapping[str, float]) -> None:
        self._names = list(shares) or [DEFAULT_SPLIT]
        # The hash at which each split but the first begins.
        self._cuts = [int(total * _HASH_RANGE) for total in itertools.accumulate(shares.values())][:-1]

    def split_of(self, key: str, cuts: Sequence[int] | None = None) -> str:
        """Under --stratify, `cuts` are those of the key's class."""
        return self._names[bisect.bisect_right(cuts or self._cuts, split_hash(key))]


def exact_cuts(hashes: Iterable[int], shares: Mapping[str, float]) -> Sequence[int]:
    """Cuts that give these very hashes their shares, by largest remainder."""
    ordered = array("Q", sorted(hashes))
    exact = [share * len(ordered) for share in shares.values()]
    counts = [int(amount + 1e-9) for amount in exact]
    by_remainder = sorted(range(len(exact)), key=lambda place: counts[place] - exact[place])
    for place in by_remainder[: len(ordered) - sum(counts)]:
        counts[place] += 1
    ordered.append(_HASH_RANGE - 1)
    return array("Q", (ordered[total] for total in itertools.accumulate(counts[:-1])))  # Beam's ints are signed


def shards_of_hashes(hashes: Hashes, shards: int) -> Integers:
    """`hash * shards >> 64`, in halves so that nothing overflows."""
    high, low = hashes >> 32, hashes & 0xFFFF_FFFF
    return np.asarray((high * shards + (low * shards >> 32)) >> 32, np.int64)


def shards_of_ranks(ranks: Integers, rows: int, shards: int) -> Integers:
    return ranks * shards // rows


def default_shards(rows: int, estimated_bytes: int) -> int:
    """The smallest power of two that keeps the average shard a twentieth under both limits: hashing is uneven."""
    shards = 1
    while shards < min(_MAX_DEFAULT_SHARDS, rows) and (
        rows * 20 > shards * SHARD_RECORDS * 19 or estimated_bytes * 20 > shards * SHARD_BYTES * 19
    ):
        shards *= 2
    return shards


def estimated_images_bytes(recipes: Mapping[Form, Recipe], images: Images) -> int:
    """Where the array's shape or the recipe fixes the size, it is worked out once."""
    total = 0
    for array_spec, places in places_by_value(images.pixels.tolist()).items():
        recipe = recipes[Form.PIXELS if array_spec else Form.ENCODED]
        places = places[images.path[places] != ""]
        if array_spec or recipe.size:
            total += len(places) * _estimated_image_bytes(recipe, array_spec, "", 0)
        else:
            files = zip(images.path[places].tolist(), images.size[places].tolist(), strict=True)
            total += sum(_estimated_image_bytes(recipe, None, path, size) for path, size in files)
    return total


def _estimated_image_bytes(recipe: Recipe, array_spec: ArraySpec | None, path: str, size: int) -> int:
    channels = recipe.channels or (array_spec.shape.channels if array_spec else 3)
    if recipe.size:
        pixels = recipe.size.area
    elif array_spec:
        pixels = array_spec.shape.height * array_spec.shape.width
    elif recipe.encoding == "original":
        return size
    else:
        _, _, extension = path.rpartition(".")
        pixels = size * _VALUES_PER_BYTE.get(extension.lower(), 2) // 3
    values = pixels * channels
    if recipe.encoding in FLOAT_ENCODINGS:
        return values * 4
    if recipe.encoding == "jpeg":
        return 600 + values // 6
    if recipe.encoding == "raw":
        return values
    return 60 + values * 2 // 3
