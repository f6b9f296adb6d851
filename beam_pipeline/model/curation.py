"""The values by which a user changes a dataset without rewriting its sources."""

from collections.abc import Mapping
from typing import NamedTuple

from beam_pipeline.errors import UsageError
from beam_pipeline.model.sample import normal_text

SETTINGS = ("corrections", "class_map", "where", "max_per_class")  # in the order in which they are applied


class Correction(NamedTuple):
    """What is to change of the row with one key. An empty text changes nothing."""

    line: int
    label: str = ""
    split: str = ""
    dropped_from: frozenset[str] = frozenset()  # splits, or "" for all


class Corrections(NamedTuple):
    name: str = ""  # of the file
    by_key: Mapping[str, Correction] = {}
    fingerprint: str = ""


def parse_class_map(flag: str, given: str | Mapping[str, object]) -> tuple[tuple[str, str], ...]:
    if isinstance(given, Mapping):
        pairs = [(str(old), "" if new is None else str(new)) for old, new in given.items()]
    elif isinstance(given, str) and all("=" in part for part in given.split(",")):
        pairs = [part.partition("=")[::2] for part in given.split(",")]
    else:
        raise UsageError(f"{flag} {given} is no file, and not of the form OLD=NEW,OLD=NEW")
    found: dict[str, str] = {}
    for old, new in ((normal_text(old.strip()), normal_text(new.strip())) for old, new in pairs):
        if not old:
            raise UsageError(f"{flag} has a new class, {new!r}, without an old one")
        if found.setdefault(old, new) != new:
            raise UsageError(f"{flag} maps {old!r} to both {found[old]!r} and {new!r}; keep one")
    return tuple(sorted(found.items()))


class NumberedMap:
    """A class map for classes that have numbers. A class keeps its number unless it joins another."""

    def __init__(self, pairs: Mapping[str, str], names: Mapping[int, str], only_names: bool = False) -> None:
        number_in = (lambda _: None) if only_names else _number
        by_name = {name: number for number, name in names.items()}
        olds = {by_name.get(old, number_in(old)): new for old, new in pairs.items()}
        changed = dict(sorted((number, new) for number, new in olds.items() if number is not None))
        self.ids = {name: number for name, number in by_name.items() if number not in changed}  # by their new names
        self.targets: dict[int, int | None] = {}  # None: it is left out
        self.renamed: dict[int, str] = {}
        for number, new in changed.items():
            if new and new not in self.ids and number_in(new) is None:
                self.ids[new], self.renamed[number] = number, new
            self.targets[number] = self.ids.get(new, number_in(new))
        self.names = {**names, **self.renamed}

    @property
    def kept_names(self) -> dict[int, str]:
        in_use = set(self.targets.values())
        return {number: name for number, name in self.names.items() if number not in self.targets or number in in_use}


def _number(text: str) -> int | None:
    return int(text) if text.removeprefix("-").isdecimal() and len(text) < 19 else None
