"""The names that sources give their classes. An integer label must mean one class in all of them."""

from collections.abc import Sequence

from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.annotation import SEGMENTATION
from beam_pipeline.sources.escaping import NAMES_MARK
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read.source import Source

Names = tuple[str, ...]


def known_classes(sources: list[Source], has_classes: bool) -> Names:
    """`has_classes` says that --classes names them anew."""
    if all(source.label_type != "int" for source in sources):
        return tuple(dict.fromkeys(name for source in sources for name in source.classes))
    longest: Names = ()
    lists = (pair for source in sources for pair in (source.class_lists or {source.name: source.classes}).items())
    for source, names in lists:
        for number, (name, earlier) in enumerate(zip(names, longest, strict=False)):
            if name != earlier and not has_classes:
                raise DataError(
                    f"the label {number} is {name!r} in {source}, but {earlier!r} in an earlier source; match them by "
                    "their names with --label-type name, or give --classes if only the spelling differs"
                )
        longest = max(longest, names, key=len)
    return longest


def check_given_classes(sources: list[Source], classes: Sequence[str], label_offset: int) -> None:
    """--classes may spell a source's names anew, but it moves no number, so it must move no name."""
    numbers = {name: number for number, name in enumerate(classes, -min(label_offset, 0)) if name}
    for source in (source for source in sources if source.label_type != "name"):
        for file, names in (source.class_lists or {source.name: source.classes}).items():
            for number, name in enumerate(names):
                if numbers.get(name, number) != number and name != str(number):  # which stands for no name
                    cure = "build from the original annotations" if source.schema else "use --label-type name"
                    raise DataError(
                        f"the class {name!r} has the number {number} in {file}, but {numbers[name]} in --classes; "
                        f"keep the source's order, or {cure} to match the classes by name"
                    )


def has_bare_numbers(source: Source) -> bool:
    """Its labels or masks are numbers, and it has no names for them."""
    is_numbered = source.label_type == "int" or source.schema == SEGMENTATION
    return is_numbered and not (source.classes or source.class_ids or any(source.class_lists.values()))


def check_first_class(sources: list[Source], options: ReadOptions, label_offset: int) -> None:
    """The first of --classes names the number 0, unless an offset says that labels or stored ids start at 1."""
    source = next(filter(has_bare_numbers, sources), None)
    if source and options.first_class_number == 1 and abs(label_offset) != 1:
        cure = "list the names from the value 0, which is often the background"
        if not source.schema:
            cure = "add --label-offset -1 if the labels start at 1 too, and else list the names from 0"
        raise DataError(f"--classes counts from 1, but its first name would go to the 0 of {source.name}; {cure}")
    for source in sources if options.first_class_number is None else ():
        if (column := _label_column(source)) and column.lower() == options.given_classes[0].lower():
            raise DataError(
                f"--classes begins with {column!r}, as the label column of {source.name} is called. Delete the line if "
                f"it is a header, and else put the line {NAMES_MARK!r} at the top"
            )


def _label_column(source: Source) -> str:
    tables = getattr(source.description, "lists", None) or [source.description]
    label = getattr(getattr(tables[0], "roles", None), "label", None)
    is_one = label and len(label.columns) == 1 and not label.flags
    return label.columns[0] if label and is_one and not label.columns[0].isdecimal() else ""


def name_of(number: int, names: Names) -> str:
    if not 0 <= number < len(names):
        raise Rejected(f"the label {number} is none of its source's {len(names):,} classes; use --label-type int")
    return names[number]
