import argparse

from beam_pipeline.cli.arguments import add_dataset
from beam_pipeline.cli.build_flags import add_running_arguments, given_options
from beam_pipeline.cli.build_verb import launch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s OUT [options] [-- BEAM_FLAGS]"
    parser.epilog = "These options hold for this run only. To change what is recorded, run `shardwright build`."
    add_dataset(parser, versioned=False)
    parser.add_argument("--max-rejects", metavar="N|P%", help="how many bad rows may be left out")
    parser.add_argument("--preprocess", metavar="FILE.py:NAME", help="needed if the dataset was built with one")
    add_running_arguments(parser.add_argument)


def run(arguments: argparse.Namespace) -> None:
    launch("rebuild", given_options(arguments), arguments)
