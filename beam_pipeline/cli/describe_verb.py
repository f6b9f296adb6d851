import argparse

import msgspec

from beam_pipeline.cli import build_flags
from beam_pipeline.cli.output import print_json, say, short, show
from beam_pipeline.launch.recording import files_among
from beam_pipeline.launch.sources import describe
from beam_pipeline.sources.arguments import READING_OPTIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    build_flags.add_flags(parser)
    parser.usage = "%(prog)s [SPLIT=]SOURCE... [options]"
    parser.epilog = "It takes the flags of `build`, and writes nothing. With -o, it heeds how that dataset was read."


def run(arguments: argparse.Namespace) -> None:
    with build_flags.commands_for("describe", arguments):
        options = build_flags.build_options(arguments, needs_out=False)
        sources = describe(**options)
    # The descriptions take the place of the reading options. The other settings go along, so that none is lost.
    settings = {name: value for name, value in options.items() if name not in (*READING_OPTIONS, "sources", "out")}
    settings |= files_among(settings)
    document = settings | {"sources": [source.description for source in sources]}
    if arguments.json:
        print_json(document)
        return
    show(*msgspec.toml.encode(document).decode().splitlines())
    say(*(f"{short(one.name)} -> {one.split or 'its own splits'}  [{one.in_words()}]" for one in sources))
