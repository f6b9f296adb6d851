"""The file of --classes: a name on each line, JSON, or the Object Detection API's label map."""

import json
import re
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.model.annotation import MAX_CLASS_ID
from beam_pipeline.model.sample import normal_text
from beam_pipeline.sources.escaping import (
    IGNORE_LINE,
    JSON_START,
    NAMES_MARK,
    decoded,
    is_header_or_comment,
    looks_like_table,
    may_be_header,
)
from beam_pipeline.sources.read.text import Line, read_lines
from beam_pipeline.storage.changes import look_at, unchanged

_LABEL_MAP = """
    name: "label_map.proto"
    message_type { name: "Item"
        field { name: "name" number: 1 type: TYPE_STRING }
        field { name: "id" number: 2 type: TYPE_INT32 }
        field { name: "display_name" number: 3 type: TYPE_STRING } }
    message_type { name: "Map" field { name: "item" number: 1 label: LABEL_REPEATED type_name: "Item" } }
"""
_NUMBERED = re.compile(r'([0-9]+)\s*[,;:\t]\s*"?(.+?)"?')
_SPACED = re.compile(r"([0-9]+) +(.+)")
_FORMS = "write a name on each line, or lines such as `0,cat` that count from 0 or 1 without gaps"


class ClassFile(NamedTuple):
    names: list[str]  # in the order of their ids, with a blank for each gap
    aliases: dict[str, str]  # other names for them
    first_number: int | None = 0  # of the first name; None if nothing shows that it is no header
    states_zero: bool = False  # the file itself gives a name the number 0


def read_class_file(path: str, encoding: str | None) -> ClassFile:
    with unchanged([look_at(path)]):
        lines, name = read_lines(path, encoding), storage.shortened(path)
    if any(re.match(r"item\s*:?\s*(\{|$)", line.text) for line in lines) and any("{" in line.text for line in lines):
        return _label_map(name, lines)
    if lines and lines[0].text == NAMES_MARK:
        return ClassFile([decoded(line.text) for line in lines[1:]], {})
    if JSON_START.match("".join(line.text for line in lines[:2])):
        return _from_json(name, lines)
    if all(line.text.startswith("#") for line in lines):  # colours
        return ClassFile([line.text for line in lines], {})
    lines = [line for line in lines if not is_header_or_comment(line.text, is_first=False) and line.text != IGNORE_LINE]
    return _from_lines(name, lines) if lines else ClassFile([], {})


def _from_lines(path: str, lines: list[Line]) -> ClassFile:
    first, *rest = texts = [line.text for line in lines]
    where, if_names = f"{path}:{lines[0].number}", f"put the line {NAMES_MARK!r} at the top"
    if may_be_header(texts):
        raise DataError(
            f"{where}: {first!r} may be a header or a class. Delete the line if it is a header, and else {if_names}"
        )
    is_header = is_header_or_comment(first, is_first=True)
    columns = len(re.split(r"[,;\t]", first))
    if len(texts) > 1 and (numbered := _numbered_lines(texts)):
        return numbered
    if (is_header or len(rest) > 1) and columns <= 2 and (numbered := _numbered_lines(rest)):
        return numbered
    if yaml := next((line for line in lines if re.match(r"(names|nc)\s*:", line.text)), None):
        raise DataError(f"{path}:{yaml.number}: this is a YOLO set's YAML, which is a source; for --classes, {_FORMS}")
    if (is_header and columns > 1) or looks_like_table(texts):
        raise DataError(f"{where}: this table is no class list; {_FORMS}. If each line is a name, {if_names}")
    if is_header:
        return ClassFile(list(map(normal_text, rest)), {})
    return ClassFile(list(map(normal_text, texts)), {}, first_number=None)


def _numbered_lines(texts: list[str]) -> ClassFile | None:
    """Lines such as `0,cat` or `0 cat`, in any order."""
    pairs = [(int(match[1]), match[2]) for match in map(_NUMBERED.fullmatch, texts) if match]
    if not pairs:
        spaced = [(int(match[1]), match[2]) for match in map(_SPACED.fullmatch, texts) if match]
        if len({name.removesuffix("s") for _, name in spaced}) == len(texts):  # unlike `1 star` and `2 stars`
            pairs = spaced
    return _in_order(pairs) if len(pairs) == len(texts) else None


def _in_order(pairs: list[tuple[int, str]]) -> ClassFile | None:
    """None unless the numbers count from 0 or 1, without gaps."""
    numbers = sorted(number for number, _ in pairs)
    if not numbers or numbers[0] not in (0, 1) or numbers != list(range(numbers[0], numbers[0] + len(pairs))):
        return None
    return ClassFile([normal_text(name) for _, name in sorted(pairs)], {}, numbers[0], states_zero=numbers[0] == 0)


def _from_json(path: str, lines: list[Line]) -> ClassFile:
    """A list of names, a map from ids to names, or one from names to ids."""
    try:
        document = json.loads(_text_of(lines))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}; mend it, or {_FORMS}") from None
    entries = list(document.items() if isinstance(document, dict) else enumerate(document))
    pairs = [(name, key) if type(name) is int else (key, name) for key, name in entries]
    is_map = all(str(number).isdecimal() and isinstance(name, str) for number, name in pairs)
    if is_map and (found := _in_order([(int(number), str(name)) for number, name in pairs])):
        return found if isinstance(document, dict) else found._replace(states_zero=False)
    raise DataError(f"{path}: this JSON is neither a list of names nor a map between names and ids; {_FORMS}")


def _text_of(lines: list[Line]) -> str:
    """With the blank lines, so that a parser's errors name the right line."""
    by_number = dict(lines)
    return "\n".join(by_number.get(number, "") for number in range(1, lines[-1].number + 1))


def _label_map(path: str, lines: list[Line]) -> ClassFile:
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_LABEL_MAP, descriptor_pb2.FileDescriptorProto()))
    label_map: Any = message_factory.GetMessageClass(pool.FindMessageTypeByName("Map"))()
    try:
        text_format.Parse(_text_of(lines), label_map, allow_unknown_field=True)
    except (text_format.ParseError, RecursionError) as error:
        raise DataError(f"{path}:{str(error)[:200]}; mend the label map") from None
    names: dict[int, str] = {}
    aliases = {}
    for place, item in enumerate(label_map.item, 1):
        name = normal_text(item.display_name or item.name)
        if not name or not item.HasField("id") or not 0 <= item.id <= MAX_CLASS_ID:
            raise DataError(f"{path}: item {place} needs a name, and an id of at most {MAX_CLASS_ID:,}")
        if names.setdefault(item.id, name) != name:
            raise DataError(f"{path}: the id {item.id} is both {names[item.id]!r} and {name!r}; keep one")
        aliases[normal_text(item.name)] = name
    in_order = [names.get(number, "") for number in range(1, max(names, default=0) + 1)]
    aliases = {alias: name for alias, name in aliases.items() if alias and alias not in names.values()}
    return ClassFile(in_order, aliases, first_number=1)


def names_by_line(path: str) -> list[str]:
    """A class list as Darknet reads it: each line is a name, and the first has the number 0."""
    lines = read_lines(path, None)
    if gap := next((place for place, line in enumerate(lines, 1) if line.number != place), None):
        raise DataError(f"{storage.shortened(path)}:{gap}: a blank line may or may not count as a class; remove it")
    return [normal_text(line.text) for line in lines]
