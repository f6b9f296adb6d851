"""The exports of labelling tools: which format a file has, what it is to give, and where its images are."""

import itertools
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected, UsageError
from beam_pipeline.model.annotation import DETECTION, SEGMENTATION
from beam_pipeline.model.sample import Sample
from beam_pipeline.model.settings import flag_name
from beam_pipeline.sources.description import ExportDescription, ExportRules, ImagePaths
from beam_pipeline.sources.detect.draft import last_root
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.locate import locate
from beam_pipeline.sources.detect.probe import probe
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.run_order import find_run_order
from beam_pipeline.sources.detect.sampling import SAMPLE_ROWS
from beam_pipeline.sources.detect.search import Search
from beam_pipeline.sources.detect.signatures import export_format
from beam_pipeline.sources.detect.splits import named_split, with_split
from beam_pipeline.sources.names import is_training, stem_of
from beam_pipeline.sources.options import CHOICES
from beam_pipeline.sources.read.export import (
    IMAGE_COLUMN,
    ORIGINAL_NAMES,
    SUBSET_COLUMN,
    cells_of,
    names_a_split,
    segments_folder,
)
from beam_pipeline.sources.read.exports.labelled import NO_CLASS, Candidates, Labelled
from beam_pipeline.sources.read.exports.table import FORMATS, RUN_LENGTHS
from beam_pipeline.sources.read.paths import ANY_FOLDER, PathResolver

# For each option that a format can leave open: the question, and what an answer means.
_QUESTIONS = {
    "label_column": ("several things could be the class", "the class is {}"),
    "path_column": ("several fields could name the image", "{} names the image"),
    "annotation": ("some images were annotated more than once", "the {} annotation of each counts"),
}


def describe_export(argument: Argument) -> ExportDescription:
    path, options, once = argument.path, argument.options, argument.context.once
    rules = ExportRules(format=str(once(("export", path), lambda: export_format(path))))
    tool = FORMATS[rules.format]
    rules = _with_candidates(_with_choices(rules, list_encoding=options.list_encoding), argument)
    sampled = once(("sampled", path, str(rules)), lambda: list(itertools.islice(tool.read(path, rules), SAMPLE_ROWS)))
    if not any(one.image for one in sampled):
        problem = next((f" ({one.problem})" for one in sampled if one.problem), "")
        raise DataError(f"{argument.name} is read as {tool.title}, but names no image{problem}")
    if rules.task == "classes" and options.label_type == "auto":
        rules = replace(rules, has_several_classes=any(len(one.tags) > 1 for one in sampled))
    else:
        rules = with_task(rules, sampled, argument)
    rules = _with_segments(_with_unannotated(rules, sampled, argument), sampled, argument)
    rules, grid, paths = _with_images(rules, sampled, argument)
    images = images_of_rows(grid, paths)
    if rules.format == RUN_LENGTHS and rules.task != "classes":
        order = find_run_order(argument, ((image.path, sampled[row]) for row, image in images.items()))
        rules = _with_choices(rules, run_order=order)
    description = ExportDescription(path=path, images=paths, rules=rules)
    return description if _follows_subsets(sampled, argument) else with_split(description, argument, images.values())


def images_of_rows(grid: Grid, paths: ImagePaths) -> dict[int, Sample]:
    """By the place of each row that has a sound path."""
    resolver, images = PathResolver(paths, grid.titles), {}
    for place, row in enumerate(grid.rows):
        with suppress(Rejected):
            images[place] = Sample(*resolver.of_row(row))
    return images


def unannotated_question(problem: str, may_keep: bool) -> Ambiguous:
    skip = Answer("those images are left out", {"unannotated": "skip"})
    keep = Answer("they are kept, without objects", {"unannotated": "keep"})
    return Ambiguous(problem, [skip, keep] if may_keep else [skip])


def _with_choices(rules: ExportRules, **choices: str | None) -> ExportRules:
    return replace(rules, choices=rules.choices | {name: value for name, value in choices.items() if value})


