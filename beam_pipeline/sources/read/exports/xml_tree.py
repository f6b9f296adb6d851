"""XML as a tree whose elements know their lines. It uses expat itself, since ElementTree keeps none."""

import codecs
from collections import defaultdict
from collections.abc import Generator
from xml.parsers import expat

from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.inputs.streams import open_binary
from beam_pipeline.sources.read.text import text_encoding

MAX_XML_BYTES = 16 << 20
_PIECE_BYTES = 1 << 18
_MAX_ELEMENTS = 250_000  # that are held at once


class Element:
    def __init__(self, line: int, name: str = "", attributes: dict[str, str] | None = None) -> None:
        self.line, self.name, self.attributes, self.text = line, name, attributes or {}, ""
        self.children: dict[str, list[Element]] = defaultdict(list)
        self.in_order: list[Element] = []  # the same children

    def child(self, name: str) -> "Element":
        return next(iter(self.children.get(name, ())), Element(self.line))

    def text_of(self, name: str) -> str:
        return self.child(name).text.strip()


class _XmlParser:
    """If it streams, the root's children go to `finished` and are not kept in the tree."""

    def __init__(self, streams: bool) -> None:
        self.document = Element(0)
        self.finished: list[Element] = []
        self._open, self._streams, self._bytes, self._elements = [self.document], streams, 0, 0
        self._decoder: codecs.IncrementalDecoder | None = None
        self._expat = parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = self._add_text, self._refuse_doctype
        parser.buffer_text, parser.buffer_size = True, _PIECE_BYTES

    def feed(self, data: bytes, is_first: bool, is_last: bool) -> None:
        self._bytes += len(data)
        if self._bytes > MAX_XML_BYTES:
            raise Rejected(f"the XML of one image is over the limit of {MAX_XML_BYTES >> 20} MiB")
        if is_first and (encoding := text_encoding(data, None)) != "utf-8":
            self._decoder = codecs.getincrementaldecoder(encoding)()
        try:
            # An editor that saves as UTF-16 leaves the declaration as it was. Given text, expat ignores that.
            if self._decoder:
                self._expat.Parse(self._decoder.decode(data, is_last).lstrip("\ufeff \r\n" * is_first), is_last)
            else:
                self._expat.Parse(data.lstrip() if is_first else data, is_last)
        except (expat.ExpatError, ValueError, LookupError) as error:
            raise Rejected(f"the XML file is malformed ({error}); save it again, as UTF-8") from None

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._elements += 1
        if self._elements > _MAX_ELEMENTS:
            raise Rejected(f"the XML of one image is over the limit of {_MAX_ELEMENTS:,} elements")
        element, parent = Element(self._expat.CurrentLineNumber, name, attributes), self._open[-1]
        if not (self._streams and len(self._open) == 2):
            parent.children[name].append(element)
            parent.in_order.append(element)
        self._open.append(element)

    def _end(self, _: str) -> None:
        element = self._open.pop()
        if self._streams and len(self._open) == 2:
            self.finished.append(element)
            if element.name in ("image", "meta"):  # a flood of anything else meets the limits
                self._bytes = self._elements = 0

    def _add_text(self, text: str) -> None:
        if len(self._open) > 2:
            self._open[-1].text += text

    def _refuse_doctype(self, *_: object) -> None:
        raise Rejected("the XML file has a DOCTYPE, which could define entities; remove that line")


def parse_xml(data: bytes) -> Element:
    parser = _XmlParser(streams=False)
    parser.feed(data, is_first=True, is_last=True)
    return parser.document


def stream_xml(path: str) -> Generator[Element, None, None]:
    """The children of the root, one at a time."""
    parser, is_first, is_last = _XmlParser(streams=True), True, False
    with open_binary(path) as file:
        while not is_last:
            is_last = not (data := file.read(_PIECE_BYTES))
            try:
                parser.feed(data, is_first, is_last)
            except Rejected as reason:
                raise DataError(f"{path}: {reason}") from None
            yield from parser.finished
            parser.finished, is_first = [], False
