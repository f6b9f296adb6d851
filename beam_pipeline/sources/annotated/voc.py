"""Pascal VOC: an XML file for each image, in Annotations/ or beside it, and perhaps class masks."""

import itertools
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from xml.parsers import expat

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.model.annotation import DETECTION, SEGMENTATION, Annotation, Corners, Instance
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.sample import DEFAULT_SPLIT, PassedOver, Sample, has_image_extension, normal_text
from beam_pipeline.sources.folders import split_of_folder
from beam_pipeline.sources.names import SPLIT_LIKE, is_clutter
from beam_pipeline.sources.source import WHOLE, Part, Source
from beam_pipeline.sources.text import read_names
from beam_pipeline.sources.values import is_number

_MAX_XML_BYTES = 16 << 20
_AT_ONCE = 256
_MASKS = "SegmentationClass"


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
        parser.Parse(data, True)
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


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _split_by_folder(name: str) -> str:
    folder, has_folder, _ = name.partition("/")
    return (has_folder and split_of_folder(folder)) or DEFAULT_SPLIT


@dataclass(kw_only=True)
class VocSource(Source):
    images: str  # a folder, as is the next
    descriptions: str  # of XML files, or of masks
    sets: dict[str, str]  # the list of each split's images

    def read(self, part: Part = WHOLE) -> Iterator[Sample | PassedOver]:
        images = {_stem(name): name for name in _names(self.images) if has_image_extension(name)}
        ending = ".png" if self.schema == SEGMENTATION else ".xml"
        files = [name for name in _names(self.descriptions) if name.lower().endswith(ending)]
        splits = self._splits_by_stem(set(map(_stem, files)))
        wanted = [name for name in files if not self.sets or _stem(name) in splits]
        lines, used = itertools.count(1), set()
        for start in range(0, len(wanted), _AT_ONCE):
            names = wanted[start : start + _AT_ONCE]
            for name, sample in zip(names, self._samples(names, images), strict=True):
                used.add(_stem(sample.key))
                for split in splits.get(_stem(name)) or [_split_by_folder(name)]:
                    yield sample._replace(split=self.split or split, line=next(lines))
        for stem in sorted(splits.keys() - set(map(_stem, files))):
            problem = f"ImageSets lists it, but {posixpath.basename(self.descriptions)} has no {stem}{ending}"
            yield Sample(stem, stem, source=self.name, line=next(lines), problem=problem, source_number=self.number)
        yield PassedOver(len(images.keys() - used) + len(files) - len(wanted))

    def _splits_by_stem(self, described: set[str]) -> dict[str, list[str]]:
        listed = {
            split: [line if line in described else line.split()[0] for line in read_names(path, None)]  # before a flag
            for split, path in self.sets.items()
        }
        if both := listed.pop("trainval", None):  # it repeats train and val
            known = {stem for split, stems in listed.items() if split != "test" for stem in stems}
            listed.setdefault("train", [stem for stem in both if stem not in known])
        splits = defaultdict(list)
        for split, stems in listed.items():
            for stem in dict.fromkeys(_stem(stem) if has_image_extension(stem) else stem for stem in stems):
                splits[stem].append(split)
        return splits

    def _samples(self, names: list[str], images: dict[str, str]) -> Iterator[Sample]:
        paths = [storage.join(self.descriptions, name) for name in names]
        if self.schema == SEGMENTATION:
            for name, path in zip(names, paths, strict=True):
                yield self._sample(images.get(_stem(name), _stem(name) + ".jpg"), Annotation(mask=path))
            return
        for name, path, root in zip(names, paths, storage.in_parallel(self.path, _read, paths), strict=True):
            if isinstance(root, Rejected):
                yield self._sample(name, None)._replace(path=path, problem=str(root))
                continue
            stated = posixpath.join(posixpath.dirname(name), posixpath.basename(root.text_of("filename")))
            image = images.get(_stem(name)) or images.get(_stem(stated)) or _stem(name) + ".jpg"
            objects = tuple(map(_instance, root.children["object"]))
            yield self._sample(image, Annotation(path, objects, stated_size=_stated_size(root)))

    def _sample(self, image: str, annotation: Annotation | None) -> Sample:
        path = storage.join(self.images, image)
        return Sample(normal_text(image), path, source=self.name, source_number=self.number, annotation=annotation)


def _names(folder: str) -> Iterator[str]:
    return (name for name, _ in storage.at(folder).walk(folder) if not is_clutter(name))


def has_xml_beside(folder: str) -> bool:
    """Whether a folder's first images have VOC's XML files beside them."""
    names = list(itertools.islice(_names(folder), 200))
    stems = {_stem(name) for name in names if has_image_extension(name)}
    first = next((name for name in names if name.lower().endswith(".xml") and _stem(name) in stems), None)
    with suppress(Rejected):
        return first is not None and b"<annotation" in storage.at(folder).read(storage.join(folder, first), 0, 1000)
    return False


def open_devkit(name: str, path: str, schema: str | None) -> VocSource | None:
    """The usual layout, with its folders in any letter case."""
    inside = {child[:-1].lower(): child[:-1] for child in storage.at(path).some_children(path, 200) if child[-1] == "/"}
    images = inside.get("jpegimages") or inside.get("images")
    if schema != SEGMENTATION and "annotations" not in inside and "jpegimages" in inside:
        schema = SEGMENTATION
    described = inside.get(_MASKS.lower() if schema == SEGMENTATION else "annotations")
    if not images or not described:
        return None
    descriptions = storage.join(path, described)
    if schema != SEGMENTATION and not any(
        one.lower().endswith(".xml") for one in itertools.islice(_names(descriptions), 20)
    ):
        return None
    lists = storage.join(
        path, inside.get("imagesets", "ImageSets"), "Segmentation" if schema == SEGMENTATION else "Main"
    )
    sets: dict[str, str] = {}
    for word in SPLIT_LIKE:
        if storage.exists(file := f"{lists}/{word}.txt"):
            sets.setdefault(word.removesuffix("ing"), file)  # training is train, and testing is test
    return VocSource(
        name=name,
        path=path,
        layout=f"Pascal VOC; {images} with {described}" + "; splits from ImageSets" * bool(sets),
        split=None if sets else DEFAULT_SPLIT,
        schema=SEGMENTATION if schema == SEGMENTATION else DETECTION,
        images=storage.join(path, images),
        descriptions=descriptions,
        sets=sets,
    )


def years_in_devkit(path: str) -> list[str]:
    """The relative names of the folders such as `VOC2012` in a `VOCdevkit`, which is `path` or all that it holds."""

    def folders_in(top: str) -> list[str]:
        names = storage.at(path).some_children(storage.join(path, top), 20)
        return [top + name for name in names if name.endswith("/") and not is_clutter(name[:-1])]

    folders = folders_in("")
    if [name.lower() for name in folders] == ["vocdevkit/"]:
        folders = folders_in(folders[0])
    elif storage.base_name(path).lower() != "vocdevkit":
        return []
    return [name[:-1] for name in folders if open_devkit(name, storage.join(path, name[:-1]), None)]


def open_beside(name: str, path: str, has_split_folders: bool) -> VocSource:
    layout, split = "Pascal VOC; XML files beside the images", None if has_split_folders else DEFAULT_SPLIT
    return VocSource(
        name=name, path=path, layout=layout, split=split, schema=DETECTION, images=path, descriptions=path, sets={}
    )