def _with_candidates(rules: ExportRules, argument: Argument) -> ExportRules:
    """With one of each option's candidates, and with the task, if the chosen classes are those of whole images."""
    path, options, find = argument.path, argument.options, FORMATS[rules.format].candidates
    if find is None:
        return rules
    found = argument.context.once(("candidates", path, str(rules)), lambda: find(path, rules))
    of_objects = [] if options.label_type in ("name", "multi") else found.of_objects
    of_images = [] if options.schema in (DETECTION, SEGMENTATION) else found.of_images
    if found.is_unpaired and of_objects and options.label_column not in of_images:
        _check_paired(argument, found, of_images)
    classes = [one for one in dict.fromkeys(of_objects + of_images) if one != options.split_by]
    chosen = {name: _chosen(name, some, argument) for name, some in {**found.others, "label_column": classes}.items()}
    rules, column = _with_choices(rules, **chosen), chosen["label_column"]
    if column in of_images and column not in of_objects:
        return replace(rules, task="classes", is_inferred=not found.of_objects and options.label_type == "auto")
    return rules


def _check_paired(argument: Argument, found: Candidates, of_images: list[str]) -> None:
    """Naming an image does not say that the objects are on it. The user must name the two together."""
    image, column = argument.options.path_column, argument.options.label_column
    if image is not None and column is not None:
        return
    images = [_chosen("path_column", found.others["path_column"], argument)] if image else found.others["path_column"]
    columns = [_chosen("label_column", found.of_objects, argument)] if column else found.of_objects
    answers = []
    for image, column in itertools.product(images, columns):
        regions = "the regions" if column == NO_CLASS else f"the regions of {column}"
        reading = f"{regions} are drawn on {image}, and only they are read"
        answers.append(Answer(reading, {"path_column": image, "label_column": column}))
    if argument.options.label_column is None:
        answers += [Answer(f"the class is {one}", {"label_column": one}) for one in of_images]
    raise Ambiguous(f"{argument.name} has several images in a task, and does not say which a region is on", answers)


def _chosen(option: str, candidates: list[str], argument: Argument) -> str | None:
    if (given := getattr(argument.options, option)) is not None:
        known = {NO_CLASS, *candidates, *",".join(candidates).split(",")}  # several may give the classes together
        if option not in CHOICES and given not in known and not set(str(given).split(",")) <= known:
            raise UsageError(f"{flag_name(option)} {given}: {argument.name} has only {', '.join(candidates) or 'none'}")
        return str(given)
    if len(candidates) > 1:
        problem, reading = _QUESTIONS[option]
        answers = (
            Answer("all objects are of one class" if one == NO_CLASS else reading.format(one), {option: one})
            for one in candidates
        )
        raise Ambiguous(f"{argument.name}: {problem}", answers)
    return next(iter(candidates), None)


def _with_unannotated(rules: ExportRules, sampled: list[Labelled], argument: Argument) -> ExportRules:
    given, read = argument.options.unannotated, FORMATS[rules.format].read
    is_blank = all(one.is_unannotated for one in sampled)
    if given != "keep" and is_blank and all(one.is_unannotated for one in read(argument.path, rules)):
        raise DataError(
            f"{argument.name} has no annotated image, and predictions, drafts and cancelled tasks are not read; "
            "accept or submit them in the labelling tool, and export again"
        )
    bare = next((one for one in sampled if one.is_unannotated and not one.is_cancelled), None)
    if bare and not given:
        problem = f"{argument.name} has no annotations for some images, such as {bare.image}"
        raise unannotated_question(problem, may_keep=rules.task != "classes")
    return _with_choices(rules, unannotated=given)


def _with_segments(rules: ExportRules, sampled: list[Labelled], argument: Argument) -> ExportRules:
    """Pictures of segments lie in a folder of the file's own name, beside it or one level up."""
    if not (names := [one.segments for one in sampled if one.segments][:20]):
        return rules
    own, given = stem_of(storage.base_name(argument.path)), argument.options.masks
    for folder in [own, f"../{own}"] if given is None else [storage.absolute(given)]:
        if any(storage.exists(storage.join(segments_folder(argument.path, folder), name)) for name in names):
            return _with_choices(rules, masks=folder)
    raise DataError(
        f"{argument.name}: the pictures of its segments, such as {names[0]}, are not in {given or own}; "
        "name their folder with --masks"
    )


