"""Check every byte of a dataset, or of foreign files."""

import hashlib
import io
import math
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

from PIL.JpegImagePlugin import JpegImageFile

from beam_pipeline import storage
from beam_pipeline.dataset.index import read_offsets
from beam_pipeline.dataset.manifest import REJECTS, Shard, Version
from beam_pipeline.errors import DataError, StorageError
from beam_pipeline.model.formats import image_format
from beam_pipeline.readers.columns import Columns, columns_of
from beam_pipeline.readers.records import DAMAGED
from beam_pipeline.tfrecord.example import BYTES, FLOAT
from beam_pipeline.tfrecord.framing import OVERHEAD, RecordError, compression_of, decompressed, frames
from beam_pipeline.tfrecord.parse import Parsed, parse_example
from beam_pipeline.tools.foreign import declared_sides, guess_image, is_serialised_tensor, likely_shapes, size_of

_FAULTS_PER_FILE = 100
_THREADS = 4  # hashing and reading leave the GIL, parsing does not


class Fault(NamedTuple):
    file: str
    record: int | None
    offset: int | None
    problem: str


@dataclass
class _Checked:
    path: str
    records: int = 0
    fault_count: int = 0
    faults: list[Fault] = field(default_factory=list)
    kinds: dict[tuple[str, str], tuple[int, int]] = field(default_factory=dict)  # the first record and offset of each

    def note(self, problem: str, record: int | None = None, offset: int | None = None, file: str = "") -> None:
        self.fault_count += 1
        if len(self.faults) < _FAULTS_PER_FILE or record is None:
            self.faults.append(Fault(file or self.path, record, offset, problem))


