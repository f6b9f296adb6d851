"""YOLO: a data.yaml, and a text file of boxes, polygons or poses for each image."""

import itertools
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import yaml

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.inputs.streams import head
from beam_pipeline.model.annotation import DETECTION, POLYGONS, Annotation, Corners, Instance, Keypoint, Outline
from beam_pipeline.model.sample import ObjectReject, PassedOver, Sample, has_image_extension, normal_text
from beam_pipeline.sources.arguments import Argument
from beam_pipeline.sources.names import is_clutter
from beam_pipeline.sources.source import WHOLE, Part, Source
from beam_pipeline.sources.text import numbered_lines, read_names, text_encoding
from beam_pipeline.sources.values import is_number, whole_number
from beam_pipeline.wording import counted

YAML_NAMES = ("data.yaml", "data.yml", "dataset.yaml")
_MAX_YAML_BYTES = 1 << 20
_AT_ONCE = 256
_VISIBLE = 2


def is_yolo(path: str) -> bool:
    if not path.lower().endswith((".yaml", ".yml")):
        return False
    return (
        re.search(rb"^\W{0,4}(train|val)['\"]?\s*:", storage.at(path).read(path, 0, _MAX_YAML_BYTES), re.M) is not None
    )


def _label_path(image: str) -> str:
    """The last folder called images becomes labels; without one, the labels lie beside."""
    above, found, below = posixpath.splitext(image)[0].rpartition("/images/")
    return f"{above}/labels/{below}.txt" if found else f"{below}.txt"


def _rows_of(path: str) -> Iterator[tuple[int, list[str]]]:
    """Each with its line."""
    lines = numbered_lines(path, text_encoding(head(path), None))
    return ((line, text.split()) for line, text in lines if text.strip())


def _looks_like_labels(path: str) -> bool:
    """A text file among images may as well be a caption, a list or a licence."""
    if not storage.exists(path):
        return False
    return any(len(fields) >= 5 and all(map(is_number, fields)) for _, fields in itertools.islice(_rows_of(path), 20))


def _label_file(image: str) -> str | None:
    """The usual one, or else one beside the image."""
    usual, beside = _label_path(image), posixpath.splitext(image)[0] + ".txt"
    if storage.exists(usual):
        return usual
    return beside if beside != usual and _looks_like_labels(beside) else None


class _ImageSet(NamedTuple):
    split: str
    place: str  # its folder or list


def _images_in(place: str) -> Iterator[str]:
    """A folder, or a list of paths."""
    if storage.at(place).is_folder(place):
        files = (name for name, _ in storage.at(place).walk(place))
        return (storage.join(place, name) for name in files if has_image_extension(name) and not is_clutter(name))
    names, folder = [line.replace("\\", "/") for line in read_names(place, None)], storage.parent(place)
    # A list may start each path with folders that only its own machine had, as CVAT's does.
    depths = range(names[0].count("/") + 1) if names else ()
    cut = next((n for n in depths if storage.exists(_joined(folder, names[0].split("/", n)[-1]))), 0)
    return (_joined(folder, name.split("/", cut)[-1]) for name in names)


def has_yolo_labels(folder: str) -> bool:
    """Whether one of a folder's first images has a label file."""
    names = [name for name, _ in itertools.islice(storage.at(folder).walk(folder), 200) if has_image_extension(name)]
    labels = (_label_file(storage.join(folder, name)) for name in names[:3])
    return any(label and _looks_like_labels(label) for label in labels)


def _joined(folder: str, name: str) -> str:
    if name.startswith("/") or storage.is_remote(name):
        return name.rstrip("/")
    scheme, mark, rest = folder.rpartition("://")
    return scheme + mark + posixpath.normpath(posixpath.join(rest, name))