def _with_images(
    rules: ExportRules, sampled: list[Labelled], argument: Argument
) -> tuple[ExportRules, Grid, ImagePaths]:
    """A tool may have renamed what was uploaded, and the files may have either name."""
    titles = list(dict.fromkeys([IMAGE_COLUMN, SUBSET_COLUMN, *sampled[0].fields]))
    namings = [rules]
    if any(one.original_name not in ("", one.image) for one in sampled):
        namings.append(_with_choices(rules, **ORIGINAL_NAMES))
    found: list[tuple[ExportRules, Grid, ImagePaths]] = []
    errors = []
    for naming in namings:
        rows = [cells_of(one, titles, naming) for one in sampled]
        grid = Grid(argument.name, titles, rows, [one.line for one in sampled], None)
        try:
            paths = _located(grid, naming, argument) if naming is rules else _located_originals(grid, argument)
            found.append((naming, grid, paths))
        except DataError as error:
            errors.append(error)
    if not found:
        raise max(errors, key=lambda error: len(getattr(error, "answers", ())))
    hits = [len(probe(grid, paths).hits) for _, grid, paths in found]
    return found[hits.index(max(hits))]


def _located_originals(grid: Grid, argument: Argument) -> ImagePaths:
    """If the upload changed every name, only a listing finds the files."""
    known, given = last_root(argument), argument.options.root
    try:
        paths = locate([grid], argument.with_options(path_column=IMAGE_COLUMN), known).paths
    except DataError:
        root = storage.absolute(given) if given else known or storage.parent(argument.path)
        paths = ImagePaths(column=IMAGE_COLUMN, root=root, pattern=ANY_FOLDER + "{}", was_uploaded=True)
        if not probe(grid, paths).is_mostly_found:
            raise
    return replace(paths, was_uploaded=True)


def _located(grid: Grid, rules: ExportRules, argument: Argument) -> ImagePaths:
    """Pictures of segments may have the very names of the images."""
    known, argument = last_root(argument), argument.with_options(path_column=IMAGE_COLUMN)
    if "masks" not in rules.choices:
        return locate([grid], argument, known).paths
    segments, home = segments_folder(argument.path, rules.choices["masks"]), storage.parent(argument.path)
    if argument.options.root is None and not known:
        places = Search(argument, home).places(grid, ImagePaths(column=IMAGE_COLUMN, root=home))
        others = [one for one in places if one.paths.root != segments]
        if len(others) == 1 and len(places) > 1:
            return others[0].with_suffixes(argument.name)
    if (paths := locate([grid], argument, known).paths).root == segments:
        raise DataError(f"{argument.name}: only the pictures of its segments were found; give the images with --root")
    return paths


def _follows_subsets(sampled: list[Labelled], argument: Argument) -> bool:
    """If the sampled images are all in the default subset, later ones may not be."""
    if argument.split or argument.options.split_column in ("none", "folder") or not any(one.subset for one in sampled):
        return False
    if any(names_a_split(one.subset) for one in sampled):
        return True
    return len(sampled) == SAMPLE_ROWS and is_training(named_split(argument) or "train")


def with_task(rules: ExportRules, sampled: Iterable[Labelled], argument: Argument) -> ExportRules:
    """Objects or classes, whichever the images have. If they have both, the user chooses."""
    options, sampled = argument.options, list(sampled)
    has_several = any(len(one.tags) > 1 for one in sampled)
    if options.schema in (DETECTION, SEGMENTATION):
        return replace(rules, task=options.schema)
    if options.label_type in ("name", "multi"):
        return replace(rules, task="classes", has_several_classes=options.label_type == "multi")
    if not any(one.tags for one in sampled):
        return replace(rules, is_inferred=True)
    if not any(one.objects for one in sampled):
        return replace(rules, task="classes", has_several_classes=has_several, is_inferred=True)
    raise Ambiguous(
        f"{argument.name} has both objects and classes of whole images, and a dataset holds one or the other",
        [
            Answer("the objects are read", {"schema": DETECTION}),
            Answer("the classes of the images are read", {"label_type": "multi" if has_several else "name"}),
        ],
    )
