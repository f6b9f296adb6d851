"""Number the classes of objects and masks, so that an id never moves from one version to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from msgspec.structs import replace

from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.dataset.spec import Spec
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.annotation import (
    BACKGROUNDS,
    DETECTION,
    FLAGS,
    IGNORED,
    SEGMENTATION,
    Annotation,
    moved_keypoint,
)
from beam_pipeline.model.fields.annotation_info import AnnotationInfo, ObjectClass
from beam_pipeline.model.recipe import mask_ids
from beam_pipeline.steps.plan.classes import is_renumbered, misleading
from beam_pipeline.steps.run import Run


@dataclass
class AnnotationSurvey:
    with_objects: int = 0  # rows, as are the next two
    with_masks: int = 0
    with_segments: int = 0
    pairs: set[tuple[int, str]] = field(default_factory=set)  # the classes in use that have ids, with any names
    named: set[str] = field(default_factory=set)  # those that have none
    flags: set[str] = field(default_factory=set)
    keypoints: int = 0
    has_outlines: bool = False

    @property
    def numbered(self) -> dict[int, str]:
        """An id has a name if any of its objects has one."""
        return dict(sorted(self.pairs))

    def add(self, annotation: Annotation) -> None:
        self.with_masks += annotation.is_class_mask
        self.with_objects += not annotation.is_class_mask
        self.with_segments += annotation.has_segments
        for one in annotation.objects:
            if one.problem:
                continue
            if one.number is None:
                self.named.add(one.name)
            else:
                self.pairs.add((one.number, one.name))
            self.flags.update(flag for flag, _ in one.flags)
            self.keypoints = max(self.keypoints, len(one.keypoints))
            self.has_outlines |= one.outline is not None

    def merge(self, other: Self) -> None:
        self.with_objects += other.with_objects
        self.with_masks += other.with_masks
        self.with_segments += other.with_segments
        self.pairs |= other.pairs
        self.named |= other.named
        self.flags |= other.flags
        self.keypoints = max(self.keypoints, other.keypoints)
        self.has_outlines |= other.has_outlines


def annotation_info(seen: AnnotationSurvey, rows: int, last: Manifest | None, run: Run) -> AnnotationInfo | None:
    _check_schema(seen, rows, run)
    if not run.spec.classes:
        _check_one_numbering(seen.pairs, run.known_ids)
    before = last.annotations if last else None
    info = _continued(seen, before, run)
    if not (last and before and info and before.kind == info.kind):
        return info
    by_place = run.spec.schema == last.settings.get("schema") == "tfds"
    was, now = (
        {place if by_place else one.id: one.name for place, one in enumerate(some.classes)} for some in (before, info)
    )
    goes_by_name = info.are_classes_given and bool(seen.named or any(seen.numbered.values()))
    if (moved := moved_keypoint(before.keypoints, info.keypoints)) and not run.renumber_classes:
        raise misleading(
            f"the keypoint {moved[1]!r} would take the place of {moved[0]!r}", "restore them in the source"
        )
    held = [number for number, name in was.items() if goes_by_name or _is_sources_name(name, before, info)]
    if is_renumbered(was, now, held, run):
        return _continued(seen, None, run)
    if goes_by_name and not run.renumber_classes:
        return _with_retired(info, before)
    return info


def _check_one_numbering(in_use: set[tuple[int, str]], declared: Mapping[int, str]) -> None:
    """Sources that declare no classes, such as other tools' records, show their numbering only in their objects."""
    names = dict(declared)
    for number, name in sorted(in_use):
        if name and names.setdefault(number, name) != name:
            raise DataError(
                f"the class id {number} is both {names[number]!r} and {name!r}; number the names with --classes"
            )
    if names and (0, "") in in_use and 0 not in names:
        raise DataError(
            "some objects have bare class numbers from 0, and others have named classes from 1, so their numbers "
            "cannot be compared; give every source its class names, or build them apart"
        )


