"""Number the classes, so that an id never moves from one version to the next."""

import re
import unicodedata

from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.labels import CLASS_KINDS
from beam_pipeline.steps.run import Run

_WORDS = {"int": "integers", "name": "class names", "float": "floats", "text": "texts"}


def class_list(names: set[str], label_kind: str | None, last: Manifest | None, run: Run) -> list[str]:
    """The last version's classes come first, then those whose order the sources fix, then the rest, sorted."""
    if run.label_type in CLASS_KINDS and label_kind not in (None, run.label_type):
        raise UsageError(
            f"label_type is {run.label_type!r}, but the samples' labels are {_WORDS[str(label_kind)]}. It converts "
            "nothing in WriteDataset: give it to ReadSamples, or change the labels of your own samples"
        )
    if run.spec.classes is not None:
        return list(run.spec.classes)
    if last and run.label_type != label_kind:
        _check_ids_stay(names, label_kind, last)
    if label_kind == "name":
        inherited = last.classes if last else []
        return list(dict.fromkeys([*inherited, *run.known_classes, *sorted(names)]))
    if label_kind != "int":
        return []
    known = run.known_classes
    if not last or last.label_kind != "int":
        return list(known)
    if not run.has_declared_classes:
        return [*last.classes, *known[len(last.classes) :]]
    _check_not_renumbered(last.classes, known)
    return [*known, *last.classes[len(known) :]]


def renaming_warnings(classes: list[str], last: Manifest | None, run: Run) -> list[str]:
    if not last or run.spec.classes is not None or last.label_kind != "int":
        return []
    for was, name in zip(last.classes, classes, strict=False):
        if was != name and was not in classes and run.known_classes:
            return [f"the class {was!r} is now called {name!r}, as in its source; --classes sets other names"]
    return []


def _check_not_renumbered(before: list[str], now: tuple[str, ...]) -> None:
    """A source may rename the class of an integer label, but not give it another."""
    for number, (was, name) in enumerate(zip(before, now, strict=False)):
        if was != name and was in now:
            raise DataError(
                f"the class {was!r} had the id {number}, and its source now gives it {now.index(was)}; keep the old "
                "ids with --label-type name, or accept the new ones with --classes"
            )


def _check_ids_stay(names: set[str], kind: str | None, last: Manifest) -> None:
    """Numbered folders are integer labels until a folder such as `other` joins them; as names they get other ids."""
    if (last.label_kind, kind) == ("int", "name"):
        used, offset = last.ids_in_use(), last.storing.label_offset
        numbers = [name for name in names if name.isdecimal() and int(name) + offset in used]
    elif (last.label_kind, kind) == ("name", "int"):
        numbers = [name for name in last.classes if name.isdecimal()]
    else:
        return
    if not numbers:
        return
    was, now = _WORDS[str(last.label_kind)], _WORDS[str(kind)]
    raise DataError(
        f"the labels were {was} and now read as {now}, so {min(numbers)!r} and others could get new ids; keep the "
        f"ids with --label-type {last.label_kind}, or accept that with --label-type {kind} or --classes"
    )


def lookalike_warnings(names: set[str]) -> list[str]:
    seen: dict[str, str] = {}
    for name in sorted(names):
        plain = re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).casefold().rstrip(". ")
        if len(plain) > 1 and seen.setdefault(plain, name) != name:  # A and a are two classes of handwriting
            return [f"the classes {seen[plain]!r} and {name!r} look alike, but get different ids"]
    return []
