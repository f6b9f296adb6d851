"""Small pictures of stored records, for the report."""

import base64
import io
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from PIL import Image

from beam_pipeline.dataset.index import Entry, read_entries
from beam_pipeline.dataset.manifest import Shard, Version
from beam_pipeline.errors import DataError
from beam_pipeline.images.colour import as_uint8, flatten
from beam_pipeline.readers.pixels import decode_stored
from beam_pipeline.readers.records import open_records
from beam_pipeline.tfrecord.framing import payload_of

Pick = tuple[Shard, Entry]


def pick_by_label(version: Version, wanted: dict[Any, int]) -> dict[Any, list[Pick]]:
    """Up to `wanted[label]` records of each label, from as few indexes as will do. None stands for any label."""
    picks: dict[Any, list[Pick]] = defaultdict(list)
    missing = sum(wanted.values())
    for shard in sorted(version.shards, key=lambda shard: shard.split != "train"):
        for entry in read_entries(version.file(shard.files[2])) if missing else ():
            for label in [None] if None in wanted else entry.label if isinstance(entry.label, list) else [entry.label]:
                if len(picks.get(label, ())) < wanted.get(label, 0):
                    picks[label].append((shard, entry))
                    missing -= 1
    return picks


def thumbnails(version: Version, picks: Iterable[Pick], side: int) -> dict[tuple[str, int], str]:
    """Data URIs, by shard and offset."""
    by_shard: dict[str, dict[int, Entry]] = defaultdict(dict)
    for shard, entry in picks:
        by_shard[shard.name][entry.offset] = entry
    found = {}
    for name, entries in by_shard.items():
        for entry, payload in _payloads(version.file(name), [entries[offset] for offset in sorted(entries)]):
            found[name, entry.offset] = _data_uri(payload[len(payload) - entry.image_length :], entry, side)
    return found


def _payloads(path: str, entries: list[Entry]) -> Iterator[tuple[Entry, bytes]]:
    with open_records(path) as stream:
        for entry in entries:
            try:
                stream.seek(entry.offset)
                payload = payload_of(stream.read(entry.length))
            except (EOFError, zlib.error):
                payload = None
            if payload is None:
                raise DataError(f"{path}: the record at offset {entry.offset} is damaged; see `shardwright verify`")
            yield entry, payload


def _data_uri(data: bytes, entry: Entry, side: int) -> str:
    pixels = as_uint8(decode_stored(data, entry.format, (entry.height, entry.width, entry.channels)))
    pixels = flatten(pixels, (255, 255, 255)) if entry.channels == 4 else pixels
    picture, file = Image.fromarray(pixels[..., 0] if entry.channels == 1 else pixels), io.BytesIO()
    picture.thumbnail((side, side))
    picture.save(file, "WEBP", quality=75, method=2)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()
