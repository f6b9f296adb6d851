"""Number the classes, so that an id never moves from one version to the next."""

import itertools
import re
import shlex
import unicodedata
from collections.abc import Container, Mapping

from beam_pipeline import storage
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.dataset.spec import Spec
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.annotation import SEGMENTATION
from beam_pipeline.model.fields.label import LabelInfo
from beam_pipeline.model.labels import CLASS_KINDS, LABEL_WORDS
from beam_pipeline.steps.run import Run


def class_list(names: set[str], label_kind: str | None, last: Manifest | None, run: Run) -> list[str]:
    """The last version's classes come first, then those whose order the sources fix, then the rest, sorted."""
    if run.label_type in CLASS_KINDS and label_kind not in (None, run.label_type):
        raise UsageError(
            f"label_type is {run.label_type!r}, but the samples' labels are {LABEL_WORDS[str(label_kind)]}. It "
            "converts nothing in WriteDataset: give it to ReadSamples, or change the labels of your own samples"
        )
    classes = _continued(names, label_kind, last, run)
    before = last.classes if last and last.label else []
    held = range(len(before)) if label_kind == "name" else ()
    if label_kind and is_renumbered(dict(enumerate(before)), dict(enumerate(classes)), held, run):
        return _continued(names, label_kind, None, run)
    if label_kind == "name" and not run.renumber_classes:
        # A class that has left --classes keeps its id, or a later version could give that to another.
        return [name or was for name, was in itertools.zip_longest(classes, before, fillvalue="")]
    return classes


def _continued(names: set[str], label_kind: str | None, last: Manifest | None, run: Run) -> list[str]:
    if run.spec.classes is not None:
        return list(run.spec.classes)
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
    return [*known, *last.classes[len(known) :]]


def is_renumbered(before: Mapping[int, str], now: Mapping[int, str], held: Container[int], run: Run) -> bool:
    """Raises unless that is allowed. Only the `held` ids must keep their names: others come from the rows."""
    old_ids = {name: number for number, name in before.items() if name}
    changed = {number: name for number, name in now.items() if name and before.get(number) != name}
    problems = [
        f"the class {name!r} had the id {old_ids[name]}, and would now get {number}"
        for number, name in changed.items()
        if name in old_ids
    ] + [
        f"the id {number} meant {before[number]!r}, and would now mean {name!r}"
        for number, name in changed.items()
        if number in held and before.get(number)
    ]
    if not problems or run.renumber_classes:
        return bool(problems)
    cure = "restore the order of --classes, with new classes at its end"
    if run.spec.classes is None:
        cure = "restore the order in the source"
        if run.known_classes and run.spec.class_map is None:
            cure = "keep the old ids with --label-type name"
        elif run.spec.schema != SEGMENTATION:
            name = "objects-label.labels.txt" if run.spec.schema == "tfds" else "label_map.pbtxt"
            label_map = shlex.quote(storage.join(run.out, f"latest/{name}"))
            cure = f"keep the old ids: add any new class to a copy of {label_map}, and give that as --classes"
    if run.spec.class_map is not None:
        cure = f"see that --class-map gives no class the name that another had, or {cure}"
    raise misleading(problems[0], cure)


def misleading(change: str, cure: str) -> DataError:
    return DataError(
        f"{change}, which would mislead a model trained on the last version; {cure}, or accept the new ids with "
        "--renumber-classes"
    )


def check_label_offset(label: LabelInfo | None, last: Manifest, spec: Spec) -> None:
    was = last.settings.get("label_offset", 0)
    if label and label.kind in CLASS_KINDS and last.label_kind in CLASS_KINDS and was != spec.label_offset:
        change = f"--label-offset was {was} and is now {spec.label_offset}, so every class would get another id"
        raise misleading(change, f"give --label-offset {was}")


def renaming_warnings(classes: list[str], last: Manifest | None, run: Run) -> list[str]:
    if not last or run.spec.classes is not None or run.renumber_classes:
        return []
    for was, name in zip(last.classes, classes, strict=False):
        if was != name and was not in classes:
            return [f"the class {was!r} is now called {name!r}, as in its source; --classes sets other names"]
    return []


def lookalike_warnings(names: set[str]) -> list[str]:
    seen: dict[str, str] = {}
    for name in sorted(names):
        plain = re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).casefold().rstrip(". ")
        if len(plain) > 1 and seen.setdefault(plain, name) != name:  # A and a are two classes of handwriting
            return [f"the classes {seen[plain]!r} and {name!r} look alike, but get different ids"]
    return []
