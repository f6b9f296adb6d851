import argparse
import dataclasses
import itertools
import shlex

from beam_pipeline import storage
from beam_pipeline.cli.arguments import add_dataset, whole_number
from beam_pipeline.cli.output import print_json, short, show
from beam_pipeline.cli.progress import showing_progress
from beam_pipeline.dataset.versions import Version
from beam_pipeline.errors import UsageError
from beam_pipeline.model.settings import flag_name
from beam_pipeline.tools.containers.folder import ExportFolder
from beam_pipeline.tools.containers.table import CONTAINERS
from beam_pipeline.tools.export import Exported, export
from beam_pipeline.tools.export_items import ExportOptions
from beam_pipeline.tools.targets import find_target
from beam_pipeline.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Parquet, WebDataset and ArrayRecord are written by a Beam job, whose flags go after --."
    add_dataset(parser, or_files=True)
    add = parser.add_argument
    add(
        "-o",
        "--out",
        dest="folder",
        required=True,
        metavar="DIR",
        help="a new or empty folder, or an earlier container's",
    )
    add("--format", choices=("png", "jpeg", *CONTAINERS), help="default: stored files as they are, bare pixels as PNG")
    add("--limit", type=whole_number(1), metavar="N", help="stop after N records")
    add("--split", metavar="NAME", help="only this split")
    add("--workers", type=whole_number(1), metavar="N", help="processes for a container (default: one for each core)")
    add = parser.add_argument_group("for other tools' files").add_argument
    add("--shape", metavar="HxWxC", help="of bare pixels, where the records do not say")
    add("--value-range", metavar="LOW,HIGH", help="black and white in float pixels (default: from the first records)")
    add("--image-feature", metavar="NAME", help="default: the largest")
    add("--label-feature", metavar="NAME", help="default: the one called label")


def run(arguments: argparse.Namespace) -> None:
    done = _to_container(arguments) if arguments.format in CONTAINERS else _to_files(arguments)
    if arguments.json:
        print_json(done)
        return
    show(f"Exported {counted(done.exported, 'record' if done.shards else 'image')} to {short(done.path)}")
    if done.shards:
        show(f"Shards: {done.shards_written:,} written, {done.shards - done.shards_written:,} kept")
    if done.lists:
        sources = ["=".join(filter(None, pair)) for pair in itertools.zip_longest(done.splits, map(short, done.lists))]
        show(f"Build: {shlex.join(['shardwright', 'build', *sources, '-o', 'OUT', *map(short, done.build_flags)])}")


def _to_files(arguments: argparse.Namespace) -> Exported:
    if arguments.beam_flags or arguments.workers:
        raise UsageError(f"--workers and Beam's flags go with --format {'|'.join(CONTAINERS)}; image files need no job")
    given = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(ExportOptions)}
    target = find_target(arguments.out, arguments.version)
    return export(target, storage.absolute(arguments.folder), ExportOptions(**given))


def _to_container(arguments: argparse.Namespace) -> Exported:
    for name in ("limit", "shape", "value_range", "image_feature", "label_feature"):
        if getattr(arguments, name) is not None:
            raise UsageError(
                f"--format {arguments.format} copies a dataset shard for shard, so {flag_name(name)} cannot apply"
            )
    # Beam is slow to import, and image files need none of it.
    from beam_pipeline.launch.export import run_export
    from beam_pipeline.launch.waiting import waiting_runner

    runner = waiting_runner("export", arguments.beam_flags, [*arguments.out, arguments.folder])
    version = find_target(arguments.out, arguments.version)
    if not isinstance(version, Version):
        raise UsageError(
            f"--format {arguments.format} needs a dataset; make one of these files with `shardwright build`"
        )
    folder = ExportFolder(storage.absolute(arguments.folder), version, arguments.format, arguments.split)
    with showing_progress() as callbacks:
        return run_export(folder, runner, arguments.workers, callbacks)
