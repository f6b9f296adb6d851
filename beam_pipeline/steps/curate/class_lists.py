"""What --class-map makes of the class lists that a build starts from."""

import dataclasses
from collections import defaultdict

import msgspec

from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.model import curation
from beam_pipeline.model.fields.annotation_info import ObjectClass
from beam_pipeline.steps.curate.relabel import label_numbers, mask_numbers, object_numbers
from beam_pipeline.steps.plan.survey import Survey
from beam_pipeline.steps.run import Run


def with_mapped_classes(run: Run, survey: Survey, label_kind: str | None) -> Run:
    """A class that is only renamed keeps its place."""
    pairs, spec = run.spec.class_pairs(), run.spec
    if not pairs:
        return run
    if label_kind == "int" or survey.annotations.with_masks:
        names = (mask_numbers if survey.annotations.with_masks else label_numbers)(run).names
        if spec.classes:
            return dataclasses.replace(run, spec=dataclasses.replace(spec, classes=list(names.values())))
        if survey.annotations.with_masks:
            return dataclasses.replace(run, known_ids=names)
        return dataclasses.replace(run, known_classes=tuple(names.values()))
    # Names are numbered in the order of the sources' own, and a class that joins an unchanged one takes its place.
    in_use = survey.class_names | survey.annotations.named
    olds = [*run.known_classes, *sorted(old for old in survey.curation.classes if pairs.get(old, old) in in_use)]
    unchanged = set(olds) - pairs.keys()
    news = (pairs.get(old, old) for old in olds if old in unchanged or pairs[old] not in unchanged)
    known = tuple(dict.fromkeys(filter(None, news)))
    return dataclasses.replace(run, known_classes=known, known_ids=object_numbers(run).kept_names)


def starts_numbering_afresh(run: Run, last: Manifest) -> bool:
    """--renumber-classes closes the gaps that curating leaves, also in the build that takes its flags away."""
    return run.renumber_classes and (run.spec.curates or any(last.settings.get(name) for name in curation.SETTINGS))


def with_renamed_classes(last: Manifest, survey: Survey, run: Run) -> Manifest:
    """The last version's classes as they are called now, so that a change of the map moves no id."""
    pairs = run.spec.class_pairs()
    in_use = {*survey.class_names, *survey.annotations.named, *run.known_classes, *run.known_ids.values()}
    in_use.update(run.spec.classes or (), pairs.values())
    return _renamed(_renamed(last, _source_names(last, in_use)), pairs)


def _source_names(last: Manifest, in_use: set[str]) -> dict[str, str]:
    """For each name that the last version's map gave to just one class, and that nothing has now."""
    olds = defaultdict(list)
    for old, new in last.settings.get("class_map", {}).items():
        if new and new not in in_use and old not in last.classes:
            olds[new].append(old)
    return {new: found[0] for new, found in olds.items() if len(found) == 1}


def _renamed(last: Manifest, pairs: dict[str, str]) -> Manifest:
    """A class that joins another, or is left out, keeps its name and leaves its id unused."""
    if not pairs:
        return last
    taken = {*last.classes}

    def renamed(name: str) -> str:
        if not (new := pairs.get(name)) or new in taken or name in pairs.values():
            return name
        taken.add(new)
        return new

    names = {name: renamed(name) for name in dict.fromkeys(last.classes)}
    annotations = last.annotations and msgspec.structs.replace(
        last.annotations,
        classes=tuple(ObjectClass(one.id, names.get(one.name, one.name)) for one in last.annotations.classes),
    )
    return msgspec.structs.replace(last, classes=[names[name] for name in last.classes], annotations=annotations)
