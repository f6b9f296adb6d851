"""The names that sources give their classes. An integer label must mean one class in all of them."""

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


def name_of(number: int, names: Names) -> str:
    if not 0 <= number < len(names):
        raise Rejected(f"the label {number} is none of its source's {len(names):,} classes; use --label-type int")
    return names[number]
