import argparse

from beam_pipeline import storage
from beam_pipeline.cli.arguments import add_dataset
from beam_pipeline.cli.output import print_json, show
from beam_pipeline.dataset.history import make_current
from beam_pipeline.dataset.names import version_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser, versioned=False)
    parser.add_argument("version", nargs="?", metavar="VERSION", help="default: the last whole one before the current")


def run(arguments: argparse.Namespace) -> None:
    out = storage.absolute(arguments.out)
    name = make_current(out, arguments.version)
    if arguments.json:
        print_json({"version": version_number(name), "path": storage.join(out, name)})
    else:
        show(f"{name} is now current. The next build starts from it, and from the sources as they are then.")
