"""Datasets as NumPy, without TensorFlow: in order, or by position through the index."""

import bisect
import itertools
import operator
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline import storage
from beam_pipeline.dataset.index import read_offsets
from beam_pipeline.dataset.manifest import class_names, open_version
from beam_pipeline.errors import DataError, StorageError, UsageError
from beam_pipeline.readers.columns import Columns, columns_of
from beam_pipeline.readers.pixels import decode_stored, scaled
from beam_pipeline.tfrecord.example import BYTES, FLOAT, INT64
from beam_pipeline.tfrecord.framing import RecordError, compression_of, decompressed, frames, payload_of
from beam_pipeline.tfrecord.parse import Parsed, parse_example

_DTYPES: dict[str, Any] = {INT64: np.int64, FLOAT: np.float32, BYTES: object}
DAMAGED = "the record fails its checksum"


@contextmanager
def open_records(path: str) -> Iterator[IO[bytes]]:
    """A TFRecord file's uncompressed bytes. Compression is found by content."""
    try:
        with storage.at(path).open(path) as file:
            compression = compression_of(file.read(12))
            file.seek(0)
            yield decompressed(file, compression)
    except FileNotFoundError:
        raise DataError(f"{path} does not exist") from None
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error}") from error


def payloads(path: str) -> Iterator[bytes]:
    with open_records(path) as stream:
        for frame in frames(stream, path):
            if not frame.is_intact:
                raise RecordError(path, frame.number, frame.offset, DAMAGED)
            yield frame.payload


def stored_pixels(features: Parsed, columns: Columns) -> NDArray[Any]:
    values = features[columns.roles["image"]][1]
    sides = (columns.roles.get(role, "") for role in ("height", "width", "channels"))
    shape: tuple[Any, ...] = tuple(
        side or (features[name][1][0] if name else None) for side, name in zip(columns.image_shape, sides, strict=True)
    )
    if columns.encoding == "float-list":
        return np.array(values, np.float32).reshape(shape)
    return decode_stored(values[0], {"raw": "RAW", "float32": "FLOAT32"}.get(columns.encoding, "file"), shape)


class Records:
    """One split as a sequence of (image, label) pairs in NumPy; it serves as a PyTorch `Dataset` as it is.

    The keyword arguments are those of `load`. `transform` is applied to each image. The version that is current
    now stays the one that is read. Gzip datasets can be iterated, but not indexed.
    """

    def __init__(
        self,
        out: str | os.PathLike[str],
        split: str = "train",
        *,
        version: int | str | None = None,
        scale: str | None = None,
        as_dict: bool = False,
        defaults: Mapping[str, Any] | None = None,
        multi_hot: bool = True,
        transform: Callable[[NDArray[Any]], Any] | None = None,
    ) -> None:
        self._version = open_version(out, version)
        self._shards = self._version.shards_of(split)
        self._columns = columns_of(self._version.manifest, split, defaults, scale, multi_hot)
        self._scale, self._as_dict, self._transform = scale, as_dict, transform
        self._starts = [0, *itertools.accumulate(shard.records for shard in self._shards)]
        self._offsets: dict[int, NDArray[np.int64]] = {}

    @property
    def version(self) -> int:
        return int(self._version.manifest["version"])

    @property
    def classes(self) -> dict[int, str]:
        """The name of each stored label, if the dataset has names."""
        return class_names(self._version.manifest)

    @property
    def num_classes(self) -> int | None:
        """One more than the highest label, if the labels are classes."""
        count: int | None = (self._version.manifest["label"] or {}).get("num_classes")
        return count

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Any]:
        for shard in self._shards:
            path, count = self._version.file(shard.name), 0
            for count, payload in enumerate(payloads(path), 1):  # noqa: B007
                yield self._decode(payload)
            if count != shard.records:
                raise DataError(f"{path} holds {count:,} records, not {shard.records:,}; run the build again")

    def __getitem__(self, position: int) -> Any:
        position = range(len(self))[operator.index(position)]
        number = bisect.bisect_right(self._starts, position) - 1
        shard, within = self._shards[number], position - self._starts[number]
        path = self._version.file(shard.name)
        if shard.name.endswith(".gz"):
            raise UsageError(f"{path} is gzip, which can only be read in order; iterate, or build without compression")
        if number not in self._offsets:
            offsets = np.array(read_offsets(self._version.file(shard.files[1])), np.int64)
            if len(offsets) != shard.records or offsets.min() < 0 or offsets.sum(axis=1).max() > shard.bytes:
                raise DataError(f"the index of {path} is damaged; running the build again replaces it")
            self._offsets[number] = offsets
        offset, length = self._offsets[number][within].tolist()
        try:
            payload = payload_of(storage.at(path).read(path, offset, length))
        except FileNotFoundError:
            raise DataError(f"{path} does not exist; its version may have been pruned") from None
        if payload is None:
            raise RecordError(path, within, offset, DAMAGED)
        return self._decode(payload)

    def _decode(self, payload: bytes) -> Any:
        features, columns = parse_example(payload) or {}, self._columns
        label_name = columns.roles.get("label")
        decoded: dict[str, Any] = {}
        for name, column in columns.columns.items():
            if self._as_dict or name == label_name or "image" not in columns.roles:
                values = list(features[name][1]) if name in features else column.default
                array = np.array([] if values is None else values, _DTYPES[column.kind])
                if column.shape == ():
                    decoded[name] = array.ravel()[0]
                else:
                    decoded[name] = array if column.shape is None else np.resize(array, column.shape)
        if label_name and columns.hot_classes:
            ids, decoded[label_name] = decoded[label_name], np.zeros(columns.hot_classes, np.float32)
            decoded[label_name][ids] = 1
        if "image" in columns.roles:
            image = scaled(stored_pixels(features, columns), self._scale)
            decoded[columns.roles["image"]] = self._transform(image) if self._transform else image
        return columns.pick(decoded, self._as_dict)
