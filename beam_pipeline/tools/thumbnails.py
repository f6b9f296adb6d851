"""Small pictures of stored records, for the report."""

import base64
import io
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from beam_pipeline.dataset.index import read_entries
from beam_pipeline.dataset.manifest import Shard
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import DataError
from beam_pipeline.images.colour import as_uint8, flatten, to_pillow
from beam_pipeline.images.stored import decode_stored
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.features import Value
from beam_pipeline.model.geometry import Shape
from beam_pipeline.model.labels import members_of
from beam_pipeline.tfrecord.files import open_records
from beam_pipeline.tfrecord.framing import payload_of


@dataclass
class Picture:
    shard: Shard
    entry: Entry
    uri: str = ""  # set by `draw`


def pictures_of(version: Version) -> Iterator[Picture]:
    """One for every record, those of train first. Indexes are read only as they are reached."""
    for shard in sorted(version.shards, key=lambda shard: shard.split != "train"):
        for entry in read_entries(version.file(shard.entries_file)):
            yield Picture(shard, entry)


def pictures_by_label(version: Version, wanted: Mapping[Value, int]) -> dict[Value, list[Picture]]:
    """Up to `wanted[label]` records of each label, from as few indexes as will do."""
    found: dict[Value, list[Picture]] = {label: [] for label in wanted}
    missing, pictures = sum(wanted.values()), pictures_of(version)
    while missing and (picture := next(pictures, None)):
        for label in members_of(picture.entry.label):
            if label in wanted and len(found[label]) < wanted[label]:
                found[label].append(picture)
                missing -= 1
    return found


def draw(version: Version, pictures: Iterable[Picture], side: int) -> None:
    by_shard: dict[str, list[Picture]] = defaultdict(list)
    for picture in pictures:
        by_shard[version.file(picture.shard.name)].append(picture)
    for path, group in by_shard.items():
        with open_records(path) as stream:
            for picture in sorted(group, key=lambda picture: picture.entry.offset):
                if picture.uri:  # it has several labels, and is shown under each
                    continue
                entry = picture.entry
                try:
                    stream.seek(entry.offset)
                    payload = payload_of(stream.read(entry.length))
                except (EOFError, zlib.error):
                    payload = None
                if payload is None:
                    raise DataError(f"{path}: the record at offset {entry.offset} is damaged; see `shardwright verify`")
                picture.uri = _data_uri(payload[len(payload) - entry.image_length :], entry, side)


def _data_uri(data: bytes, entry: Entry, side: int) -> str:
    pixels = as_uint8(decode_stored(data, entry.format, Shape(entry.height, entry.width, entry.channels)))
    if entry.channels == 4:
        pixels = flatten(pixels, (255, 255, 255))
    thumbnail, file = to_pillow(pixels), io.BytesIO()
    thumbnail.thumbnail((side, side))
    thumbnail.save(file, "WEBP", quality=75, method=2)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()
