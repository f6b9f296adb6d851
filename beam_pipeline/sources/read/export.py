"""One file in which a labelling tool has saved its work on many images."""

import posixpath
from collections.abc import Iterator, Sequence

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.model.sample import PassedOver, Sample
from beam_pipeline.sources.description import ExportDescription, ExportRules, SplitColumn
from beam_pipeline.sources.names import split_of_folder
from beam_pipeline.sources.read.cells import parse_split
from beam_pipeline.sources.read.exports.labelled import NO_CLASS, Labelled, with_labels
from beam_pipeline.sources.read.exports.table import FORMATS
from beam_pipeline.sources.read.paths import GAP, PathResolver
from beam_pipeline.sources.read.source import WHOLE, Part, Reader
from beam_pipeline.sources.values import RawCell, cell_text

IMAGE_COLUMN, SUBSET_COLUMN = "image", "subset"
ORIGINAL_NAMES = {"names": "original"}  # a choice: the images are named as they were before their upload
_ANY_SPLIT = SplitColumn(SUBSET_COLUMN, takes_any_name=True)


def cells_of(labelled: Labelled, columns: Sequence[str], rules: ExportRules) -> list[RawCell]:
    """What a path can be made of."""
    image = labelled.original_name if ORIGINAL_NAMES.items() <= rules.choices.items() else labelled.image
    cells = {**labelled.fields, IMAGE_COLUMN: image} | ({SUBSET_COLUMN: labelled.subset} if labelled.subset else {})
    return [cell_text(cells.get(column)) for column in columns]


def names_a_split(subset: str) -> bool:
    return subset.lower() not in ("", "default")


def segments_folder(path: str, given: str) -> str:
    """`given` is absolute, or else starts beside the export."""
    if given.startswith("/") or storage.is_remote(given):
        return given
    folder = storage.parent(path)
    return storage.join(storage.parent(folder) if given.startswith("../") else folder, given.removeprefix("../"))


class ExportSource(Reader[ExportDescription]):
    def __init__(self, description: ExportDescription) -> None:
        super().__init__(description)
        self._format, task = FORMATS[description.rules.format], description.rules.task
        self._columns = list(dict.fromkeys([IMAGE_COLUMN, *filter(None, GAP.findall(description.images.pattern))]))
        self._paths = PathResolver(description.images, self._columns)
        self._segments = segments_folder(self.path, description.rules.choices.get("masks", ""))
        self.schema, self.label_type = (None, "name") if task == "classes" else (task, "none")
        declared = self._format.classes(self.path, description.rules) if self._format.classes else {}
        if task == "classes":
            self.classes, self.declares_classes = tuple(declared.values()), bool(declared)
        else:
            self.class_ids = declared

    def in_words(self) -> str:
        words, choices = [self._format.title], self.description.rules.choices
        if column := choices.get("label_column"):
            words.append(f"class: {'one for all' if column == NO_CLASS else column}")
        if which := choices.get("annotation"):
            words.append(f"the {which} annotation of each image")
        return "; ".join([*words, f"images in {storage.shortened(self._paths.paths.root)}"])

    def places(self) -> list[str]:
        return [self.path, self._paths.root, self._segments]

    def listed_images(self) -> Iterator[Sample]:
        return (sample for sample, _ in self._samples())

    def read(self, part: Part = WHOLE) -> Iterator[Sample | PassedOver]:
        return (PassedOver(1) if is_skipped else sample for sample, is_skipped in self._samples())

    def _samples(self) -> Iterator[tuple[Sample, bool]]:
        """Each with whether it is passed over."""
        rules, first_lines = self.description.rules, dict[tuple[str, str], int]()
        skips_unannotated = rules.choices.get("unannotated") == "skip"
        for labelled in self._format.read(self.path, rules):
            sample = self.new_sample(labelled.line)
            is_skipped = labelled.is_cancelled or (labelled.is_unannotated and skips_unannotated)
            try:
                key, path = self._paths.of_row(cells_of(labelled, self._columns, rules))
                sample = self.new_sample(labelled.line, key, path)
                if not is_skipped:
                    sample = sample._replace(split=self._split(labelled, sample))
                    if (first := first_lines.setdefault((sample.split, key), labelled.line)) != labelled.line:
                        raise Rejected(f"line {first} is about the same file, so one of the two is wrong or repeated")
                    sample = self._with_labels(sample, labelled)
            except Rejected as reason:
                sample = sample._replace(problem=labelled.problem or str(reason))
            yield sample, is_skipped

    def _split(self, labelled: Labelled, sample: Sample) -> str:
        if self.split or self.description.split_folders == "follow" or not names_a_split(labelled.subset):
            return self.split_of(sample.key, sample.path)
        return parse_split(_ANY_SPLIT, split_of_folder(labelled.subset) or labelled.subset)

    def _with_labels(self, sample: Sample, labelled: Labelled) -> Sample:
        description = self.description
        if labelled.is_unannotated and description.rules.choices.get("unannotated") != "keep":
            raise Rejected("the image has no annotation; add one, or use --unannotated skip")
        if labelled.segments:
            labelled = labelled._replace(segments=posixpath.join(self._segments, labelled.segments))
        return with_labels(sample, labelled, self.name, description.rules, description.group_field, self.wants_outlines)
