"""The exports of labelling tools: which format a file has, what it is to give, and where its images are."""

import itertools
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from beam_pipeline.errors import Rejected
from beam_pipeline.model.annotation import DETECTION, SEGMENTATION
from beam_pipeline.model.sample import Sample
from beam_pipeline.sources.description import ExportDescription, ExportRules
from beam_pipeline.sources.detect.draft import last_root
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.locate import locate
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.detect.sampling import SAMPLE_ROWS
from beam_pipeline.sources.detect.signatures import export_format
from beam_pipeline.sources.detect.splits import with_split
from beam_pipeline.sources.read.export import IMAGE_COLUMN
from beam_pipeline.sources.read.exports.labelled import Labelled
from beam_pipeline.sources.read.exports.table import FORMATS
from beam_pipeline.sources.read.paths import PathResolver


def describe_export(argument: Argument) -> ExportDescription:
    rules = ExportRules(format=str(export_format(argument.path)))
    sampled = list(itertools.islice(FORMATS[rules.format].read(argument.path, rules), SAMPLE_ROWS))
    rows = [[one.image] for one in sampled]
    grid = Grid(argument.name, [IMAGE_COLUMN], rows, [one.line for one in sampled], None)
    _, paths = locate([grid], argument, last_root(argument))
    resolver, samples = PathResolver(paths, grid.titles), []
    for row in rows:
        with suppress(Rejected):
            samples.append(Sample(*resolver.of_row(row)))
    description = ExportDescription(path=argument.path, images=paths, rules=with_task(rules, sampled, argument))
    return with_split(description, argument, samples)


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
