"""Datasets as NumPy, without TensorFlow: in order, or by position through the index."""

import bisect
import itertools
import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline import storage
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.images.colour import Pixels
from beam_pipeline.images.stored import stored_pixels
from beam_pipeline.model.features import BYTES, FLOAT, INT64, Feature
from beam_pipeline.model.fields.objects import stored_ids
from beam_pipeline.readers.columns import Column, columns_of
from beam_pipeline.readers.scaling import check_scale, scaled
from beam_pipeline.readers.targets import targets
from beam_pipeline.tfrecord.files import DAMAGED
from beam_pipeline.tfrecord.framing import RecordError, payload_of
from beam_pipeline.tfrecord.parse import parse_example

_DTYPES: dict[str, type] = {INT64: np.int64, FLOAT: np.float32, BYTES: object}


class Records:
    """One split, or several, as a sequence of (image, label) pairs in NumPy. It serves as a PyTorch `Dataset`.

    The keyword arguments are those of `load`. `transform` is applied to each image. The version that is current
    now stays the one that is read. Gzip datasets can be iterated, but not indexed.
    """

    def __init__(
        self,
        out: str | os.PathLike[str],
        split: str | Sequence[str] = "train",
        *,
        version: int | str | None = None,
        scale: str | None = None,
        as_dict: bool = False,
        defaults: Mapping[str, object] | None = None,
        multi_hot: bool = True,
        transform: Callable[[Pixels], object] | None = None,
    ) -> None:
        self._version = open_version(out, version)
        self._shards = self._version.shards_of(split)
        self._splits = self._version.split_names(split)
        check_scale(scale)
        self._layout = self._version.layout_of(split)
        self._columns = columns_of(self._layout, defaults, multi_hot)
        info = self._layout.annotations
        self._stored_ids = stored_ids(self._layout.roles, info) if info else {}
        self._scale, self._as_dict, self._transform = scale, as_dict, transform
        self._starts = [0, *itertools.accumulate(shard.records for shard in self._shards)]
        self._offsets: dict[int, NDArray[np.int64]] = {}

    @property
    def version(self) -> int:
        return self._version.manifest.version

    @property
    def digest(self) -> str:
        """Names the version's content, for a training run to log."""
        return self._version.manifest.digest

    @property
    def classes(self) -> dict[int, str]:
        """The name of each stored label, if the dataset has names."""
        return {self._stored_id(number): name for number, name in self._version.manifest.class_names().items()}

    def _stored_id(self, number: int) -> int:
        return self._stored_ids.get(number, number)

    @property
    def num_classes(self) -> int | None:
        """One more than the highest label, if the labels are classes."""
        label = self._version.manifest.label
        if self._layout.annotations:
            return max(self.class_counts, default=-1) + 1
        return label.num_classes if label else None

    @property
    def class_counts(self) -> dict[int, int]:
        """How many of these records have each stored label."""
        counts = self._version.manifest.class_counts()
        return {self._stored_id(item.id): sum(item.records[split] for split in self._splits) for item in counts}

    def __repr__(self) -> str:
        # Grain restores a checkpoint only if this is unchanged, so it names the content and not where that is.
        return f"Records(digest={self.digest!r}, split={self._splits!r})"

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Any]:
        for shard in self._shards:
            yield from map(self._decode, self._version.payloads(shard))

    def __getitem__(self, position: int) -> Any:
        position = range(len(self))[operator.index(position)]
        number = bisect.bisect_right(self._starts, position) - 1
        shard, within = self._shards[number], position - self._starts[number]
        path = self._version.file(shard.name)
        if shard.is_gzip:
            raise UsageError(f"{path} is gzip, which can only be read in order; iterate, or build without compression")
        if number not in self._offsets:
            self._offsets[number] = np.array(self._version.offsets(shard), np.int64)
        offset, length = self._offsets[number][within].tolist()
        try:
            payload = payload_of(storage.at(path).read(path, offset, length))
        except FileNotFoundError:
            raise DataError(f"{path} does not exist; its version may have been pruned") from None
        if payload is None:
            raise RecordError(path, within, offset, DAMAGED)
        return self._decode(payload)

    def _decode(self, payload: bytes) -> object:
        record, columns = parse_example(payload) or {}, self._columns
        decoded = {
            name: _as_array(record.get(name), column)
            for name, column in columns.by_name.items()
            if self._as_dict or name == columns.label or columns.image is None
        }
        if columns.label and columns.hot_classes:
            flags = np.zeros(columns.hot_classes, np.float32)
            flags[decoded[columns.label]] = 1
            decoded[columns.label] = flags
        if columns.image:
            image = scaled(stored_pixels(record, columns.image), self._scale)
            decoded[columns.image.name] = self._transform(image) if self._transform else image
            if self._layout.annotations and not self._as_dict:
                return decoded[columns.image.name], targets(record, self._layout, *image.shape[:2])
        return columns.pick(decoded, self._as_dict)


def _as_array(feature: Feature | None, column: Column) -> Any:
    """An array, or a scalar for a single value."""
    values = list(feature.values) if feature else column.default
    array: NDArray[np.generic] = np.array([] if values is None else values, _DTYPES[column.kind])
    if column.shape is None:
        return array
    if column.shape == ():
        return array.ravel()[0]
    return np.resize(array, column.shape)
