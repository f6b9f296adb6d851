"""The file of --classes: a name on each line, or the Object Detection API's label map."""

import re
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.model.annotation import MAX_CLASS_ID
from beam_pipeline.model.sample import normal_text
from beam_pipeline.sources.escaping import NAMES_MARK, decoded, is_header_or_comment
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
_ALSO_A_CLASS = ("label", "name", "category")


class ClassFile(NamedTuple):
    names: list[str]  # in the order of their ids, with a blank for each gap
    aliases: dict[str, str]  # other names for them


def read_class_file(path: str, encoding: str | None) -> ClassFile:
    with unchanged([look_at(path)]):
        lines, name = read_lines(path, encoding), storage.shortened(path)
    if any(re.match(r"item\s*:?\s*(\{|$)", line.text) for line in lines) and any("{" in line.text for line in lines):
        return _label_map(name, lines)
    if lines and lines[0].text == NAMES_MARK:
        return ClassFile([decoded(line.text) for line in lines[1:]], {})
    if all(line.text.startswith("#") for line in lines):  # colours
        return ClassFile([line.text for line in lines], {})
    lines = [line for line in lines if not is_header_or_comment(line.text, is_first=False)]
    if lines and lines[0].text.lower() in _ALSO_A_CLASS:
        raise DataError(
            f"{name}:{lines[0].number}: {lines[0].text!r} may be a header or a class. Delete the line if it is a "
            f"header, and else put the line {NAMES_MARK!r} above it"
        )
    names = [line.text for line in lines if line is not lines[0] or not is_header_or_comment(line.text, is_first=True)]
    return ClassFile(list(map(normal_text, _without_numbers(names))), {})


def _without_numbers(names: list[str]) -> list[str]:
    """Lines such as `0,cat` and `1,dog`, in any order."""
    found = {int(match[1]): match[2] for match in map(_NUMBERED.fullmatch, names) if match}
    if len(names) > 1 and sorted(found) in (list(range(len(names))), list(range(1, len(names) + 1))):
        return [found[number] for number in sorted(found)]
    return names


def _label_map(path: str, lines: list[Line]) -> ClassFile:
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_LABEL_MAP, descriptor_pb2.FileDescriptorProto()))
    label_map: Any = message_factory.GetMessageClass(pool.FindMessageTypeByName("Map"))()
    by_number = dict(lines)
    text = [by_number.get(number, "") for number in range(1, lines[-1].number + 1)]  # so that errors name the line
    try:
        text_format.Parse("\n".join(text), label_map, allow_unknown_field=True)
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
    return ClassFile(
        in_order, {alias: name for alias, name in aliases.items() if alias and alias not in names.values()}
    )


def names_by_line(path: str) -> list[str]:
    """A class list as Darknet reads it: each line is a name, and the first has the number 0."""
    lines = read_lines(path, None)
    if gap := next((place for place, line in enumerate(lines, 1) if line.number != place), None):
        raise DataError(f"{storage.shortened(path)}:{gap}: a blank line may or may not count as a class; remove it")
    return [normal_text(line.text) for line in lines]
