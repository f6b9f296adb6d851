"""Pascal VOC: an XML file for each image, in Annotations/ or beside it, and perhaps class masks."""

import itertools
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from xml.parsers import expat

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.model.annotation import SEGMENTATION, Annotation, Corners, Instance
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.sample import PassedOver, Sample, has_image_extension, normal_text
from beam_pipeline.sources.description import VocDescription
from beam_pipeline.sources.names import stem_of
from beam_pipeline.sources.read.files import file_names, ignore_rule
from beam_pipeline.sources.read.source import WHOLE, Part, Reader
from beam_pipeline.sources.read.text import read_names, text_encoding
from beam_pipeline.sources.values import is_number

_MAX_XML_BYTES = 16 << 20
_AT_ONCE = 256


class _Element:
    def __init__(self, line: int) -> None:
        self.line, self.text = line, ""
        self.children: dict[str, list[_Element]] = defaultdict(list)

    def child(self, name: str) -> "_Element":
        return next(iter(self.children.get(name, ())), _Element(self.line))

    def text_of(self, name: str) -> str:
        return self.child(name).text.strip()


def _parse(data: bytes) -> _Element:
    """With expat itself, since ElementTree keeps no lines."""
    parser, open_ones = expat.ParserCreate(), [_Element(0)]

    def start(name: str, _: object) -> None:
        element = _Element(parser.CurrentLineNumber)
        open_ones[-1].children[name].append(element)
        open_ones.append(element)

    def add_text(text: str) -> None:
        open_ones[-1].text += text

    def refuse(*_: object) -> None:
        raise Rejected("the XML file has a DOCTYPE, which could define entities; remove that line")

    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: open_ones.pop()
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler, parser.buffer_text = add_text, refuse, True
    if len(data) > _MAX_XML_BYTES:
        raise Rejected(f"the XML file is over the limit of {_MAX_XML_BYTES >> 20} MiB")
    try:
        encoding = text_encoding(data, None)
        # An editor that saves as UTF-16 leaves the declaration as it was. Given text, expat ignores that.
        parser.Parse(data.lstrip() if encoding == "utf-8" else data.decode(encoding).strip("\ufeff \r\n"), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise Rejected(f"the XML file is malformed ({error}); save it again, as UTF-8") from None
    if "annotation" not in open_ones[0].children:
        raise Rejected("the XML file has no <annotation>")
    return open_ones[0].child("annotation")


def _read(path: str) -> _Element | Rejected:
    try:
        return _parse(storage.at(path).read(path, 0, _MAX_XML_BYTES + 1))
    except Rejected as reason:
        return reason


def stated_image(path: str) -> str:
    """The name of the image that an XML file says it is about."""
    root = _read(path)
    return "" if isinstance(root, Rejected) else _file_name(root)


def _file_name(root: _Element) -> str:
    return posixpath.basename(root.text_of("filename").replace("\\", "/"))


def _instance(element: _Element) -> Instance:
    corners = [element.child("bndbox").text_of(name) for name in Corners._fields]
    if not all(map(is_number, corners)) or not element.text_of("name"):
        return Instance(element.line, problem="it lacks a name, or one of the four corners")
    flags = [(flag, element.text_of(flag).lower()) for flag in ("difficult", "truncated")]
    return Instance(
        element.line,
        Corners(*map(float, corners)),
        normal_text(element.text_of("name")),
        flags=tuple((flag, int(text in ("1", "true"))) for flag, text in flags if text),
    )


def _stated_size(root: _Element) -> Size | None:
    sides = [root.child("size").text_of(name) for name in Size._fields]
    if all(is_number(side) and 1 <= float(side) < 2**31 for side in sides):
        return Size(*(int(float(side)) for side in sides))
    return None


class VocSource(Reader[VocDescription]):
    def __init__(self, description: VocDescription) -> None:
        super().__init__(description)
        self.schema = description.task
        self._ending = ".png" if self.schema == SEGMENTATION else ".xml"

    def files_read(self, part: Part | None = None) -> list[str]:
        return [self.path, *(storage.join(self.path, name) for name in self.description.sets.values())]

    def in_words(self) -> str:
        images, annotations = self.description.images or ".", self.description.annotations or "."
        where = "XML files beside the images" if images == annotations else f"{images} with {annotations}"
        return f"Pascal VOC; {where}" + "; splits from its lists" * bool(self.description.sets)

    def _files(self, folder: str) -> Iterator[str]:
        return file_names(storage.join(self.path, folder).rstrip("/"), ignore_rule(self.description.ignore, self.path))

    def _sample(self, image: str) -> Sample:
        return self.new_sample(0, normal_text(image), posixpath.join(self.path, self.description.images, image))

    def listed_images(self) -> Iterator[Sample]:
        return map(self._sample, filter(has_image_extension, self._files(self.description.images)))

    def read(self, part: Part = WHOLE) -> Iterator[Sample | PassedOver]:
        lines = itertools.count(1)
        return (item._replace(line=next(lines)) if isinstance(item, Sample) else item for item in self._items())

    def _is_annotation(self, name: str) -> bool:
        if self.schema == SEGMENTATION or name != stem_of(name):
            return name.lower().endswith(self._ending)
        path = storage.join(storage.join(self.path, self.description.annotations), name)
        return b"<annotation" in storage.at(path).read(path, 0, 1024)  # ImageNet's files have no ending

    def _items(self) -> Iterator[Sample | PassedOver]:
        annotations, has_sets = storage.join(self.path, self.description.annotations), bool(self.description.sets)
        all_images = list(filter(has_image_extension, self._files(self.description.images)))
        files = list(filter(self._is_annotation, self._files(self.description.annotations)))
        splits = self._splits_by_stem(set(map(stem_of, files)))
        wanted = [name for name in files if not has_sets or stem_of(name) in splits]
        by_stem, unused = {stem_of(name): name for name in all_images}, dict.fromkeys(all_images)
        for start in range(0, len(wanted), _AT_ONCE):
            names = wanted[start : start + _AT_ONCE]
            found = storage.in_parallel(self.path, lambda name: self._annotated(annotations, name, by_stem), names)
            for name, (image, annotation) in zip(names, found, strict=True):
                unused.pop(image, None)
                sample = self._sample(image)
                if isinstance(annotation, Rejected):
                    yield sample._replace(path=storage.join(annotations, name), problem=str(annotation))
                else:
                    yield from self._in_splits(sample._replace(annotation=annotation), splits.get(stem_of(name)))
        if has_sets:  # they say which images belong to the dataset
            left = [by_stem.get(stem, stem) for stem in sorted(splits.keys() - set(map(stem_of, files)))]
            yield PassedOver(len(unused.keys() - left) + len(files) - len(wanted))
        else:
            left = list(unused)
        for image in left:
            sample = self._sample(image)
            yield from self._unannotated(sample, splits.get(stem_of(image)))

    def _annotated(self, folder: str, name: str, images: dict[str, str]) -> tuple[str, Annotation | Rejected]:
        """An XML file belongs to the image of its own name, or else to the one that it names."""
        path, image = storage.join(folder, name), images.get(stem_of(name))
        missing = stem_of(name) + ".jpg"
        if self.schema == SEGMENTATION:
            return image or missing, Annotation(mask=path)
        if isinstance(root := _read(path), Rejected):
            return image or missing, root
        stated = posixpath.join(posixpath.dirname(name), _file_name(root))
        objects = tuple(map(_instance, root.children["object"]))
        return image or images.get(stem_of(stated), missing), Annotation(path, objects, stated_size=_stated_size(root))

    def _unannotated(self, sample: Sample, splits: list[str] | None) -> Iterator[Sample | PassedOver]:
        if self.description.unannotated == "skip":
            yield PassedOver(1)
        elif self.description.unannotated == "keep" and self.schema != SEGMENTATION:
            yield from self._in_splits(sample._replace(annotation=Annotation(self.name)), splits)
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