def _is_sources_name(name: str, before: AnnotationInfo, now: AnnotationInfo) -> bool:
    """If such a name changes, nothing shows whether the class was renamed, or deleted and its id given to a new one."""
    return not (name.isdecimal() or before.are_classes_given or now.are_classes_given)


def _with_retired(info: AnnotationInfo, before: AnnotationInfo) -> AnnotationInfo:
    """A class that has left --classes keeps its id, or a later version could give that to another."""
    ids, names = {one.id for one in info.classes}, {one.name for one in info.classes}
    gone = [replace(one, is_retired=True) for one in before.classes if one.id not in ids and one.name not in names]
    return replace(info, classes=(*info.classes, *gone))


def check_mask_values(seen: AnnotationSurvey, last: Manifest, spec: Spec) -> None:
    """Values may come and go, but none gets another id. Colours cannot be compared with numbers, so that stops too."""
    was, now = last.settings.get("mask_values"), spec.recipe().mask_values
    if was == now or not (seen.with_masks and last.annotations and last.annotations.kind == SEGMENTATION):
        return
    as_they_are = {str(number): number for number in range(IGNORED + 1)}
    old_ids = mask_ids(was) or {str(number): number for number in sorted(last.ids_in_use())}
    new_ids = mask_ids(now) or as_they_are
    are_comparable = ("#" in str(was)) == ("#" in str(now))
    for value, old_id in old_ids.items():
        if not are_comparable or new_ids.get(value, old_id) != old_id:
            change = f"the masks' value {value} had the id {old_id}, and would now get {new_ids.get(value, 'none')}"
            raise misleading(change, f"keep {value}={old_id} in --mask-values")


def _continued(seen: AnnotationSurvey, before: AnnotationInfo | None, run: Run) -> AnnotationInfo | None:
    spec = run.spec
    if spec.schema == SEGMENTATION and seen.with_objects:
        return _of_filled_masks(seen, before, run)
    if spec.schema == SEGMENTATION:
        names = dict(enumerate(spec.classes)) if spec.classes else run.known_ids or _names_in(before, SEGMENTATION)
        return AnnotationInfo(kind="segmentation", classes=_classes(names))
    if spec.schema != DETECTION and not seen.with_objects:
        return None
    shift = _shift(seen, before, run, DETECTION)
    if spec.classes:  # a blank is a gap between the ids of a label map
        names = {number: name for number, name in enumerate(spec.classes, 1) if name}
    else:
        names = _names(seen, shift, _names_in(before, DETECTION), run)
    count = max(seen.keypoints, len(run.keypoint_names))
    return AnnotationInfo(
        kind="detection",
        classes=_classes(names),
        shift=shift,
        are_classes_given=bool(spec.classes),
        flags=tuple(flag for flag in FLAGS if flag in seen.flags),
        keypoints=(*run.keypoint_names, *map(str, range(len(run.keypoint_names), count))),
        has_object_masks=spec.instance_masks,
    )


def _of_filled_masks(seen: AnnotationSurvey, before: AnnotationInfo | None, run: Run) -> AnnotationInfo:
    """Objects fill a class mask, whose id 0 is the background. A picture of segments has none."""
    classes, has_background = run.spec.classes, seen.with_segments < seen.with_objects
    shift = _shift(seen, before, run, SEGMENTATION) if has_background else 0
    if classes:
        names = dict(enumerate(classes))
        if has_background and classes[0] in {*seen.named, *seen.numbered.values()} - BACKGROUNDS:
            raise UsageError(
                f"the first of --classes is a mask's background, so put a name for that before {classes[0]!r}"
            )
    else:
        if has_background and (own := BACKGROUNDS & set(seen.numbered.values())):
            raise UsageError(
                f"objects of the class {min(own)!r} would get an id beside the background's 0; leave their class out "
                "with --class-map NAME=, or number the classes with --classes"
            )
        first = {0: min(seen.named & BACKGROUNDS, default="background")} if has_background else {}
        names = _names(seen, shift, _names_in(before, SEGMENTATION) or first, run)
        if not has_background and 0 in run.known_ids:
            names = {0: run.known_ids[0]} | names
    if (highest := max(names, default=0)) >= IGNORED:
        raise DataError(
            f"a mask holds class ids below {IGNORED}, and {names[highest]!r} would get {highest}; see --classes"
        )
    return AnnotationInfo(kind="segmentation", classes=_classes(names), shift=shift, are_classes_given=bool(classes))


