"""What must hold among the sources of one build."""

import itertools
from collections import Counter, defaultdict

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.annotation import DETECTION
from beam_pipeline.model.sample import DEFAULT_SPLIT
from beam_pipeline.sources import description as kinds
from beam_pipeline.sources.detect.kinds import Described
from beam_pipeline.sources.detect.labels import MEANINGS
from beam_pipeline.sources.detect.question import Ambiguous, Answer
from beam_pipeline.sources.detect.roles import NO_LABEL
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read.kinds import open_source
from beam_pipeline.sources.read.source import Source
from beam_pipeline.storage.archives import ENDINGS

# Reading a record's id means reading its image, so of a large file only the first are compared.
_COMPARED_BYTES, _COMPARED_RECORDS = 32 << 20, 100
_WITH_ATTRIBUTES = kinds.CocoDescription, kinds.BoxesDescription, kinds.ExportDescription, kinds.PerImageDescription


def with_rows_to_divide(found: list[Described]) -> list[Described]:
    """--split divides the rows of train. If no source goes there, it divides those that were given no split."""
    if any(description.split in (None, DEFAULT_SPLIT) for _, description in found):
        return found
    if all(argument.split for argument, _ in found):
        raise UsageError("--split divides the rows of train, and no source goes there; drop a SPLIT= or --split")
    if len({one.split for argument, one in found if not argument.split}) > 1:
        raise UsageError("--split divides the rows of train, and no source goes there; put train= before one")
    return [(argument, one if argument.split else replace(one, split=DEFAULT_SPLIT)) for argument, one in found]


def with_groups(found: list[Described]) -> list[Described]:
    """A list has its --split-by column among its roles. Other sources are told here."""

    def grouped(options: ReadOptions, description: kinds.Description) -> kinds.Description:
        if options.group_pattern:
            return replace(description, group_pattern=options.group_pattern)
        if options.split_by is not None and isinstance(description, _WITH_ATTRIBUTES):
            return replace(description, group_field=str(options.split_by))
        return description

    return [(argument, grouped(argument.options, description)) for argument, description in found]


def with_objects_alike(found: list[Described]) -> list[Described]:
    """A shard of detection records may begin with many images that have no objects."""
    records = [one for _, one in found if isinstance(one, kinds.RecordsDescription)]
    images = {one.image for one in records if one.has_objects}
    return [
        (argument, replace(one, has_objects=True))
        if isinstance(one, kinds.RecordsDescription) and one.image in images and not one.label
        else (argument, one)
        for argument, one in found
    ]


def with_distinct_ids(sources: list[Source], is_divided: bool) -> list[Source]:
    """Evaluators group a split's detections by `source_id`, and two exports both number their images from 1.

    A source that has its split to itself keeps its ids, so that its own file can still serve as the ground truth.
    """
    if sum(source.schema == DETECTION for source in sources) < 2:
        return sources
    stay_apart = not is_divided and all(source.split for source in sources)
    owners_by_split: dict[str | None, dict[str | int, str]] = defaultdict(dict)
    distinct = []
    for number, source in enumerate(sources):
        owners = owners_by_split[source.split if stay_apart else None]
        samples = itertools.islice(source.listed_images(), _COMPARED_RECORDS if _is_large_and_packed(source) else None)
        ids = {
            one.key if not one.annotation or one.annotation.source_id is None else one.annotation.source_id: one.path
            for one in (samples if source.schema == DETECTION and not source.description.id_salt else ())
            if not one.problem
        }
        if any(owners.get(image_id, path) != path for image_id, path in ids.items()):
            source = open_source(replace(source.description, id_salt=f"source {number + 1}"))
        else:
            owners |= ids
        distinct.append(source)
    return distinct


def _is_large_and_packed(source: Source) -> bool:
    if not isinstance(source.description, kinds.RecordsDescription):
        is_packed = isinstance(source.description, kinds.DatasetDescription | kinds.ParquetDescription)
        return is_packed and len(source.parts()) > 1
    stat = storage.at(source.path).stat(source.path)
    return stat is not None and stat.size > _COMPARED_BYTES


def check_together(sources: list[Source], options: ReadOptions) -> None:
    _check_labels(sources, options)
    if (labelled := next((one for one in sources if one.label_type != "none"), None)) and (
        annotated := next((one for one in sources if one.schema), None)
    ):
        raise DataError(f"{labelled.name} has labels, and {annotated.name} has objects or masks; build them apart")
    names: dict[int, str] = {}
    for source in sources:
        for number, name in source.class_ids.items():
            if names.setdefault(number, name) != name and not options.has_classes:
                raise DataError(
                    f"the class id {number} is {name!r} in {source.name}, but {names[number]!r} in an earlier source; "
                    "number the names yourself with --classes"
                )
    unturned = [source for source in sources if source.forbids_turning]
    if unturned and len(unturned) < len(sources) and options.exif:
        question = Ambiguous(
            f"the boxes of {unturned[0].name} lie on its images as they are stored, and those of other sources on the "
            "images as EXIF turns them; build them apart",
            [Answer("no image of any source is to be turned", {"exif": False})],
        )
        question.may_be_recalled = False
        raise question
    bare = next((source for source in sources if not _has_columns(source.description)), None)
    if bare and not options.image:
        raise UsageError(f"--no-image needs columns, and {bare.name} has none")
    for source in sources if options.group_column is not None else ():
        if not (_has_columns(source.description) or source.description.group_field):
            raise UsageError(
                f"--split-by {options.split_by} needs columns, and {source.name} has none; take the group from each "
                "file's name, as in --split-by 'key:(.*)_'"
            )
    if bare and options.shard_column and not getattr(bare.description, "sidecars", None) and not _is_records(bare):
        raise UsageError(f"--shard-by {options.shard_by}: {bare.name} has no columns; use --shard-by source or label")


def _is_records(source: Source) -> bool:
    return isinstance(source.description, kinds.RecordsDescription | kinds.DatasetDescription) and not source.schema


def _has_columns(description: kinds.Description) -> bool:
    if isinstance(description, kinds.FolderDescription):
        return all(subset.labels == "lists" for subset in description.subsets)
    return isinstance(description, kinds.ListDescription | kinds.ParquetDescription)


def _check_labels(sources: list[Source], options: ReadOptions) -> None:
    bare = [one for one in sources if ENDINGS.search(storage.base_name(one.path)) and one.label_type == "none"]
    bare = [one for one in bare if one.split and not one.schema]
    if (
        max(Counter(one.split for one in bare).values(), default=0) > 1
        and options.label_type == "auto"
        and not options.shard_by
    ):
        raise Ambiguous(
            f"{bare[0].name} and other archives have no labels, and each may be a class",
            [Answer("each archive is a class", {"label_type": "folder"}), NO_LABEL],
        )
    by_type = {source.label_type: source.name for source in sources if source.label_type not in ("none", "blank")}
    for source in sources:
        for one in getattr(source.description, "lists", ()):
            if one.roles.label and one.roles.label.type != "blank":
                by_type[one.roles.label.type] = storage.shortened(one.path)
    if len(by_type) > 1 and set(by_type) != {"int", "float"}:
        (first, one), (second, other) = list(by_type.items())[:2]
        raise Ambiguous(
            f"{one} has {first} labels and {other} has {second} labels; make them agree, or read them all alike",
            [Answer(f"each label is {MEANINGS[kind]}", {"label_type": kind}) for kind in ("name", "text")],
        )
