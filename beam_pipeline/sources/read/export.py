"""One file in which a labelling tool has saved its work on many images."""

from collections.abc import Iterator

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.model.sample import Sample
from beam_pipeline.sources.description import ExportDescription
from beam_pipeline.sources.read.exports.labelled import with_labels
from beam_pipeline.sources.read.exports.table import FORMATS
from beam_pipeline.sources.read.paths import PathResolver
from beam_pipeline.sources.read.source import WHOLE, Part, Reader

IMAGE_COLUMN = "image"


class ExportSource(Reader[ExportDescription]):
    def __init__(self, description: ExportDescription) -> None:
        super().__init__(description)
        self._format, task = FORMATS[description.rules.format], description.rules.task
        self._paths = PathResolver(description.images, [IMAGE_COLUMN])
        self.schema, self.label_type = (None, "name") if task == "classes" else (task, "none")

    def in_words(self) -> str:
        return f"{self._format.title}; images in {storage.shortened(self._paths.paths.root)}"

    def places(self) -> list[str]:
        return [self.path, self._paths.root]

    def read(self, part: Part = WHOLE) -> Iterator[Sample]:
        description = self.description
        for labelled in self._format.read(self.path, description.rules):
            sample = self.new_sample(labelled.line)
            try:
                key, path = self._paths.of_row([labelled.image])
                sample = self.new_sample(labelled.line, key, path)
                sample = sample._replace(split=self.split or labelled.split or self.split_of(key, path))
                yield with_labels(sample, labelled, self.name, description.rules, description.group_field)
            except Rejected as reason:
                yield sample._replace(problem=labelled.problem or str(reason))
