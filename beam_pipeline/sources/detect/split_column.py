"""Which column names each row's split."""

import re

from beam_pipeline import storage
from beam_pipeline.errors import UsageError
from beam_pipeline.model.sample import SPLIT_WORDS, check_split_name
from beam_pipeline.sources.description import SplitColumn
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.names import (
    LABEL_HEADERS,
    SPLIT_LIKE,
    is_training,
    names_several_splits,
    plain_name,
    split_in_any_spelling,
)
from beam_pipeline.sources.values import is_number

_SPLIT_HEADER = re.compile(r"(.*_)?(split|subset|partition)|set|usage|phase|train_?(test|val).*")
_FLAG_HEADER = re.compile(r"(?:is|in|for)?_?(train|val|test)(?:ing|id|idation)?(?:_(?:image|img|set))?")
_YES, _NO = ("1", "true", "yes"), ("0", "false", "no")


def find_split_column(grid: Grid, free: list[int], argument: Argument, has_images: bool) -> SplitColumn | None:
    given = argument.options.split_column
    if given == "none" or (given == "folder" and not grid.has(given)):
        return None
    if given is not None:
        return _as_given(grid, given)
    for index in grid.named(("split",), free) + (free[:200] if has_images else []):
        title, texts = grid.title(index), grid.texts(index)
        values = grid.values(index)
        usual = sum(text.lower() in SPLIT_LIKE for text in texts)
        are_codes = any(map(_is_code, values))
        if values and plain_name(title) == "split" and not are_codes:
            return SplitColumn(title, takes_any_name=True)
        # `train` is a class too, beside `truck`.
        if usual >= len(texts) * (1 if grid.width == 2 else 0.9) and not grid.named(LABEL_HEADERS, [index]):
            return SplitColumn(title)
        is_file_of_splits = not grid.header and grid.width == 2 and names_several_splits(storage.base_name(grid.name))
        if answers := _possible_splits(title, values, "split" if is_file_of_splits else plain_name(title)):
            raise Ambiguous(
                f"{grid.name}: the column {title!r} may name each row's split",
                [*answers, Answer(f"{title} names no split", {"split_column": "none"})],
                [grid.summary(index)],
            )
    return None


def _as_given(grid: Grid, given: str | int) -> SplitColumn:
    """A column, or one with the split of each of its codes: `part:0=train,1=test`."""
    column, _, codes = str(given).rpartition(":")
    if grid.has(given) or not column:
        return SplitColumn(grid.title(grid.find("--split-column", given)), takes_any_name=True)
    pairs = [pair.rpartition("=") for pair in codes.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise UsageError(f"--split-column {given} must be a column, or as in part:0=train,1=test")
    title = grid.title(grid.find("--split-column", column))
    return SplitColumn(title, {code: check_split_name(split) for code, _, split in pairs})


def _possible_splits(title: str, values: list[str], name: str) -> list[Answer]:
    """`name` is what the column is called, by its header or by its file."""

    def coded(splits: list[str]) -> Answer:
        codes = ",".join(map("=".join, zip(values, splits, strict=False)))
        return Answer(f"{title} names the split: {codes.replace(',', ', ')}", {"split_column": f"{title}:{codes}"})

    if not 0 < len(values) < 10 or any("," in value or ":" in value for value in values):
        return []
    if (flag := _FLAG_HEADER.fullmatch(name)) and all(value.lower() in (*_YES, *_NO) for value in values):
        pairs = [("train", "test"), ("train", "val")] if flag[1] == "train" else [(flag[1], "train")]
        return [coded([yes if value.lower() in _YES else no for value in values]) for yes, no in pairs]
    if _SPLIT_HEADER.fullmatch(name) and all(map(_is_code, values)):
        orders = {2: ["train test", "train val", "test train"], 3: ["train val test", "train test val"]}
        return [coded(order.split()) for order in orders.get(len(values), [])] or [_as_names(title)]
    spelled = [split_in_any_spelling(value) if len(value) < 30 else None for value in values]
    has_held_out = any(value.lower() in SPLIT_WORDS and not is_training(value.lower()) for value in values)
    if all(spelled) and len(values) > 1:
        return [coded(list(map(str, spelled))), _as_names(title)]
    if has_held_out or (_SPLIT_HEADER.fullmatch(name) and len(values) > 1):
        return [_as_names(title)]
    return []


def _is_code(value: str) -> bool:
    return is_number(value) or value.lower() in (*_YES, *_NO)


def _as_names(title: str) -> Answer:
    return Answer(f"each value of {title} is a split", {"split_column": title})


def is_split_like(grid: Grid, column: int) -> bool:
    title, values = grid.title(column), grid.values(column)
    has_split_name = any(value.lower() in SPLIT_LIKE for value in values)
    return has_split_name or bool(_possible_splits(title, values, plain_name(title)))
