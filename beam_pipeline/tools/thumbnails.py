"""Small pictures of stored records, for the pages of `report` and `audit`."""

import base64
import io
import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO

from PIL import Image, ImageOps

from beam_pipeline.dataset.index import read_entries
from beam_pipeline.dataset.manifest import Shard
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import DataError
from beam_pipeline.images.colour import as_uint8, flatten, to_pillow
from beam_pipeline.images.stored import stored_pixels
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.features import Record, Value
from beam_pipeline.model.labels import members_of
from beam_pipeline.model.layout import Layout
from beam_pipeline.tfrecord.files import open_records
from beam_pipeline.tfrecord.framing import payload_of
from beam_pipeline.tfrecord.parse import parse_example
from beam_pipeline.tools.overlay import with_annotations

_SEARCHED = 200_000


@dataclass
class Picture:
    shard: Shard
    entry: Entry
    uri: str = ""  # set by `draw`
    only: int | None = None  # the class whose annotations it shows, if not all


def pictures_of(version: Version) -> Iterator[Picture]:
    """One for every record, those of train first. Indexes are read only as they are reached."""
    for shard in sorted(version.shards, key=lambda shard: shard.split != "train"):
        for entry in read_entries(version.file(shard.entries_file)):
            yield Picture(shard, entry)


def pictures_by_label(version: Version, wanted: Mapping[Value, int]) -> dict[Value, list[Picture]]:
    """Up to `wanted[label]` records of each label, from as few indexes as will do."""
    found: dict[Value, list[Picture]] = {label: [] for label in wanted}
    missing, pictures = sum(wanted.values()), pictures_of(version)
    if version.manifest.annotations:  # a class may have fewer images than objects, and the search must end
        pictures = itertools.islice(pictures, _SEARCHED)
    while missing and (picture := next(pictures, None)):
        summary = picture.entry.annotations
        for label in dict.fromkeys(summary.classes) if summary else members_of(picture.entry.label):
            if label in wanted and len(found[label]) < wanted[label]:
                found[label].append(replace(picture, only=int(label)) if summary else picture)
                missing -= 1
    return found


def draw(version: Version, pictures: Iterable[Picture], side: int) -> None:
    by_shard: dict[str, list[Picture]] = defaultdict(list)
    for picture in pictures:
        by_shard[version.file(picture.shard.name)].append(picture)
    for path, group in by_shard.items():
        layout = version.manifest.layout(group[0].shard.split)
        with open_records(path) as stream:
            for picture in sorted(group, key=lambda picture: picture.entry.offset):
                if not picture.uri:  # one with several labels is shown under each
                    record = _read_record(stream, path, picture.entry)
                    picture.uri = _data_uri(_thumbnail(record, layout, side, picture.only))


def _read_record(stream: IO[bytes], path: str, entry: Entry) -> Record:
    with suppress(EOFError, zlib.error):
        stream.seek(entry.offset)
        if (payload := payload_of(stream.read(entry.length))) and (record := parse_example(payload)):
            return record
    raise DataError(f"{path}: the record at offset {entry.offset} is damaged; see `shardwright verify`")


def _thumbnail(record: Record, layout: Layout, side: int, only: int | None) -> Image.Image:
    assert layout.image is not None
    pixels = as_uint8(stored_pixels(record, layout.image))
    thumbnail = to_pillow(flatten(pixels, (255, 255, 255)) if pixels.shape[2] == 4 else pixels)
    thumbnail.thumbnail((side, side))
    if not layout.annotations:
        return thumbnail
    enlarged = ImageOps.contain(thumbnail, (side, side))  # lines need room, however small the image
    return with_annotations(enlarged, record, layout, only)


def _data_uri(thumbnail: Image.Image) -> str:
    file = io.BytesIO()
    thumbnail.save(file, "WEBP", quality=75, method=2)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()
