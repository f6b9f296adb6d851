"""The names that sources give their classes. An integer label must mean one class in all of them."""

from collections.abc import Sequence

from beam_pipeline.errors import DataError, Rejected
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


def name_of(number: int, names: Names) -> str:
    if not 0 <= number < len(names):
        raise Rejected(f"the label {number} is none of its source's {len(names):,} classes; use --label-type int")
    return names[number]
