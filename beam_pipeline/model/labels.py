"""A label, as a sample has it and as an index keeps it."""

from collections.abc import Sequence

from beam_pipeline.model.features import BYTES, FLOAT, INT64, Value

# A number, a class name (str), free text (bytes), several of one of those, or none.
Label = Value | tuple[Value, ...] | None
JsonLabel = int | float | str | list[int | float | str] | None

STORED_KINDS = {"int": INT64, "name": INT64, "float": FLOAT, "text": BYTES}
LABEL_WORDS = {"int": "integers", "name": "class names", "float": "floats", "text": "texts"}
CLASS_KINDS = ("int", "name")


def members_of(label: Label | JsonLabel) -> Sequence[Value]:
    if label is None:
        return ()
    if isinstance(label, tuple | list):
        return label
    return (label,)


def kind_of(label: Label) -> str | None:
    """int, float, name or text; None for no label and for an empty list."""
    types = set(map(type, members_of(label)))
    for kind, python_type in (("name", str), ("text", bytes), ("float", float), ("int", int)):
        if any(issubclass(found, python_type) for found in types):
            return kind
    return None


def json_label(label: Label) -> JsonLabel:
    if isinstance(label, tuple):
        return list(map(_json_member, label))
    return _json_member(label) if isinstance(label, bytes) else label


def _json_member(member: Value) -> int | float | str:
    if isinstance(member, bytes):
        return member.decode(errors="replace")
    return member
