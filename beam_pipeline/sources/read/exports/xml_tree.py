"""XML as a tree whose elements know their lines."""

from collections import defaultdict
from xml.parsers import expat

from beam_pipeline.errors import Rejected
from beam_pipeline.sources.read.text import text_encoding

MAX_XML_BYTES = 16 << 20


class Element:
    def __init__(self, line: int) -> None:
        self.line, self.text = line, ""
        self.children: dict[str, list[Element]] = defaultdict(list)

    def child(self, name: str) -> "Element":
        return next(iter(self.children.get(name, ())), Element(self.line))

    def text_of(self, name: str) -> str:
        return self.child(name).text.strip()


def parse_xml(data: bytes) -> Element:
    """With expat itself, since ElementTree keeps no lines."""
    parser, open_ones = expat.ParserCreate(), [Element(0)]

    def start(name: str, _: object) -> None:
        element = Element(parser.CurrentLineNumber)
        open_ones[-1].children[name].append(element)
        open_ones.append(element)

    def add_text(text: str) -> None:
        open_ones[-1].text += text

    def refuse(*_: object) -> None:
        raise Rejected("the XML file has a DOCTYPE, which could define entities; remove that line")

    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: open_ones.pop()
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler, parser.buffer_text = add_text, refuse, True
    if len(data) > MAX_XML_BYTES:
        raise Rejected(f"the XML file is over the limit of {MAX_XML_BYTES >> 20} MiB")
    try:
        encoding = text_encoding(data, None)
        # An editor that saves as UTF-16 leaves the declaration as it was. Given text, expat ignores that.
        parser.Parse(data.lstrip() if encoding == "utf-8" else data.decode(encoding).strip("\ufeff \r\n"), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise Rejected(f"the XML file is malformed ({error}); save it again, as UTF-8") from None
    return open_ones[0]
