"""Every reading flag has an effect on some source, or the build stops."""

from collections.abc import Iterator

from beam_pipeline import storage
from beam_pipeline.errors import UsageError
from beam_pipeline.model.settings import flag_name
from beam_pipeline.sources import description as kinds
from beam_pipeline.sources.arguments import READING_OPTIONS, Named
from beam_pipeline.sources.detect.list_checks import check_list_flags
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Described
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read.files import ignore_rule
from beam_pipeline.storage.archives import ENDINGS
from beam_pipeline.wording import first_few

_OF_TEXT = ("delimiter", "header", "decimal", "list_encoding")
_OF_PATHS = ("root", "path_pattern", "replace_prefix")
_OF_ROLES = ("path_column", "label_column", "split_column", "split_by", "feature")
_OF_BOXES = ("box_format", "box_units")

# The flags that a kind always heeds. `_heeded` adds those that depend on what a source has.
_OF_KIND: dict[type, tuple[str, ...]] = {
    kinds.ListDescription: (*_OF_ROLES, "labels", "image"),
    kinds.BoxesDescription: (*_OF_PATHS, *_OF_BOXES, "path_column", "split_column"),
    kinds.FolderDescription: ("ignore", "paired_images", "masks"),
    kinds.CocoDescription: _OF_PATHS,
    kinds.ExportDescription: (*_OF_PATHS, "list_encoding"),
    kinds.PerImageDescription: ("ignore", "unannotated"),
    kinds.YoloDescription: ("root", "ignore", "unannotated"),
    kinds.ArrayDescription: ("labels", "shape", "list_encoding"),
    kinds.ParquetDescription: _OF_ROLES,
    kinds.RecordsDescription: ("path_column", "shape", "feature"),
    kinds.DatasetDescription: ("feature",),
}
_MAY_FOLLOW_FOLDERS = kinds.FolderDescription, kinds.CocoDescription, kinds.ExportDescription, kinds.PerImageDescription


def check_flags(named: list[Named], options: ReadOptions, found: list[Described], is_first_build: bool) -> None:
    usual, heeded = vars(ReadOptions()), {"list_encoding"} if options.has_classes else set()
    for origin, one in enumerate(named):
        own = [description for argument, description in found if argument.origin == origin and not one.description]
        label_type = one.own_options.get("label_type", options.label_type)
        by_it = {name for description in own for name in _heeded(description, label_type)}
        if any(description.path != storage.absolute(one.name) for description in own):  # found in a folder or by a glob
            by_it.add("ignore")
        unused = [name for name, value in one.own_options.items() if value != usual[name] and name not in by_it]
        if own and unused:
            raise UsageError(f"the {unused[0]} of {one.name} has no effect on such a source; drop it")
        heeded |= by_it
    if options.split_column == "none":  # it asks for nothing
        heeded.add("split_column")
    given = (name for name in READING_OPTIONS if getattr(options, name) not in (usual[name], []))
    if unused := [name for name in given if name not in heeded]:
        flags, is_pinned = ", ".join(map(flag_name, unused)), any(one.description for one in named)
        reason = "whose description settles how it is read" if is_pinned else "or on any other source"
        answer = Answer(f"{flags} is dropped", {name: usual[name] for name in unused})
        first, _ = found[0]
        raise Ambiguous(f"{flags} has no effect on {first.name}, {reason}", [answer], always_asks=True)
    check_list_flags(found)
    _check_features(options, found, is_first_build)
    if is_first_build:  # later, the files that a glob was for may have gone
        _check_globs(named, options, found)


