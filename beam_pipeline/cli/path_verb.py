import argparse
import os

from beam_pipeline.cli.arguments import add_dataset
from beam_pipeline.cli.output import print_json, to_stdout
from beam_pipeline.dataset.versions import open_version


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)


def run(arguments: argparse.Namespace) -> None:
    version = open_version(arguments.out, arguments.version)
    if arguments.json:
        print_json({"version": version.manifest.version, "path": version.path})
    else:
        with to_stdout() as stream:
            stream.buffer.write(os.fsencode(version.path) + b"\n")  # exactly, for $(shardwright path OUT)