class _Hashing(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file: Any = file
        self.sha256 = hashlib.sha256()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._file.readinto(buffer)
        self.sha256.update(buffer[:count])
        return count


def verify(target: Version | list[str]) -> dict[str, Any]:
    with ThreadPoolExecutor(_THREADS) as threads:
        if isinstance(target, Version):
            checked = [*threads.map(lambda shard: _check_shard(target, shard), target.shards)]
            files = len(checked)
            checked.append(_check_counts(target))
        else:
            checked = [*threads.map(_check_foreign, target)]
            files = len(checked)
    first: dict[str, tuple[str, str]] = {}
    for file in checked:
        for (name, kind), (record, offset) in file.kinds.items():
            usual, where = first.setdefault(name, (kind, f"record {record} of {file.path}"))
            if kind != usual:
                file.note(f"feature {name!r} is {kind} here, but {usual} in {where}", record, offset)
    return {
        "ok": not any(file.fault_count for file in checked),
        "files": files,
        "records": sum(file.records for file in checked),
        "fault_count": sum(file.fault_count for file in checked),
        "faults": [fault._asdict() for file in checked for fault in file.faults],
    }


def _scan(checked: _Checked, stream: IO[bytes]) -> Iterator[tuple[int, int, int, Parsed | None]]:
    """Yield each record's number, offset, length and, if it is sound, features."""
    try:
        for number, offset, payload, is_intact in frames(stream, checked.path):
            checked.records += 1
            features = parse_example(payload) if is_intact else None
            if features is None:
                checked.note("the record is not a tf.train.Example" if is_intact else DAMAGED, number, offset)
            for name, (kind, _) in (features or {}).items():
                if kind and (name, kind) not in checked.kinds:
                    checked.kinds[name, kind] = number, offset
            yield number, offset, len(payload) + OVERHEAD, features
    except RecordError as error:
        checked.note(error.problem, error.number, error.offset)


def _check_foreign(path: str) -> _Checked:
    checked = _Checked(path)
    with storage.at(path).open(path) as file:
        compression = compression_of(file.read(12))
        file.seek(0)
        for number, offset, _, features in _scan(checked, decompressed(file, compression)):
            if features and (problem := _foreign_shape_problem(features)):
                checked.note(problem, number, offset)
    return checked


def _foreign_shape_problem(features: Parsed) -> str | None:
    height, width, channels = sides = declared_sides(features)
    name = str(guess_image(features))
    kind, values = features[name]
    if not (height and width) or not any(word in name.lower() for word in ("im", "pixel", "raw", "encoded")):
        return None
    if kind == BYTES and len(values) == 1 and image_format(values[0]):
        found = _file_shape(values[0])
        is_right = found is None or found[1:3] == (height, width)
        return (
            None if is_right or not found else f"{name} is {found[1]}x{found[2]}, but the record says {height}x{width}"
        )
    if kind == BYTES and len(values) == 1 and is_serialised_tensor(values[0]):
        return None
    size, pixels = size_of(kind, values), height * width * (channels or 1)
    if size % pixels == 0 or likely_shapes(kind, size, sides) or (kind == BYTES and len(values) > 1):
        return None
    return f"{name} has {size:,} bytes or values, which do not make {height}x{width}x{channels or 'C'} pixels"


def _check_shard(version: Version, shard: Shard) -> _Checked:
    path, index = version.file(shard.name), version.file(shard.files[1])
    checked = _Checked(path)
    columns = columns_of(version.manifest, shard.split, None, None)
    try:
        offsets: list[tuple[int, int]] | None = read_offsets(index)
    except DataError:
        offsets = None  # the hash below says so
    try:
        with storage.at(path).open(path) as file:
            hashing = _Hashing(file)
            stored = io.BufferedReader(hashing, 1 << 20)
            stream = decompressed(stored, version.manifest["settings"]["compression"])
            for number, offset, length, features in _scan(checked, stream):
                if offsets is not None and offsets[number : number + 1] != [(offset, length)]:
                    checked.note(f"the index does not say {offset} {length} for this record", number, offset, index)
                    offsets = None
                if features is not None and (problem := _layout_problem(features, columns)):
                    checked.note(problem, number, offset)
            while stored.read(1 << 20):
                pass
        if hashing.sha256.hexdigest() != shard.sha256:
            checked.note("the file's SHA-256 differs from the manifest's")
        if checked.records != shard.records:
            checked.note(f"{checked.records:,} records can be read, and the manifest says {shard.records:,}")
    except FileNotFoundError:
        checked.note("the file is missing")
    except (StorageError, OSError) as error:
        checked.note(str(error))
    for name, expected in zip(shard.files[1:], shard.index_sha256, strict=True):
        data = storage.at(path).read_if_present(version.file(name))
        if data is None or hashlib.sha256(data).hexdigest() != expected:
            problem = "the file is missing" if data is None else "the file's SHA-256 differs from the manifest's"
            checked.note(problem, file=version.file(name))
    return checked


def _layout_problem(features: Parsed, columns: Columns) -> str | None:
    for name, column in columns.columns.items():
        if name not in features:
            if column.shape is not None and column.default is None:
                return f"feature {name!r} is missing"
            continue
        kind, values = features[name]
        if kind not in (None, column.kind):
            return f"feature {name!r} is {kind}, and the manifest says {column.kind}"
        if column.shape is not None and len(values) != math.prod(column.shape):
            return f"feature {name!r} has {len(values)} values, and the manifest says {math.prod(column.shape)}"
    return _image_problem(features, columns) if "image" in columns.roles else None


def _image_problem(features: Parsed, columns: Columns) -> str | None:
    kind, values = features.get(columns.roles["image"], (None, ()))
    if kind != (FLOAT if columns.encoding == "float-list" else BYTES) or (kind == BYTES and len(values) != 1):
        return f"feature {columns.roles['image']!r} holds no image"
    is_file = columns.encoding in ("jpeg", "png", "original")
    shape = list(columns.image_shape[: 2 if is_file else 3]) + [None] * is_file
    for axis, role in enumerate(("height", "width", "channels")):
        if role in columns.roles:
            stated = features[columns.roles[role]][1][0]
            if shape[axis] not in (None, stated):
                return f"the {role} is {stated}, and the manifest says {shape[axis]}"
            shape[axis] = stated
    if not is_file:
        expected = math.prod(side or 0 for side in shape) * (4 if columns.encoding == "float32" else 1)
        size = size_of(kind, values)
        return None if size == expected else f"the image has {size:,} bytes or values, and its shape needs {expected:,}"
    found = _file_shape(values[0])
    if found is None or columns.encoding not in ("original", found[0].lower()):
        return f"the image is not stored as {columns.encoding}"
    if any(side and actual and side != actual for side, actual in zip(shape, found[1:], strict=True)):
        return f"the image is {'x'.join(map(str, found[1:]))}, but should be {'x'.join(str(s or '?') for s in shape)}"
    return None


def _file_shape(data: bytes) -> tuple[str, int, int, int | None] | None:
    """A stored file's format, height, width and channels, from its header."""
    name = image_format(data)
    if name == "PNG" and len(data) >= 26:
        width, height, _, colour_type = struct.unpack_from(">IIBB", data, 16)
        return name, height, width, {0: 1, 2: 3, 6: 4}.get(colour_type)
    if name == "JPEG":
        with suppress(OSError, SyntaxError, ValueError):
            image = JpegImageFile(io.BytesIO(data))
            return name, image.height, image.width, len(image.getbands())
    return None


def _check_counts(version: Version) -> _Checked:
    checked, manifest = _Checked(version.file("manifest.json")), version.manifest
    counts, store = manifest["counts"], storage.at(version.path)
    for name, split in manifest["splits"].items():
        if split["records"] != sum(shard.records for shard in version.shards_of(name)):
            checked.note(f"the shards of {name} do not add up to its {split['records']:,} records")
    if counts["listed"] - counts["rejected"] != sum(shard.records for shard in version.shards) or (
        counts["listed"] != counts["written"] + counts["rejected"]
    ):
        checked.note("listed is not written plus rejected")
    rejects = store.read_if_present(version.file(REJECTS))
    if rejects is None or rejects.count(b"\n") != counts["rejected"]:
        checked.note(f"it should list {counts['rejected']:,} rejects", file=version.file(REJECTS))
    known = {shard.name for shard in version.shards}
    for name in store.children(version.path):
        if name not in known and name.partition("-")[0] in manifest["splits"] and "-" in name:
            checked.note(
                "the file is not in the manifest, but a glob of its split would read it", file=version.file(name)
            )
    return checked