def _check_schema(seen: AnnotationSurvey, rows: int, run: Run) -> None:
    spec = run.spec
    if seen.with_objects and spec.schema == SEGMENTATION and (seen.with_masks or not seen.has_outlines):
        raise UsageError(
            "--schema segmentation needs polygons or masks of objects, or else a class mask for every image"
        )
    if seen.with_objects and spec.schema not in (DETECTION, SEGMENTATION, "tfds"):
        raise UsageError(f"--schema {spec.schema} has no place for objects; use detection or tfds")
    if seen.with_masks and spec.schema != SEGMENTATION:
        raise UsageError(f"--schema {spec.schema} has no place for masks; use segmentation")
    if spec.schema == SEGMENTATION and seen.with_masks + seen.with_objects < rows:
        raise UsageError("--schema segmentation needs a mask for every image; give --masks or --mask-column")
    if spec.schema == DETECTION and rows and not seen.with_objects:
        raise UsageError("--schema detection needs annotations, such as COCO's, or a list of boxes")
    if spec.instance_masks and (spec.schema != DETECTION or (rows and not seen.has_outlines)):
        raise UsageError("--instance-masks needs --schema detection, and a source with polygons or masks of objects")
    if spec.mask_values and (spec.schema != SEGMENTATION or seen.with_objects):
        raise UsageError("--mask-values needs masks; give --masks or --mask-column")
    if spec.label_offset and (seen.with_objects or seen.with_masks):
        raise UsageError("--label-offset does not move annotations' ids; give them with --classes or --mask-values")


def _names_in(info: AnnotationInfo | None, kind: str) -> dict[int, str]:
    return {one.id: one.name for one in info.classes} if info and info.kind == kind else {}


def _classes(names: dict[int, str]) -> tuple[ObjectClass, ...]:
    return tuple(ObjectClass(number, name) for number, name in names.items())


def _shift(seen: AnnotationSurvey, before: AnnotationInfo | None, run: Run, kind: str) -> int:
    """Id 0 means background to every detector."""
    if before is None or before.kind != kind:
        return int(0 in seen.numbered or (kind == DETECTION and _list_counts_from_zero(seen, run)))
    goes_by_name = run.spec.classes and seen.numbered.get(0)
    if 0 in seen.numbered and not before.shift and not goes_by_name:
        if run.renumber_classes:
            return 1
        raise misleading(
            "an object now has the class id 0, which means background, so all ids would be shifted",
            "give that class another id",
        )
    return before.shift


def _list_counts_from_zero(seen: AnnotationSurvey, run: Run) -> bool:
    """For objects that have only numbers, even if none of them has the 0 yet."""
    classes = run.spec.classes
    has_bare_numbers = any(not name for _, name in seen.pairs)
    return bool(classes and has_bare_numbers and (run.classes_state_zero or classes[0].lower() in BACKGROUNDS))


def _names(seen: AnnotationSurvey, shift: int, inherited: dict[int, str], run: Run) -> dict[int, str]:
    """The last version's classes come first, then those with ids of their own, then the rest by name."""
    own = {number + shift: name for number, name in sorted((seen.numbered | run.known_ids).items()) if number + shift}
    names = inherited | {number: name or inherited.get(number, str(number)) for number, name in own.items()}
    in_order = dict.fromkeys([*run.known_classes, *sorted(seen.named)])
    new = [name for name in in_order if name in seen.named and name not in names.values()]
    return names | dict(enumerate(new, max(names, default=0) + 1))
