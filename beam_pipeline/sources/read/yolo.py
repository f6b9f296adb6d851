"""YOLO and Darknet: the names of the classes, and a text file of boxes, polygons or poses for each image."""

import itertools
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.inputs.streams import first_bytes
from beam_pipeline.model.annotation import DETECTION, REPEATED, Annotation, Corners, Instance, Keypoint, polygon_object
from beam_pipeline.model.sample import ObjectReject, PassedOver, Sample, has_image_extension, normal_text
from beam_pipeline.sources.description import ImageSet, YoloDescription
from beam_pipeline.sources.names import stem_of
from beam_pipeline.sources.read.class_files import names_by_line
from beam_pipeline.sources.read.files import file_names, ignore_rule
from beam_pipeline.sources.read.per_image import read_each
from beam_pipeline.sources.read.source import WHOLE, Part, Reader
from beam_pipeline.sources.read.text import numbered_lines, read_names, text_encoding
from beam_pipeline.sources.values import is_number, whole_number
from beam_pipeline.storage import changes
from beam_pipeline.wording import counted

_MAX_YAML_BYTES = 1 << 20
_VISIBLE = 2


def label_path(image: str) -> str:
    """The last folder called images, or JPEGImages, becomes labels; without one, the labels lie beside."""
    return re.sub(r"\A(.*)/(?:images|JPEGImages)/", r"\1/labels/", stem_of(image)) + ".txt"


def _rows_of(path: str) -> Iterator[tuple[int, list[str]]]:
    """Each with its line."""
    lines = numbered_lines(path, text_encoding(first_bytes(path), None))
    return ((line, text.split()) for line, text in lines if text.strip())


def holds_yolo_rows(path: str) -> bool:
    """A text file among images may as well be a caption, a list or a licence."""
    if not storage.exists(path):
        return False
    return any(len(fields) >= 5 and all(map(is_number, fields)) for _, fields in itertools.islice(_rows_of(path), 20))


def label_file(image: str, may_be_caption: bool = True) -> str | None:
    """The usual one, or else one beside the image."""
    usual, beside = label_path(image), stem_of(image) + ".txt"
    if storage.exists(usual):
        return usual
    is_label_file = holds_yolo_rows if may_be_caption else storage.exists
    return beside if beside != usual and is_label_file(beside) else None


def home_of(path: str) -> str:
    """The folder that keys and globs start in."""
    return storage.parent(path) if storage.exists(path) and not storage.at(path).is_folder(path) else path


def images_in(images: ImageSet, is_ignored: Callable[[str], object]) -> Iterator[str]:
    place = images.path
    if storage.at(place).is_folder(place):
        return (storage.join(place, name) for name in file_names(place, is_ignored) if has_image_extension(name))
    return itertools.filterfalse(is_ignored, (listed_path(images, line) for line in read_names(place)))


def listed_path(images: ImageSet, line: str) -> str:
    return joined_path(images.root or storage.parent(images.path), line.replace("\\", "/").split("/", images.cut)[-1])


def joined_path(folder: str, name: str) -> str:
    if name.startswith("/") or storage.is_remote(name):
        return name.rstrip("/")
    scheme, mark, rest = folder.rpartition("://")
    return scheme + mark + posixpath.normpath(posixpath.join(rest, name))


