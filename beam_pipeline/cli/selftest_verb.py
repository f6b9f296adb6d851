import argparse
import dataclasses

from beam_pipeline.cli.output import print_json, say, show
from beam_pipeline.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PLACE [-- BEAM_FLAGS]"
    parser.epilog = "It runs two small jobs, and removes what it wrote."
    parser.add_argument("place", metavar="PLACE", help="a folder or bucket that this machine and the workers share")


def run(arguments: argparse.Namespace) -> None:
    from beam_pipeline.launch.selftest import selftest

    passed = selftest(arguments.place, arguments.beam_flags, lambda step: say(f"{step} ..."))
    if arguments.json:
        print_json({"ok": True, **dataclasses.asdict(passed)})
        return
    versions = ", ".join(f"{name} {version}" for name, version in passed.versions.items())
    show(
        "Passed: the build and the rebuild gave the same bytes as on this machine.",
        f"{counted(passed.workers, 'worker')} wrote shards, with the same versions as here ({versions}).",
    )