def _check_globs(named: list[Named], options: ReadOptions, found: list[Described]) -> None:
    """A mistyped glob would let in what it was meant to keep out."""
    folders = [storage.absolute(one.name) for one in named]
    if any(isinstance(one, kinds.YoloDescription) for _, one in found) or any(map(storage.has_wildcard, folders)):
        return  # there, a glob may name a folder that is missing, or that lies elsewhere
    folders = [folder for folder in folders if storage.at(folder).is_folder(folder)]
    for glob in options.ignored:
        if not any(any(map(ignore_rule((glob,), one), storage.at(one).names(one))) for one in folders):
            sources = first_few([one.name for one in named], 3)
            raise UsageError(f"--ignore {glob} matches no file of {sources}; correct it, or drop it")


def _heeded(one: kinds.Description, label_type: str) -> Iterator[str]:
    yield from _OF_KIND.get(type(one), ())
    if _takes_label_type(one, label_type):
        yield "label_type"
    if ENDINGS.search(one.path):  # for the names in a zip
        yield "list_encoding"
    if one.group_field or one.group_pattern:
        yield "split_by"
    if isinstance(one, _MAY_FOLLOW_FOLDERS) and one.split_folders == "follow":
        yield "split_column"
    match one:
        case kinds.ListDescription():
            yield from _of_syntax(one.syntax)
            yield from ["sheet"] if one.second_list and one.second_list.syntax.sheet else []
            yield from [*_OF_PATHS, "masks", "mask_column"] if one.images else []
            yield from ["shape"] if one.pixels else []
            yield from _OF_BOXES if one.roles.objects else []
        case kinds.BoxesDescription():
            yield from _of_syntax(one.syntax)
            yield from ["label_column"] if one.columns else []
        case kinds.FolderDescription():
            yield from ["root"] if (one.path + "/").startswith(one.key_root.rstrip("/") + "/") else []
            yield from ["label_column", "feature"] if one.sidecars else []
            yield from (name for inner in one.lists for name in _heeded(inner, label_type) if name != "labels")
        case kinds.ExportDescription() | kinds.PerImageDescription():
            yield from one.rules.choices  # each is named after the option that can give it
        case kinds.ParquetDescription():
            yield from ["mask_column"] if one.mask_column else []
            yield from _OF_BOXES if one.roles.objects else []
        case kinds.RecordsDescription(has_objects=False):
            yield "label_column"


def _takes_label_type(one: kinds.Description, given: str) -> bool:
    match one:
        case kinds.ListDescription():
            return True
        case kinds.FolderDescription(masks=None) if one.sidecars:
            return True
        case kinds.FolderDescription(masks=None):
            return given == "none" or (one.label is not None and given not in ("multi", "multi-hot"))
        case kinds.ExportDescription() | kinds.PerImageDescription():
            return one.rules.task == "classes" and not one.rules.is_inferred
        case kinds.ArrayDescription() | kinds.ParquetDescription():
            return given != "folder"
        case kinds.RecordsDescription(has_objects=False):
            return given == one.label_type or (one.label_list is not None and given in ("multi", "multi-hot"))
        case kinds.DatasetDescription() | kinds.CifarDescription():
            return one.labels != "as stored"
    return False


def _of_syntax(syntax: kinds.ListSyntax) -> tuple[str, ...]:
    if syntax.sheet:
        return "sheet", "header", "decimal"
    return _OF_TEXT if syntax.format == "text" else ("list_encoding",)


def _check_features(options: ReadOptions, found: list[Described], is_first_build: bool) -> None:
    """In a later build, a type may also confirm the change of a feature of records."""
    descriptions = [one for _, description in found for one in (description, *getattr(description, "lists", ()))]
    roles = [one.roles for one in descriptions if isinstance(one, kinds.ListDescription | kinds.ParquetDescription)]
    titles = {title.casefold() for one in roles for title in (*one.features, *one.left_out)}
    has_only_lists = len(roles) == len(descriptions)
    for column, kind in options.feature.items():
        needs_list = has_only_lists or (kind != "skip" and is_first_build)
        if needs_list and column.casefold() not in titles and not column.isdecimal():
            raise UsageError(f"--feature {column}: no list has such a column, apart from its paths, labels and splits")