class YoloSource(Reader[YoloDescription]):
    schema = DETECTION

    def __init__(self, description: YoloDescription) -> None:
        super().__init__(description)
        self._home, document = home_of(self.path), read_yaml(self.path) if description.has_yaml else {}
        given, self._names_path = document.get("names"), description.names_path or self.path
        if description.names_path:
            given = names_by_line(description.names_path)
        elif isinstance(given, str) and given:
            self._names_path = joined_path(storage.parent(self.path), given)
            given = read_names(self._names_path)
        names = _class_names(self.name, given)
        self._shift = int(0 in names or not names)
        self.class_ids = {number + self._shift: text for number, text in names.items()}
        self._keypoint_shape = 0, 3
        match document.get("kpt_shape"):
            case [str(points), "2" | "3" as numbers] if points.isdecimal() and int(points) < 10_000:
                self._keypoint_shape = int(points), int(numbers)
        self.keypoint_names = tuple(map(str, range(self._keypoint_shape[0])))

    def _is_ignored(self, path: str) -> object:
        return ignore_rule(self.description.ignore, self._home)(path)

    def in_words(self) -> str:
        words = f"YOLO, {counted(len(self.class_ids), 'class')}"
        return words + "; every id is raised by 1, since 0 means background" * self._shift

    def files_read(self, part: Part | None = None) -> list[str]:
        return [*self.places(), self._names_path]

    def places(self) -> list[str]:
        return [self.path, *(one.path for one in self.description.sets)]

    def listed_images(self) -> Iterator[Sample]:
        for one in self.description.sets:
            yield from (self._sample(image) for image in images_in(one, self._is_ignored))

    def _sample(self, image: str) -> Sample:
        root = self._home + "/"
        key = image.removeprefix(root) if image.startswith(root) else "/".join(image.split("/")[-3:])
        return self.new_sample(0, normal_text(key), image)

    def read(self, part: Part = WHOLE) -> Iterator[Sample | PassedOver | ObjectReject]:
        lines = itertools.count(1)
        for one in self.description.sets:
            used = set()
            for image, annotation in read_each(one.path, self._annotation, images_in(one, self._is_ignored)):
                used.add(annotation.source)
                if self.description.unannotated == "skip" and not label_file(image, self.description.has_yaml):
                    yield PassedOver(1)
                else:
                    split = self.split or one.split
                    yield self._sample(image)._replace(split=split, line=next(lines), annotation=annotation)
            yield from self._strays(one.path, used)

    def _strays(self, place: str, used: set[str]) -> Iterator[ObjectReject]:
        """The objects of label files that no image took."""
        if not storage.at(place).is_folder(place):
            return
        for folder in dict.fromkeys([storage.parent(label_path(storage.join(place, "x.jpg"))), place]):
            for path in (storage.join(folder, name) for name in file_names(folder, self._is_ignored)):
                if path.lower().endswith(".txt") and path not in used and holds_yolo_rows(path):
                    has_rival = label_path(path) in used
                    reason = "its image has another label file" if has_rival else "its file has no image"
                    yield from (ObjectReject(path, line, "", reason) for line, _ in _rows_of(path))

    def _annotation(self, image: str) -> Annotation:
        if not (path := label_file(image, self.description.has_yaml)):
            return Annotation(label_path(image), (), is_relative=True)
        objects, earlier = [], set()
        for line, fields in _rows_of(path):
            one = self._object(line, fields)
            if not one.problem:
                numbers = (one.number, *map(float, fields[1:]))
                one = Instance(line, problem=REPEATED) if numbers in earlier else one
                earlier.add(numbers)
            objects.append(one)
        return Annotation(path, tuple(objects), is_relative=True)

    def _object(self, line: int, fields: list[str]) -> Instance:
        if not all(map(is_number, fields)) or (own := whole_number(fields[0])) is None or not 0 <= own < 2**62:
            return Instance(line, problem="the row is not a class number and coordinates")
        number, numbers = own + self._shift, list(map(float, fields[1:]))
        if self.class_ids and number not in self.class_ids:
            return Instance(line, problem=f"the class {own} is not among the names")
        instance = Instance(line, name=self.class_ids.get(number, ""), number=number)
        count, each = self._keypoint_shape
        if len(numbers) == 4 + count * each:
            x, y, width, height, *rest = numbers
            points = (rest[start : start + each] for start in range(0, len(rest), each))
            box = Corners(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            return instance._replace(box=box, keypoints=tuple(_keypoint(*point) for point in points))
        if count or len(numbers) < 6 or len(numbers) % 2:
            return Instance(line, problem=f"the row has {len(fields)} fields, which make no box, polygon or pose")
        polygon = polygon_object(line, instance.name, [numbers])
        return polygon._replace(number=number, outline=polygon.outline if self.wants_outlines else None)


def _keypoint(x: float, y: float, visibility: float | None = None) -> Keypoint:
    if visibility is None:
        visibility = _VISIBLE if x > 0 or y > 0 else 0
    return Keypoint(x, y, round(min(max(visibility, 0), _VISIBLE)))


def read_yaml(path: str) -> dict[str, Any]:
    """BaseLoader gives every value as text, so that `no` and `010` stay names."""
    changes.note(path)
    name, data = storage.shortened(path), storage.at(path).read(path, 0, _MAX_YAML_BYTES + 1)
    try:
        document = yaml.load(data, yaml.BaseLoader) if len(data) <= _MAX_YAML_BYTES else None
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(f"{name} is not valid YAML: {' '.join(str(error).split())[:200]}") from None
    if not isinstance(document, dict):
        raise DataError(f"{name} must be a YAML mapping of at most 1 MiB")
    return document


def _class_names(name: str, given: object) -> dict[int, str]:
    if isinstance(given, list):
        given = dict(enumerate(given))
    pairs = list(given.items()) if isinstance(given, dict) else []
    if not all(str(number).isdecimal() and isinstance(text, str) for number, text in pairs):
        raise DataError(f"{name}: `names` must be a list of names, or map numbers to names")
    return {int(number): normal_text(text) for number, text in pairs}
