"""Every reading flag has an effect on some source, or the build stops."""

from collections.abc import Iterator

from beam_pipeline import storage
from beam_pipeline.errors import UsageError
from beam_pipeline.model.settings import flag_name
from beam_pipeline.sources import description as kinds
from beam_pipeline.sources.arguments import READING_OPTIONS, Named
from beam_pipeline.sources.detect.kinds import Described
from beam_pipeline.sources.detect.question import Ambiguous, Answer
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read.files import ignore_rule
from beam_pipeline.storage.archives import ENDINGS
from beam_pipeline.wording import first_few

_OF_TEXT = ("delimiter", "header", "decimal", "list_encoding")
_OF_PATHS = ("root", "path_pattern", "replace_prefix")
_OF_ROLES = ("path_column", "label_column", "label_type", "split_column", "split_by", "feature")
_OF_FOLDERS = ("ignore", "paired_images")


def check_flags(named: list[Named], options: ReadOptions, found: list[Described], is_first_build: bool) -> None:
    usual, heeded = vars(ReadOptions()), set()
    for origin, one in enumerate(named):
        own = [description for argument, description in found if argument.origin == origin and not one.description]
        by_it = {name for description in own for name in _heeded(one, description)}
        label_type = one.own_options.get("label_type", options.label_type)
        if not any(_has_label_type(description, label_type) for description in own):
            by_it.discard("label_type")
        if own and (
            unused := [name for name, value in one.own_options.items() if value != usual[name] and name not in by_it]
        ):
            raise UsageError(f"the {unused[0]} of {one.name} has no effect on such a source; drop it")
        heeded |= by_it
    if options.has_classes:
        heeded.add("list_encoding")
    given = {name: value for name in READING_OPTIONS if (value := getattr(options, name)) not in (usual[name], [])}
    if given.get("split_column") == "none":  # it asks for nothing
        del given["split_column"]
    if unused := [name for name in given if name not in heeded]:
        first_argument, _ = found[0]
        flags, source = ", ".join(map(flag_name, unused)), first_argument.name
        is_pinned = any(one.description for one in named)
        question = Ambiguous(
            f"{flags} has no effect on {source}, "
            + ("whose description settles how it is read" if is_pinned else "or on any other source"),
            [Answer(f"{flags} is dropped", {name: usual[name] for name in unused})],
        )
        question.may_be_recalled = False
        raise question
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


def _heeded(named: Named, description: kinds.Description) -> Iterator[str]:
    if storage.absolute(named.name) != description.path:  # it was found in a folder or by a glob
        yield "ignore"
    if ENDINGS.search(description.path):  # for the names in a zip
        yield "list_encoding"
    if description.group_field or description.group_pattern:
        yield "split_by"
    yield from _of_kind(description)


def _has_label_type(description: kinds.Description, given: str) -> bool:
    match description:
        case kinds.FolderDescription(lists=(), sidecars=None):
            return given not in ("multi", "multi-hot") and (given == "none" or description.label is not None)
        case kinds.RecordsDescription():
            return given == description.label_type
        case kinds.CifarDescription():
            return given in ("int", "none")
        case kinds.ArrayDescription() | kinds.ParquetDescription():
            return given != "folder"
    return True


def _of_kind(description: kinds.Description) -> Iterator[str]:
    match description:
        case kinds.ListDescription():
            yield from (
                *_OF_ROLES,
                "labels",
                "image",
                *_of_syntax(description.syntax),
                *(["sheet"] if description.second_list and description.second_list.syntax.sheet else []),
            )
            yield from (*_OF_PATHS, "masks", "mask_column") if description.images else ()
            yield from ["shape"] if description.pixels else ()
            yield from ("box_format", "box_units") if description.roles.objects else ()
        case kinds.BoxesDescription():
            yield from (
                *_of_syntax(description.syntax),
                *_OF_PATHS,
                "path_column",
                "split_column",
                "box_format",
                "box_units",
            )
            yield from ["label_column"] if description.columns else ()
        case kinds.FolderDescription():
            yield from (*_OF_FOLDERS, "masks")
            yield from ["root"] if (description.path + "/").startswith(description.key_root.rstrip("/") + "/") else ()
            yield from ["split_column"] if description.split_folders == "follow" else ()
            yield from ["label_type"] if not description.masks else ()
            yield from ("label_column", "feature") if description.sidecars else ()
            yield from (name for one in description.lists for name in _of_kind(one) if name != "labels")
        case kinds.CocoDescription():
            yield from (*_OF_PATHS, *(["split_column"] if description.split_folders == "follow" else []))
        case kinds.ExportDescription():
            yield from (*_OF_PATHS, "list_encoding", *_of_rules(description.rules))
            yield from ["split_column"] if description.split_folders == "follow" else ()
        case kinds.PerImageDescription():
            yield from _of_rules(description.rules)
            yield from ("ignore", "unannotated", *(["split_column"] if description.split_folders == "follow" else []))
        case kinds.YoloDescription():
            yield from ("root", "ignore", "unannotated")
        case kinds.ArrayDescription():
            yield from ("labels", "label_type", "shape", "list_encoding")
        case kinds.ParquetDescription():
            yield from (*_OF_ROLES, *(["mask_column"] if description.mask_column else []))
            yield from ("box_format", "box_units") if description.roles.objects else ()
        case kinds.RecordsDescription():
            yield from ("path_column", "shape", "feature")
            yield from () if description.has_objects else ("label_column", "label_type")
        case kinds.DatasetDescription():
            yield from ("feature", *(["label_type"] if description.labels != "as stored" else []))
        case kinds.CifarDescription():
            yield "label_type"


def _of_syntax(syntax: kinds.ListSyntax) -> tuple[str, ...]:
    if syntax.sheet:
        return "sheet", "header", "decimal"
    return _OF_TEXT if syntax.format == "text" else ("list_encoding",)


def _of_rules(rules: kinds.ExportRules) -> Iterator[str]:
    """A choice is named after the option that can give it."""
    yield from rules.choices
    yield from ["label_type"] if rules.task == "classes" and not rules.is_inferred else ()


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
