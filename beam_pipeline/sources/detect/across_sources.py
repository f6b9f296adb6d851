"""What must hold among the sources of one build."""

import itertools
from collections import defaultdict

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.model.annotation import DETECTION, SEGMENTATION, moved_keypoint
from beam_pipeline.model.sample import DEFAULT_SPLIT
from beam_pipeline.sources import description as kinds
from beam_pipeline.sources.detect.class_lists import check_lists_beside
from beam_pipeline.sources.detect.label_choice import check_same_order, vector_columns
from beam_pipeline.sources.detect.labels import MEANINGS
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Context, Described
from beam_pipeline.sources.detect.roles import NO_LABEL
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read.kinds import open_source
from beam_pipeline.sources.read.source import Source
from beam_pipeline.storage.archives import ENDINGS

_WITH_ATTRIBUTES = kinds.CocoDescription, kinds.BoxesDescription, kinds.ExportDescription, kinds.PerImageDescription


def adjusted(found: list[Described], options: ReadOptions) -> list[Described]:
    """The descriptions, with what follows from the other sources and from the flags for dividing rows."""
    records = [one for _, one in found if isinstance(one, kinds.RecordsDescription)]
    with_objects = {one.image for one in records if one.has_objects}
    needs_train = options.is_divided and _lacks_rows_to_divide(found)
    changed = []
    for argument, one in found:
        if isinstance(one, kinds.RecordsDescription) and one.image in with_objects and not one.label:
            one = replace(one, has_objects=True)  # a shard may begin with many images that have none
        if argument.options.group_pattern:
            one = replace(one, group_pattern=argument.options.group_pattern)
        elif argument.options.split_by is not None and isinstance(one, _WITH_ATTRIBUTES):  # a list has it as a role
            one = replace(one, group_field=str(argument.options.split_by))
        if needs_train and not argument.split:
            one = replace(one, split=DEFAULT_SPLIT)
        changed.append((argument, one))
    return changed


def _lacks_rows_to_divide(found: list[Described]) -> bool:
    """--split divides the rows of train. If no source goes there, it divides those that were given no split."""
    if any(description.split in (None, DEFAULT_SPLIT) for _, description in found):
        return False
    splits = {description.split for argument, description in found if not argument.split}
    if len(splits) != 1:
        advice = "put train= before one" if splits else "drop a SPLIT= or --split"
        raise UsageError(f"--split divides the rows of train, and no source goes there; {advice}")
    return True


def open_sources(found: list[Described], options: ReadOptions, context: Context) -> list[Source]:
    sources = [open_source(description) for _, description in found]
    _check_labels(sources, options)
    _check_annotations(sources, options)
    if not context.last_build.summaries:  # releases before 1.2 did not compare them
        check_lists_beside(sources, options)
    _check_keypoints(sources)
    _check_vectors(sources)
    _check_columns(sources, options)
    return _with_distinct_ids(sources, options.is_divided, context)


def _with_distinct_ids(sources: list[Source], is_divided: bool, context: Context) -> list[Source]:
    """Evaluators group a split's detections by `source_id`, and two exports both number their images from 1.

    A source that has its split to itself keeps its ids, so that its own file can still serve as the ground truth.
    """
    stay_apart = not is_divided and all(source.split for source in sources)
    places_by_split = defaultdict(list)
    for place, source in enumerate(sources):
        if source.schema == DETECTION and not source.description.id_salt:
            places_by_split[source.split if stay_apart else None].append(place)

    def ids_at(place: int) -> dict[str | int, str]:
        return context.once(("ids", str(sources[place].description)), lambda: dict(sources[place].image_ids()))

    distinct = list(sources)
    for places in (places for places in places_by_split.values() if len(places) > 1):
        owners: dict[str | int, str] = {}
        for place, ids in zip(places, storage.in_parallel(sources[places[0]].path, ids_at, places), strict=True):
            if any(owners.get(image_id, path) != path for image_id, path in ids.items()):
                distinct[place] = open_source(replace(sources[place].description, id_salt=f"source {place + 1}"))
            else:
                owners |= ids
    return distinct


