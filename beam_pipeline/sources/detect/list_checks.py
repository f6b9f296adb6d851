"""What only a list's rows and numbers can show: that a flag has no effect on it, or that none of it can be read."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.sources import description as kinds
from beam_pipeline.sources.detect.last_build import flags_of
from beam_pipeline.sources.detect.notation import DECIMAL_MARKS
from beam_pipeline.sources.detect.question import Argument
from beam_pipeline.sources.read.kinds import open_source


def check_list_flags(found: Sequence[tuple[Argument, kinds.Description]]) -> None:
    is_used: dict[tuple[str, str], bool] = {}  # by the flag, and why it would have no effect
    for argument, description in found:
        options, parts = argument.options, _with_lists(description)
        if options.decimal and _is_new("decimal", argument):
            flag = f"--decimal {options.decimal}", "no column of numbers is written with that mark"
            is_used[flag] = is_used.get(flag) or any(_uses_mark(one, DECIMAL_MARKS[options.decimal]) for one in parts)
        if options.replace_prefix and _is_new("replace_prefix", argument):
            for old, new in options.replace_prefix.items():
                flag = f"--replace-prefix {old}={new}", "no listed path starts in that way"
                is_used[flag] = is_used.get(flag) or any(_uses_prefix(one, old.replace("\\", "/")) for one in parts)
    for words, cause in is_used:
        if not is_used[words, cause]:
            raise UsageError(f"{words} has no effect, since {cause}; correct it, or drop it")


def _is_new(option: str, argument: Argument) -> bool:
    """A flag that the last build had too is not judged, since the rows that it was for may have gone."""
    last_build, value = argument.context.last_build, flags_of(argument.options)[option]
    return not last_build.summaries and all(one.flags.get(option) != value for one in last_build.recorded)


def check_some_row_reads(description: kinds.Description) -> None:
    """A build finds this out as it reads, but `describe` must look."""
    for one in _with_lists(description):
        if isinstance(one, kinds.ListDescription | kinds.BoxesDescription):
            source = open_source(one)
            first = next(source.listed_images(), None)
            if first and all(row.problem for row in source.listed_images()):
                raise DataError(f"{source.name}:{first.line}: {first.problem}. No other row can be read either")


def _with_lists(description: kinds.Description) -> Sequence[kinds.Description]:
    return description.lists if isinstance(description, kinds.FolderDescription) else [description]


def _uses_mark(description: kinds.Description, mark: str) -> bool:
    """Whole numbers count, as do columns that are still blank, because tomorrow's rows may have fractions."""
    if isinstance(description, kinds.BoxesDescription):
        return description.notation.decimal == mark
    if not isinstance(description, kinds.ListDescription):
        return False
    rules = list(filter(None, [description.roles.label, *description.roles.features.values()]))
    numeric = [rule for rule in rules if rule.type in ("int", "int64", "float", "number")]
    has_blanks = any(rule.type in ("blank", "any") for rule in rules)
    return has_blanks or any(rule.notation.decimal == mark for rule in numeric)


def _uses_prefix(description: kinds.Description, old: str) -> bool:
    """A path starts with it if another replacement would move that file."""
    for field in ("images", "mask_column"):
        paths = getattr(description, field, None)
        if isinstance(paths, kinds.ImagePaths):
            moved = replace(description, **{field: replace(paths, prefixes=paths.prefixes | {old: "elsewhere/"})})
            if any(one != other for one, other in zip(_files(description), _files(moved), strict=True)):
                return True
    return False


def _files(description: kinds.Description) -> Iterator[tuple[str, str | None]]:
    return ((row.path, row.annotation and row.annotation.mask) for row in open_source(description).listed_images())
