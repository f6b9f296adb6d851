"""--where: a few of Python's comparisons, joined by and, or and not. Nothing is ever evaluated by Python itself."""

import ast
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from beam_pipeline.errors import UsageError

Values = Mapping[str, Any]  # None stands for an empty cell
_Term = Callable[[Values], Any]

_MAX_CHARACTERS = 100_000
_ORDERINGS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_SEVERAL = ast.Tuple | ast.List | ast.Set
_EXAMPLE = "as in \"age >= 18 and site in ('a', 'b')\""


class Where:
    """As in SQL, a comparison with an empty cell is neither true nor false, and only a true one keeps a row."""

    def __init__(self, text: str) -> None:
        self.text, self.columns = text, set[str]()
        # The texts that each column is compared with, so that a misspelt class or split can be noticed.
        self.equated: dict[str, set[str]] = defaultdict(set)  # as in `label != 'cat'` and `label in ('cat', 'dog')`
        self.sought: dict[str, set[str]] = defaultdict(set)  # as in `'cat' in label`
        if len(text) > _MAX_CHARACTERS:
            raise UsageError(f"--where is over the limit of {_MAX_CHARACTERS:,} characters; see --corrections")
        try:
            self._condition = self._test(ast.parse(text.strip(), mode="eval").body)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise UsageError(f"--where {text} cannot be read; write it with ==, {_EXAMPLE}") from None

    def __reduce__(self) -> tuple[object, ...]:
        return Where, (self.text,)

    def holds(self, values: Values) -> bool:
        return self._condition(values) is True

    def _test(self, node: ast.expr) -> _Term:
        match node:
            case ast.BoolOp(op=op, values=parts):
                tests = list(map(self._test, parts))
                return lambda values: _joined([test(values) for test in tests], decides=isinstance(op, ast.Or))
            case ast.UnaryOp(op=ast.Not(), operand=inner):
                test = self._test(inner)
                return lambda values: _negated(test(values))
            case ast.Compare(left=left, ops=ops, comparators=others):
                tests = list(map(self._comparison, [left, *others], ops, others))
                return lambda values: _joined([test(values) for test in tests], decides=False)
        raise UsageError(f"--where: {ast.unparse(node)} is no comparison; write one, {_EXAMPLE}")

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> _Term:
        first, text = self._value(left), ast.unparse(ast.Compare(left, [op], [right]))
        is_with_none = isinstance(right, ast.Constant) and right.value is None
        if is_with_none and isinstance(op, ast.Is | ast.IsNot | ast.Eq | ast.NotEq):
            return lambda values: (first(values) is None) == isinstance(op, ast.Is | ast.Eq)
        second = self._value(right)
        self._note_texts(left, op, right)
        if isinstance(op, ast.In):
            return lambda values: _is_in(first(values), second(values), text)
        if isinstance(op, ast.NotIn):
            return lambda values: _negated(_is_in(first(values), second(values), text))
        if not (compare := _ORDERINGS.get(type(op))):
            raise UsageError(f"--where: in {text}, `is` goes only with None; use ==")
        return lambda values: _compared(compare, first(values), second(values), text)

    def _note_texts(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> None:
        is_membership = isinstance(op, ast.In | ast.NotIn)
        if not is_membership and not isinstance(op, ast.Eq | ast.NotEq):
            return
        if column := _column(left):
            self.equated[column].update(_texts(right))
        elif column := _column(right):
            (self.sought if is_membership else self.equated)[column].update(_texts(left))

    def _value(self, node: ast.expr) -> _Term:
        if (name := _column(node)) is not None:
            self.columns.add(name)
            return lambda values: values.get(name)
        constant = tuple(map(_constant, node.elts)) if isinstance(node, _SEVERAL) else _constant(node)
        return lambda _: constant


def _column(node: ast.expr) -> str | None:
    match node:
        case ast.Name(id=name) | ast.Call(func=ast.Name(id="column"), args=[ast.Constant(value=str(name))]):
            return name
    return None


def _texts(node: ast.expr) -> list[str]:
    members = node.elts if isinstance(node, _SEVERAL) else [node]
    return [one.value for one in members if isinstance(one, ast.Constant) and isinstance(one.value, str)]


def _constant(node: ast.expr) -> str | float:
    match node:
        case ast.Constant(value=str() | int() | float() as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
    raise UsageError(
        f"--where: {ast.unparse(node)} is no column, number or quoted text. A column with an unusual name is written "
        "as column('my name')"
    )


def _joined(results: list[bool | None], decides: bool) -> bool | None:
    if decides in results:
        return decides
    return None if None in results else not decides


def _negated(result: bool | None) -> bool | None:
    return None if result is None else not result


def _compared(compare: Callable[[Any, Any], Any], first: Any, second: Any, text: str) -> bool | None:
    if first is None or second is None:
        return None
    if isinstance(first, tuple) or isinstance(second, tuple):
        raise UsageError(f"--where: {text} compares several values at once; ask whether one is among them, with `in`")
    if isinstance(first, str) != isinstance(second, str):
        raise UsageError(
            f"--where: {text} compares text with a number ({first!r} and {second!r}); add or drop the quotation marks, "
            "or give the column a type with --feature"
        )
    return bool(compare(_as_written(first), _as_written(second)))


def _as_written(value: Any) -> Any:
    """A float32 holds 0.2 as 0.20000000298, and is compared as the 0.2 that it stands for."""
    if isinstance(value, float) and not value.is_integer() and float(np.float32(value)) == value:
        return float(str(np.float32(value)))
    return value


def _is_in(member: Any, whole: Any, text: str) -> bool | None:
    """Among several values, or a part of a text."""
    if member is None or whole is None:
        return None
    if isinstance(whole, str) and isinstance(member, str):
        return member in whole
    return True in [
        _compared(operator.eq, member, one, text) for one in (whole if isinstance(whole, tuple) else [whole])
    ]
