"""CIFAR's binary files: one or two label bytes, and then three planes of 32x32."""

from collections.abc import Iterator

import numpy as np

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.inputs.streams import open_binary
from beam_pipeline.model.refs import Form
from beam_pipeline.model.sample import Sample
from beam_pipeline.sources.description import CifarDescription
from beam_pipeline.sources.read.class_names import name_of
from beam_pipeline.sources.read.source import WHOLE, Part, Reader
from beam_pipeline.sources.read.text import read_names

PIXEL_BYTES = 3 * 32 * 32
_NAMES = {1: "batches.meta.txt", 2: "fine_label_names.txt"}  # by the number of label bytes


class CifarSource(Reader[CifarDescription]):
    form = Form.PIXELS

    def __init__(self, description: CifarDescription) -> None:
        super().__init__(description)
        self._names_path = names = storage.join(storage.parent(self.path), _NAMES[description.label_bytes])
        if description.labels != "none":
            self.label_type = "name" if description.labels == "by name" else "int"
            self.classes = tuple(read_names(names)) if storage.exists(names) else ()
        if self.label_type == "name" and not self.classes:
            raise DataError(
                f"--label-type name needs CIFAR's class names in {storage.shortened(names)}; copy them there"
            )

    def in_words(self) -> str:
        return f"CIFAR-{10**self.description.label_bytes}, binary"

    def files_read(self, part: Part | None = None) -> list[str]:
        return [self.path, self._names_path]

    def read(self, part: Part = WHOLE) -> Iterator[Sample]:
        labels, name = self.description.label_bytes, storage.base_name(self.path)
        with open_binary(self.path) as file:
            for row, data in enumerate(iter(lambda: file.read(labels + PIXEL_BYTES), b"")):
                if len(data) < labels + PIXEL_BYTES:
                    raise DataError(f"{self.path} ends inside an image; copy it again")
                *coarse, fine = data[:labels]
                yield self.new_sample(row + 1, f"{name}#{row}", self.path)._replace(
                    label=self._label(fine),
                    features={"coarse_label": coarse[0]} if coarse else None,
                    image=np.frombuffer(data, np.uint8, offset=labels).reshape(3, 32, 32).transpose(1, 2, 0),
                )

    def _label(self, number: int) -> int | str | None:
        if self.label_type == "name":
            return name_of(number, self.classes)
        return number if self.label_type == "int" else None
