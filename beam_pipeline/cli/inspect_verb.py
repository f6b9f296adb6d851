import argparse

from beam_pipeline.cli.arguments import add_dataset, whole_number
from beam_pipeline.cli.output import print_json, short, show, show_table
from beam_pipeline.dataset.manifest import ClassCount
from beam_pipeline.dataset.versions import Version
from beam_pipeline.tools.inspect import (
    DatasetInspection,
    FeatureSummary,
    FilesInspection,
    Inspection,
    inspect_dataset,
    inspect_files,
)
from beam_pipeline.tools.targets import find_target
from beam_pipeline.wording import byte_size, counted

_SHOWN_CLASSES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser, or_files=True)
    parser.add_argument("--samples", type=whole_number(0), default=2, metavar="N", help="records to show (default 2)")


def run(arguments: argparse.Namespace) -> None:
    target = find_target(arguments.out, arguments.version)
    found: DatasetInspection | FilesInspection
    if isinstance(target, Version):
        found = inspect_dataset(target, arguments.samples)
    else:
        found = inspect_files(target, arguments.samples)
    if arguments.json:
        print_json(found)
    elif isinstance(found, DatasetInspection):
        _show_dataset(found)
    else:
        _show_files(found)


def _size(found: Inspection) -> str:
    objects = "" if found.objects is None else f" with {counted(found.objects, 'object')}"
    return f"{counted(found.records, 'record')}{objects} in {counted(found.files, 'file')}, {byte_size(found.bytes)}"


def _show_dataset(found: DatasetInspection) -> None:
    show(f"{short(found.path)}: {_size(found)}; {found.rejected:,} rejected; built {found.created}")
    show_table(found.splits.items())
    show(f"Digest: {found.digest}")
    show(f"TFDS cannot open it: {found.tfds_problem}" if found.tfds_problem else "TFDS can open it.")
    _show_contents(found)


def _show_files(found: FilesInspection) -> None:
    show(f"{_size(found)}; compression: {', '.join(found.compression)}")
    if found.feature_lists:
        show(f"These are SequenceExamples, and only their context is read, not {', '.join(found.feature_lists)}.")
    _show_contents(found)
    for name, shapes in found.likely_shapes.items():
        show("", f"{name} may be bare pixels: {', or '.join(shapes)}")
    show("", "Parse with tf.io.parse_single_example(record, spec):", *f"spec = {found.feature_spec}".split("\n"))


def _show_contents(found: Inspection) -> None:
    show("", "Features")
    show_table((name, feature.type, _length(feature), feature.note) for name, feature in found.features.items())
    if found.classes:
        _show_classes(found.classes, "Classes" if found.objects is None else "Objects by class")
    for number, sample in enumerate(found.samples):
        show("", f"Record {number}")
        show_table((name, str(value)) for name, value in sample.items())


def _show_classes(classes: list[ClassCount], heading: str) -> None:
    title = f"{heading} ({len(classes):,})"
    if len(classes) > _SHOWN_CLASSES:
        title += "; --json lists all"
    show("", title)
    rows = [(item.id, item.name or "", *item.records.values()) for item in classes[:_SHOWN_CLASSES]]
    show_table([("id", "", *classes[0].records), *rows])


def _length(feature: FeatureSummary) -> str:
    length = f"length {feature.length or 'varies'}"
    if feature.always:
        return length
    return f"{length}, not in every record"
