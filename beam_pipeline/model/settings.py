"""Declare a setting once. Its check, its flag, its place in the manifest and its fingerprint follow from that."""

import dataclasses
import re
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from typing import Any, TypeVar, cast

from beam_pipeline.errors import UsageError, check_choice
from beam_pipeline.wording import setting_text

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rule:
    help: str
    group: str = "images"  # of flags, in --help
    metavar: str | None = None
    kind: type | None = None
    choices: Collection[object] | None = None
    limits: tuple[int, int] | None = None  # the least and the most of a whole number
    parse: Callable[[str, Any], object] | None = None  # from the flag's name and any spelling to one hashable value

    def parsed(self, name: str, value: object) -> object:
        flag = flag_name(name)
        if self.choices is not None:
            check_choice(flag, value, self.choices)
        elif self.limits:
            check_whole(flag, value, *self.limits)
        elif self.kind and not isinstance(value, self.kind):
            raise UsageError(f"{name} must be a {self.kind.__name__}, not {value!r}")
        if self.parse:
            return self.parse(flag, value)
        return value


def setting(default: _T, rule: Rule) -> _T:
    if isinstance(default, dict):
        return cast(_T, dataclasses.field(default_factory=dict, metadata={"rule": rule}))
    return dataclasses.field(default=default, metadata={"rule": rule})


def rules_of(settings: Any) -> dict[str, Rule]:
    return {field.name: field.metadata["rule"] for field in dataclasses.fields(settings)}


def parsed_values(settings: Any) -> dict[str, object]:
    """Every setting by name, checked. None stands where it is the default and was left so."""
    values: dict[str, object] = {}
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        if value is not None or field.default is not None:
            value = field.metadata["rule"].parsed(field.name, value)
        values[field.name] = value
    return values


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_whole(flag: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or not least <= value <= most:
        raise UsageError(f"{flag} must be a whole number from {least:,} to {most:,}, not {value!r}")


def parse_percentage(flag: str, text: str) -> Fraction:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+%", str(text)) or Fraction(text[:-1]) > 100:
        raise UsageError(f"{flag} {text} must be a percentage from 0% to 100%")
    return Fraction(text[:-1]) / 100


def different_values(before: Mapping[str, object], after: Mapping[str, object]) -> dict[str, tuple[object, object]]:
    pairs = {name: (before.get(name), after.get(name)) for name in {**before, **after}}
    return {name: (was, now) for name, (was, now) in pairs.items() if was != now}


def setting_changes(before: Mapping[str, object], after: Mapping[str, object]) -> dict[str, tuple[str, str]]:
    return changes_in_words(different_values(before, after))


def changes_in_words(changed: Mapping[str, tuple[object, object]]) -> dict[str, tuple[str, str]]:
    """Only JPEG has a quality, so that is no change of its own when the encoding changes."""
    return {
        name: (setting_text(was), setting_text(now))
        for name, (was, now) in changed.items()
        if name != "quality" or "encoding" not in changed
    }
