import argparse
import dataclasses
import itertools
import shlex

from beam_pipeline import storage
from beam_pipeline.cli.output import add_dataset, print_json, short, show, whole_number
from beam_pipeline.tools.export import export
from beam_pipeline.tools.export_items import ExportOptions
from beam_pipeline.tools.targets import find_target
from beam_pipeline.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser, or_files=True)
    add = parser.add_argument
    add("-o", "--out", dest="folder", required=True, metavar="DIR", help="a new or empty folder")
    add("--format", choices=("png", "jpeg"), help="default: stored files as they are, bare pixels as PNG")
    add("--limit", type=whole_number(1), metavar="N", help="stop after N records")
    add("--split", metavar="NAME", help="only this split")
    add = parser.add_argument_group("for other tools' files").add_argument
    add("--shape", metavar="HxWxC", help="of bare pixels, where the records do not say")
    add("--value-range", metavar="LOW,HIGH", help="black and white in float pixels (default: from the first records)")
    add("--image-feature", metavar="NAME", help="default: the largest")
    add("--label-feature", metavar="NAME", help="default: the one called label")


def run(arguments: argparse.Namespace) -> None:
    options = ExportOptions(
        **{field.name: getattr(arguments, field.name) for field in dataclasses.fields(ExportOptions)}
    )
    done = export(find_target(arguments.out, arguments.version), storage.absolute(arguments.folder), options)
    if arguments.json:
        print_json(done)
        return
    sources = ["=".join(filter(None, pair)) for pair in itertools.zip_longest(done.splits, map(short, done.lists))]
    command = ["shardwright", "build", *sources, "-o", "OUT", *map(short, done.build_flags)]
    show(f"Exported {counted(done.exported, 'image')} to {short(done.path)}", f"Build: {shlex.join(command)}")
