"""The command line: a module per verb, and the only code that prints."""

import argparse
import atexit
import difflib
import io
import logging
import os
import re
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from beam_pipeline import __version__
from beam_pipeline.cli.output import print_json, say, show
from beam_pipeline.errors import Question, ShardwrightError, UsageError

# Only the chosen verb's module is imported, so the tools start without Beam.
VERBS = {
    "build": "turn label lists, folders or arrays into sharded TFRecords; run it again to rebuild",
    "rebuild": "build again, from the sources and options that the dataset records",
    "describe": "print how each source would be read, as TOML that --config accepts",
    "list": "write the label list of a folder",
    "inspect": "show counts, classes, features and sample records",
    "verify": "check every record, hash and index",
    "export": "write the records as image files and a label list, or as Parquet, WebDataset or ArrayRecord",
    "report": "write one HTML page about a dataset",
    "audit": "find near-duplicates, leaks, conflicting labels and blank images, and measure the channels",
    "versions": "list the versions, and mark the current one",
    "tag": "give a version a name, which keeps it from being pruned; or list the names",
    "diff": "show what changed between two versions",
    "prune": "delete old versions",
    "rollback": "make another version the current one",
    "path": "print the folder of the current version",
    "selftest": "show that a runner and a store give the same bytes as this machine",
}
_TAKE_BEAM_FLAGS = ("build", "rebuild", "describe", "export", "audit", "selftest")


def _top_parser() -> argparse.ArgumentParser:
    """For --help and --version, and to refuse what is no verb."""
    parser = argparse.ArgumentParser(prog="shardwright", description="Turn labelled images into sharded TFRecords.")
    parser.add_argument("--version", action="version", version=f"shardwright {__version__}")
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    for verb, summary in VERBS.items():
        verbs.add_parser(verb, help=summary)
    return parser


def _parse(words: list[str]) -> argparse.Namespace:
    verb = words[0] if words and words[0] in VERBS else _top_parser().parse_args(words).verb
    summary = VERBS[verb]
    parser = Parser(prog=f"shardwright {verb}", description=f"{summary[:1].upper()}{summary[1:]}.", allow_abbrev=False)
    module = import_module(f"{__name__}.{verb}_verb")
    parser._negative_number_matcher = re.compile(r"-\.?[0-9]")  # so that -1000,2000 is a value, and no flag
    module.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.add_argument("--verbose", action="store_true", help="show logs and tracebacks")
    end = words.index("--") if verb in _TAKE_BEAM_FLAGS and "--" in words else len(words)
    arguments = parser.parse_intermixed_args(words[1:end])
    arguments.run, arguments.parser, arguments.beam_flags = module.run, parser, words[end + 1 :]
    return arguments


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if unknown := re.match(r"unrecognized arguments: (?P<flag>-[^\s=]*)", message):
            if close := difflib.get_close_matches(unknown["flag"], self._option_string_actions, 1, 0.75):
                message += f"; did you mean {close.pop()}?"
            elif self.prog.endswith(" rebuild"):
                message += "; to change a recorded option, run `shardwright build` with it once"
            elif self.prog.endswith(" build"):
                message += "; Beam's flags go after --"
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def _set_noise(is_verbose: bool) -> None:
    if is_verbose:
        logging.basicConfig(level=logging.INFO)
        return
    logging.getLogger().addHandler(logging.NullHandler())
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("PYTHONWARNINGS", "ignore")


def run(words: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        arguments = _parse(list(words))
        status = int(arguments.run(arguments) or 0)
        show()  # flushes whatever a verb wrote by itself
        return status
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    except (ShardwrightError, OSError) as error:
        if "--verbose" in words:
            say(*traceback.format_exc().rstrip().split("\n"))
        _report(error, "--json" in words)
        return 2 if isinstance(error, UsageError | Question) else 1


def _report(error: ShardwrightError | OSError, wants_json: bool) -> None:
    first, *others = error.lines() if isinstance(error, ShardwrightError) else [str(error)]
    say(f"error: {first}", *others)
    if not wants_json:
        return
    document = {}
    if isinstance(error, Question):
        document = {"choices": [{"reading": one.reading, "command": one.command} for one in error.choices]}
    elif isinstance(error, ShardwrightError) and error.result:
        document = error.result.as_dict()
    with suppress(ShardwrightError, OSError):  # the error may be that stdout cannot be written
        print_json(document | {"error": str(error)})


def _replace_closed_streams() -> None:
    """Python gives None for a stream that is closed, and would drop the result in silence."""
    if sys.stdout is None:
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")  # so every write fails
    if sys.stderr is None:
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")


def main() -> NoReturn:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would only spin while NumPy loads
    _replace_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    _set_noise("--verbose" in sys.argv)
    try:
        os.getcwd()
    except FileNotFoundError:  # a scheduler may have removed it, and then even some imports fail
        os.chdir("/")
        import_module("beam_pipeline.storage").working_folder_is_gone.set()
    status = run(sys.argv[1:])
    # A failed runner can leave threads that never end, and taking Beam's modules apart is slow.
    atexit._run_exitfuncs()
    os._exit(status)
