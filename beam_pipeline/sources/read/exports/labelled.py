"""What any labelling tool says of one image, and the sample that this makes."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from beam_pipeline.errors import Rejected
from beam_pipeline.model.annotation import PACKED_RUNS, POLYGONS, Annotation, Instance
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.labels import Label
from beam_pipeline.model.sample import Sample
from beam_pipeline.sources.description import ExportRules
from beam_pipeline.sources.values import RawCell, group_of

NO_CLASS, ANY_OBJECT = "none", "object"  # as --label-column, and the class that all objects then have


class Labelled(NamedTuple):
    image: str = ""  # as the file names it
    line: int = 0
    objects: tuple[Instance, ...] = ()
    tags: tuple[str, ...] = ()  # the classes of the whole image
    size: Size | None = None
    is_relative: bool = False  # as in `Annotation`
    subset: str = ""  # which may name its split
    fields: Mapping[str, RawCell] = {}  # that --split-by may name
    data: Callable[[], bytes] | None = None  # the image's file, if the export holds a copy
    segments: str = ""  # a picture of its objects, as in `Annotation.mask`
    source_id: int | None = None
    original_name: str = ""  # of the image, before the tool renamed it
    is_unannotated: bool = False  # nobody has said what is on it, which is not to say that nothing is
    is_cancelled: bool = False  # an annotator chose to skip it
    problem: str = ""


class Candidates(NamedTuple):
    """What a whole file leaves open. Where there are several, the user chooses."""

    of_objects: list[str]  # the attributes that could hold the classes of objects...
    of_images: list[str]  # ...and of whole images
    others: Mapping[str, list[str]] = {}  # by the option that gives one
    is_unpaired: bool = False  # an entry has several images, and does not say which one an object is on


class ExportFormat(NamedTuple):
    """A line of `table.py`. The last two fields are only for formats that have one file about many images."""

    title: str
    signature: Callable[[str, str], object]  # whether a file is one, by its path and the start of its text
    read: Callable[[str, ExportRules], Iterator[Labelled]]
    ending: str = ""  # of its files, if it has one for each image
    classes: Callable[[str, ExportRules], dict[int, str]] | None = None  # that a file declares
    candidates: Callable[[str, ExportRules], Candidates] | None = None


def with_labels(
    sample: Sample, labelled: Labelled, file: str, rules: ExportRules, group_field: str, wants_outlines: bool
) -> Sample:
    """Raises `Rejected`. `file` is where the objects' lines are."""
    if labelled.problem:
        raise Rejected(labelled.problem)
    if group_field:
        sample = sample._replace(group=group_of(labelled.fields.get(group_field)))
    if rules.task == "classes":
        return sample._replace(label=_label(labelled, rules))
    if labelled.tags and rules.is_inferred:
        raise Rejected(
            "it has a class of its own, unlike the sampled images; keep only the objects with --schema detection"
        )
    objects = labelled.objects if wants_outlines else tuple(map(_only_boxed, labelled.objects))
    annotation = Annotation(file, objects, labelled.is_relative, labelled.size, labelled.source_id)
    return sample._replace(annotation=annotation._replace(mask=labelled.segments, has_segments=bool(labelled.segments)))


def _only_boxed(one: Instance) -> Instance:
    """Outlines of other kinds have yet to give the box."""
    return one._replace(outline=None) if one.outline and one.outline.kind in (POLYGONS, PACKED_RUNS) else one


def _label(labelled: Labelled, rules: ExportRules) -> Label:
    if labelled.objects and rules.is_inferred:
        raise Rejected("it has objects, unlike the sampled images; keep only the classes with --label-type name")
    if rules.has_several_classes:
        return labelled.tags
    if len(labelled.tags) != 1:
        raise Rejected(f"the image has {len(labelled.tags)} classes, not one; for any number use --label-type multi")
    return labelled.tags[0]