def _check_annotations(sources: list[Source], options: ReadOptions) -> None:
    labelled = [one.name for one in sources if one.label_type != "none"]
    annotated = [one.name for one in sources if one.schema]
    if labelled and annotated:
        raise DataError(f"{labelled[0]} has labels, and {annotated[0]} has objects or masks; build them apart")
    if not options.has_classes:
        _check_class_ids(sources)
    unturned = [source for source in sources if source.forbids_turning]
    if unturned and len(unturned) < len(sources) and options.exif:
        raise Ambiguous(
            f"{unturned[0].name} and its annotations take the images as they are stored, and other sources as EXIF "
            "turns them; build them apart",
            [Answer("no image of any source is to be turned", {"exif": False})],
            always_asks=True,
        )


def _check_class_ids(sources: list[Source]) -> None:
    names: dict[int, str] = {}
    for source in sources:
        earlier_ids = {name: number for number, name in names.items()}
        for number, name in source.class_ids.items():
            problem = ""
            if names.setdefault(number, name) != name:
                problem = f"the class id {number} is {name!r} in {source.name}, but {names[number]!r}"
            elif name in earlier_ids and source.class_ids.get(earlier_ids[name]) != name:
                problem = f"the class {name!r} has the id {number} in {source.name}, but {earlier_ids[name]}"
            if problem:
                cure = "build them apart" if source.schema == SEGMENTATION else "number the names with --classes"
                raise DataError(f"{problem} in an earlier source; {cure}")


def _check_vectors(sources: list[Source]) -> None:
    orders: dict[frozenset[str], tuple[str, ...]] = {}
    for source in sources:
        if columns := vector_columns(source.description):
            check_same_order(source.name, columns, orders.setdefault(frozenset(columns), columns))


def _check_keypoints(sources: list[Source]) -> None:
    skeletons = {source.keypoint_names: source.name for source in sources}
    for (names, source), (other_names, other) in itertools.combinations(skeletons.items(), 2):
        if moved := moved_keypoint(names, other_names):
            raise DataError(
                f"{source} has the keypoint {moved[0]!r} where {other} has {moved[1]!r}; export both with the same "
                "keypoints in the same order, or build them apart"
            )


def _check_columns(sources: list[Source], options: ReadOptions) -> None:
    bare = [source for source in sources if not _has_columns(source.description)]
    ungrouped = [source for source in bare if not source.description.group_field]
    if bare and not options.image:
        raise UsageError(f"--no-image needs columns, and {bare[0].name} has none")
    if ungrouped and options.group_column is not None:
        raise UsageError(
            f"--split-by {options.split_by} needs columns, and {ungrouped[0].name} has none; take the group from each "
            "file's name, as in --split-by 'key:([^/]*)_'"
        )
    if bare and options.shard_column and not _has_features(bare[0]):
        raise UsageError(
            f"--shard-by {options.shard_by}: {bare[0].name} has no columns; use --shard-by source or label"
        )


def _has_features(source: Source) -> bool:
    if isinstance(source.description, kinds.FolderDescription):
        return source.description.sidecars is not None
    return isinstance(source.description, kinds.RecordsDescription | kinds.DatasetDescription) and not source.schema


def _has_columns(description: kinds.Description) -> bool:
    if isinstance(description, kinds.FolderDescription):
        return all(subset.labels == "lists" for subset in description.subsets)
    return isinstance(description, kinds.ListDescription | kinds.ParquetDescription)


def _check_labels(sources: list[Source], options: ReadOptions) -> None:
    archives = [one for one in sources if ENDINGS.search(storage.base_name(one.path))]
    bare = [one for one in archives if one.label_type == "none" and one.split and not one.schema]
    share_a_split = len({one.split for one in bare}) < len(bare)
    if share_a_split and options.label_type == "auto" and not options.shard_by:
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
            f"{one} has {first} labels and {other} has {second} labels; make them agree, or read them all alike. "
            "Numbers that are read as names can be joined to others with --class-map 0=cat,1=dog",
            [Answer(f"each label is {MEANINGS[kind]}", {"label_type": kind}) for kind in ("name", "text")],
        )