@dataclass(kw_only=True)
class YoloSource(Source):
    sets: list[_ImageSet]
    shift: int
    keypoint_shape: tuple[int, int]
    wants_outlines: bool

    def places(self) -> list[str]:
        return [self.path, *(place for _, place in self.sets)]

    def read(self, part: Part = WHOLE) -> Iterator[Sample | PassedOver | ObjectReject]:
        root, lines = storage.parent(self.path) + "/", itertools.count(1)
        for split, place in self.sets:
            images, used = _images_in(place), set()
            while batch := list(itertools.islice(images, _AT_ONCE)):
                annotations = storage.in_parallel(place, self._annotation, batch)
                for image, annotation in zip(batch, annotations, strict=True):
                    used.add(annotation.source)
                    key = image.removeprefix(root) if image.startswith(root) else "/".join(image.split("/")[-3:])
                    yield Sample(
                        normal_text(key),
                        image,
                        split=self.split or split,
                        source=self.name,
                        line=next(lines),
                        source_number=self.number,
                        annotation=annotation,
                    )
            yield from self._strays(place, used)

    def _strays(self, place: str, used: set[str]) -> Iterator[ObjectReject]:
        """The objects of label files that no image took."""
        if not storage.at(place).is_folder(place):
            return
        for folder in dict.fromkeys([storage.parent(_label_path(storage.join(place, "x.jpg"))), place]):
            names = (
                name for name, _ in storage.at(folder).walk(folder) if name.endswith(".txt") and not is_clutter(name)
            )
            for path in (storage.join(folder, name) for name in names):
                if path not in used and _looks_like_labels(path):
                    reason = (
                        "its image has another label file" if _label_path(path) in used else "its file has no image"
                    )
                    yield from (ObjectReject(path, line, "", reason) for line, _ in _rows_of(path))

    def _annotation(self, image: str) -> Annotation:
        if not (path := _label_file(image)):
            return Annotation(_label_path(image), (), is_relative=True)
        return Annotation(path, tuple(self._object(line, fields) for line, fields in _rows_of(path)), is_relative=True)

    def _object(self, line: int, fields: list[str]) -> Instance:
        if not all(map(is_number, fields)) or (own := whole_number(fields[0])) is None or not 0 <= own < 2**62:
            return Instance(line, problem="the row is not a class number and coordinates")
        number, numbers = own + self.shift, list(map(float, fields[1:]))
        if self.class_ids and number not in self.class_ids:
            return Instance(line, problem=f"the class {own} is not among the names")
        instance = Instance(line, name=self.class_ids.get(number, ""), number=number)
        count, each = self.keypoint_shape
        if len(numbers) == 4 + count * each:
            x, y, width, height, *rest = numbers
            points = (rest[start : start + each] for start in range(0, len(rest), each))
            box = Corners(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            return instance._replace(box=box, keypoints=tuple(_keypoint(*point) for point in points))
        if count or len(numbers) < 6 or len(numbers) % 2:
            return Instance(line, problem=f"the row has {len(fields)} fields, which make no box, polygon or pose")
        across, down = numbers[::2], numbers[1::2]
        outline = Outline(POLYGONS, (msgspec.json.encode(numbers),)) if self.wants_outlines else None
        return instance._replace(box=Corners(min(across), min(down), max(across), max(down)), outline=outline)


def _keypoint(x: float, y: float, visibility: float | None = None) -> Keypoint:
    if visibility is None:
        visibility = _VISIBLE if x > 0 or y > 0 else 0
    return Keypoint(x, y, round(min(max(visibility, 0), _VISIBLE)))


def _document(name: str, path: str) -> dict[str, Any]:
    """BaseLoader gives every value as text, so that `no` and `010` stay names."""
    data = storage.at(path).read(path, 0, _MAX_YAML_BYTES + 1)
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


def _place(folders: list[str], entry: str) -> str | None:
    """Exports often name another machine's folder, or start with a `../` that leads nowhere."""
    entry = entry.replace("\\", "/")
    parts = entry.split("/")
    tails = [
        "/".join(parts[cut:])
        for cut in range(1, len(parts))
        if entry[:1] == "/" or ":" in entry or parts[cut - 1] == ".."
    ]
    possible = (_joined(folder, name) for name in (entry, *tails) for folder in folders)
    return next((path for path in possible if storage.exists(path) or storage.at(path).is_folder(path)), None)


def _without_labels(place: str) -> str | None:
    images = list(itertools.islice(_images_in(place), 1000))
    if any(map(_label_file, images)):
        return None
    if not any(map(storage.exists, images)):
        return f"no image of {storage.shortened(place)} is there"
    return f"no image has a label file, such as {storage.shortened(_label_path(images[0]))}"


def open_yolo(argument: Argument, path: str) -> YoloSource:
    name, options, document = argument.name, argument.options, _document(argument.name, path)
    folders = [storage.absolute(options.root or storage.parent(path) or "/")]
    if isinstance(base := document.get("path"), str) and base and "://" not in base:
        folders.insert(1 if options.root else 0, _joined(folders[0], base.replace("\\", "/")))
    sets, warnings = [], []
    for split in ("train", "val", "valid", "test"):
        entries = document.get(split) or []
        for entry in entries if isinstance(entries, list) else [entries]:
            if isinstance(entry, str) and "://" not in entry and (place := _place(folders, entry)):
                sets.append(_ImageSet(split, place))
            elif entry not in ("null", "~"):
                warnings.append(
                    f"{name}: {split} is left out, since {entry if isinstance(entry, str) else 'it'} does not exist"
                )
    if not sets:
        raise DataError(f"{name}: none of the folders that it names lies beside it; say where they start with --root")
    unlabelled = {split: problem for split, place in sets if (problem := _without_labels(place))}
    if len(unlabelled) == len(dict(sets)):
        raise DataError(f"{name}: {min(unlabelled.values())}")
    warnings += [f"{name}: {split} gets no objects, since {problem}" for split, problem in unlabelled.items()]
    names = _class_names(name, document.get("names"))
    shift = int(0 in names or not names)
    count, each = 0, 3
    match document.get("kpt_shape"):
        case [str(points), "2" | "3" as numbers] if points.isdecimal() and int(points) < 10_000:
            count, each = int(points), int(numbers)
    return YoloSource(
        name=name,
        path=path,
        layout=f"YOLO, {counted(len(names), 'class')}" + "; every id is raised by 1, since 0 means background" * shift,
        split=None,
        schema=DETECTION,
        class_ids={number + shift: text for number, text in names.items()},
        keypoint_names=tuple(map(str, range(count))),
        warnings=warnings,
        sets=sets,
        shift=shift,
        keypoint_shape=(count, each),
        wants_outlines=options.instance_masks,
    )
