"""CIFAR's binary files: one or two label bytes, and then three planes of 32x32."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.inputs.streams import open_binary
from beam_pipeline.model.refs import Form
from beam_pipeline.model.sample import DEFAULT_SPLIT, Sample
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.source import WHOLE, Part, Source
from beam_pipeline.sources.text import read_names

_PIXELS = 3 * 32 * 32
_NAMES = {1: "batches.meta.txt", 2: "fine_label_names.txt"}  # by the number of label bytes


def label_bytes(path: str) -> int | None:
    """None unless it is such a file."""
    if not path.endswith(".bin") or not (stat := storage.at(path).stat(path)) or not stat.size:
        return None
    return next((count for count in _NAMES if stat.size % (count + _PIXELS) == 0), None)


@dataclass(kw_only=True)
class CifarSource(Source):
    labels: int  # bytes

    def read(self, part: Part = WHOLE) -> Iterator[Sample]:
        size, name = self.labels + _PIXELS, storage.base_name(self.path)
        with open_binary(self.path) as file:
            for row, data in enumerate(iter(lambda: file.read(size), b"")):
                if len(data) < size:
                    raise DataError(f"{self.path} ends inside an image; copy it again")
                *coarse, fine = data[: self.labels]
                yield Sample(
                    f"{name}#{row}",
                    self.path,
                    None if self.label_type == "none" else fine,
                    self.split or DEFAULT_SPLIT,
                    {"coarse_label": coarse[0]} if coarse else None,
                    source=self.name,
                    line=row + 1,
                    source_number=self.number,
                    image=np.frombuffer(data, np.uint8, offset=self.labels).reshape(3, 32, 32).transpose(1, 2, 0),
                )


def open_cifar(name: str, path: str, options: ReadOptions) -> CifarSource:
    count = label_bytes(path) or 1
    names = storage.join(storage.parent(path), _NAMES[count])
    is_labelled = options.label_type != "none"
    return CifarSource(
        name=name,
        path=path,
        layout=f"CIFAR-{10**count}, binary",
        split=DEFAULT_SPLIT,
        form=Form.PIXELS,
        label_type="int" if is_labelled else "none",
        classes=tuple(read_names(names, None)) if is_labelled and storage.exists(names) else (),
        labels=count,
    )
