"""A file for each image, in a folder of their own or beside the images: annotations, or Pascal VOC's class masks."""

import itertools
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.model.annotation import SEGMENTATION, Annotation
from beam_pipeline.model.sample import PassedOver, Sample, has_image_extension, normal_text
from beam_pipeline.sources.description import ExportRules, PerImageDescription
from beam_pipeline.sources.names import stem_of
from beam_pipeline.sources.read.exports.labelled import Labelled, with_labels
from beam_pipeline.sources.read.exports.table import FORMATS, VOC
from beam_pipeline.sources.read.files import file_names, ignore_rule
from beam_pipeline.sources.read.source import WHOLE, Part, Reader
from beam_pipeline.sources.read.text import read_names

_AT_ONCE = 256
_T = TypeVar("_T")


def read_each(place: str, read: Callable[[str], _T], names: Iterable[str]) -> Iterator[tuple[str, _T]]:
    """Each name with what is read for it. A bucket is asked for many small files at once."""
    rest = iter(names)
    while batch := list(itertools.islice(rest, _AT_ONCE)):
        yield from zip(batch, storage.in_parallel(place, read, batch), strict=True)


def read_file(path: str, rules: ExportRules) -> Labelled:
    try:
        return next(FORMATS[rules.format].read(path, rules))
    except Rejected as reason:
        return Labelled(problem=str(reason))


def stated_image(labelled: Labelled) -> str:
    """The name of the image that a file says it is about."""
    return posixpath.basename(labelled.image.replace("\\", "/"))


class PerImageSource(Reader[PerImageDescription]):
    def __init__(self, description: PerImageDescription) -> None:
        super().__init__(description)
        self._format, task = FORMATS[description.rules.format], description.rules.task
        self.schema, self.label_type = (None, "name") if task == "classes" else (task, "none")
        self._has_masks = description.rules.format == VOC and task == SEGMENTATION
        self._ending = ".png" if self._has_masks else self._format.ending

    def files_read(self, part: Part | None = None) -> list[str]:
        return [self.path, *(storage.join(self.path, name) for name in self.description.sets.values())]

    def in_words(self) -> str:
        images, annotations = self.description.images or ".", self.description.annotations or "."
        beside = f"{self._ending[1:].upper()} files beside the images"
        where = beside if images == annotations else f"{images} with {annotations}"
        return f"{self._format.title}; {where}" + "; splits from its lists" * bool(self.description.sets)

    def _files(self, folder: str) -> Iterator[str]:
        return file_names(storage.join(self.path, folder).rstrip("/"), ignore_rule(self.description.ignore, self.path))

    def _sample(self, image: str) -> Sample:
        return self.new_sample(0, normal_text(image), posixpath.join(self.path, self.description.images, image))

    def listed_images(self) -> Iterator[Sample]:
        return map(self._sample, filter(has_image_extension, self._files(self.description.images)))

    def read(self, part: Part = WHOLE) -> Iterator[Sample | PassedOver]:
        lines = itertools.count(1)
        return (item._replace(line=next(lines)) if isinstance(item, Sample) else item for item in self._items())

    def _annotation_path(self, name: str) -> str:
        return posixpath.join(self.path, self.description.annotations, name)

    def _is_annotation(self, name: str) -> bool:
        if self._ending != ".xml" or name != stem_of(name):
            return name.lower().endswith(self._ending)
        path = self._annotation_path(name)
        return b"<annotation" in storage.at(path).read(path, 0, 1024)  # ImageNet's files have no ending

    def _items(self) -> Iterator[Sample | PassedOver]:
        has_sets = bool(self.description.sets)  # they say which images belong to the dataset
        images = list(filter(has_image_extension, self._files(self.description.images)))
        files = list(filter(self._is_annotation, self._files(self.description.annotations)))
        annotated = set(map(stem_of, files))
        splits = self._splits_by_stem(annotated)
        wanted = [name for name in files if not has_sets or stem_of(name) in splits]
        by_stem, known, unused = {stem_of(name): name for name in images}, set(images), dict.fromkeys(images)
        for name, (image, sample) in read_each(self.path, lambda name: self._annotated(name, by_stem, known), wanted):
            unused.pop(image, None)
            yield from [sample] if sample.problem else self._in_splits(sample, splits.get(stem_of(name)))
        if has_sets:
            left = [by_stem.get(stem, stem) for stem in sorted(splits.keys() - annotated)]
            yield PassedOver(len(unused.keys() - left) + len(files) - len(wanted))
        else:
            left = list(unused)
        for image in left:
            yield from self._unannotated(self._sample(image), splits.get(stem_of(image)))

    def _annotated(self, name: str, by_stem: dict[str, str], known: set[str]) -> tuple[str, Sample]:
        """A file belongs to the image of its own name, or else to the one that it names."""
        path, stem, rules = self._annotation_path(name), stem_of(name), self.description.rules
        if self._has_masks:
            image = by_stem.get(stem, stem + ".jpg")
            return image, self._sample(image)._replace(annotation=Annotation(mask=path))
        labelled = read_file(path, rules)
        stated = posixpath.join(posixpath.dirname(name), stated_image(labelled))
        is_twin = stated in known and stem_of(stated) == stem  # a.jpg and a.png may both be there
        found = stated if is_twin else by_stem.get(stem) or by_stem.get(stem_of(stated))
        sample = self._sample(image := found or stem + ".jpg")
        try:
            if not found and labelled.data:
                _, extension = posixpath.splitext(stated)
                sample = sample._replace(key=normal_text(stem + extension), path=path, image=labelled.data())
            return image, with_labels(sample, labelled, path, rules, self.description.group_field, self.wants_outlines)
        except Rejected as reason:
            return image, sample._replace(path=path, problem=str(reason))

    def _unannotated(self, sample: Sample, splits: list[str] | None) -> Iterator[Sample | PassedOver]:
        if self.description.unannotated == "skip":
            yield PassedOver(1)
        elif self.description.unannotated == "keep" and not self._has_masks:
            blank = sample._replace(annotation=Annotation(self.name)) if self.schema else sample
            yield from self._in_splits(blank, splits)
        else:
            yield sample._replace(problem=f"the image has no {self._ending} file; add one, or use --unannotated skip")

    def _in_splits(self, sample: Sample, splits: list[str] | None) -> Iterator[Sample]:
        try:
            for split in splits or [self.split_of(sample.key, sample.path)]:
                yield sample._replace(split=self.split or split)
        except Rejected as reason:
            yield sample._replace(problem=str(reason))

    def _splits_by_stem(self, annotated: set[str]) -> dict[str, list[str]]:
        listed = {}
        for split, name in self.description.sets.items():
            listed[split] = [_listed_stem(line, annotated) for line in read_names(storage.join(self.path, name))]
        if both := listed.pop("trainval", None):  # it repeats train and val
            known = {stem for split, stems in listed.items() if split != "test" for stem in stems}
            listed["train"] = [*listed.get("train", ()), *(stem for stem in both if stem not in known)]
        splits = defaultdict(list)
        for split, stems in listed.items():
            for stem in dict.fromkeys(stems):
                splits[stem].append(split)
        return splits


def _listed_stem(line: str, annotated: set[str]) -> str:
    """A line of an image set may be a path, and a flag may follow it."""
    names = (line.replace("\\", "/"), line.replace("\\", "/").split()[0])
    stems = [stem_of(name) if has_image_extension(name) else name for name in names]
    return next((stem for stem in (*stems, *map(posixpath.basename, stems)) if stem in annotated), stems[-1])
