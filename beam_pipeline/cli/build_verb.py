import argparse
import gc
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from beam_pipeline.cli.build_flags import add_arguments, build_options, commands_for
from beam_pipeline.cli.build_summary import show_summary, shown_rejects, source_lines
from beam_pipeline.cli.output import print_json, say
from beam_pipeline.cli.progress import showing_progress
from beam_pipeline.errors import ShardwrightError
from beam_pipeline.launch.progress import Callbacks
from beam_pipeline.model.result import BuildResult
from beam_pipeline.workers.capacity import usable_cores
from beam_pipeline.workers.process import Child, started_early

__all__ = ["add_arguments", "run"]

# Beam imports these if it can, which is slow. No build needs the first, and only a cluster's staging the others.
_BEAMS_EXTRAS = ("bson", "pandas", "pymongo")
_BEAMS_BUCKETS = ("apache_beam.io.aws.s3filesystem", "apache_beam.io.gcp.gcsio")
_EARLY_WORKERS = 4  # a small build needs no more


def run(arguments: argparse.Namespace) -> None:
    with commands_for("build", arguments):
        launch("build", build_options(arguments), arguments)


@contextmanager
def _hidden(packages: Iterable[str]) -> Iterator[None]:
    """Within the block they seem not to be installed."""
    hidden = [name for name in packages if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


def _start_workers_early(options: dict[str, Any]) -> None:
    """They load their own modules while this process loads Beam."""
    wanted = options.get("workers") or usable_cores()
    if isinstance(wanted, int) and wanted > 1 and not options.get("beam_args") and "apache_beam" not in sys.modules:
        started_early.extend(Child("beam_pipeline.steps.write.shard") for _ in range(min(wanted, _EARLY_WORKERS)))


def launch(verb: Literal["build", "rebuild"], options: dict[str, Any], arguments: argparse.Namespace) -> None:
    started = time.monotonic()
    _start_workers_early(options)
    # Beam's import makes a great many objects that live for ever; the collector need not visit them.
    gc.disable()
    with _hidden(_BEAMS_EXTRAS if options.get("beam_args") else _BEAMS_EXTRAS + _BEAMS_BUCKETS):
        from beam_pipeline.launch import job

    gc.freeze()
    gc.set_threshold(200_000, 50, 100)
    gc.enable()
    try:
        with showing_progress() as callbacks:
            if arguments.quiet:
                callbacks = Callbacks(on_warning=None if arguments.json else callbacks.on_warning)
            result: BuildResult = getattr(job, verb)(**options, **vars(callbacks))
    except ShardwrightError as error:
        if error.result:
            say(*source_lines(error.result), *shown_rejects(error.result))
        raise
    except KeyboardInterrupt:
        say("The last version is whole, and the next build resumes. A job on a cluster goes on until it is cancelled.")
        raise
    if not arguments.quiet:
        if not arguments.json:
            show_summary(result, str(options["out"]), time.monotonic() - started)
        say(*shown_rejects(result))
    if callbacks.on_warning:
        for warning in result.warnings:
            callbacks.on_warning(warning)
    if arguments.json:  # last, for schedulers that take the last line of both streams
        print_json(result.as_dict())
