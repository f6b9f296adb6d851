"""Assemble the graph and run it."""

import dataclasses
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager
from typing import Any

import apache_beam as beam
import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.head import read_head
from beam_pipeline.dataset.manifest import SourceInfo
from beam_pipeline.dataset.names import BUILDS
from beam_pipeline.dataset.requests import read_request, recorded_form
from beam_pipeline.dataset.spec import Spec
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.errors import Choice, Question, SharedGroups, UsageError
from beam_pipeline.launch.commands import with_commands
from beam_pipeline.launch.in_memory import is_in_memory, saved
from beam_pipeline.launch.notebook import in_notebook
from beam_pipeline.launch.outcome import wait_for_result
from beam_pipeline.launch.progress import Callbacks
from beam_pipeline.launch.recording import (
    files_among,
    last_build_of,
    not_at_default,
    options_of,
    options_of_run,
    request_of,
    with_absolute_choices,
    with_descriptions,
)
from beam_pipeline.launch.runners import Runner, choose_runner
from beam_pipeline.launch.sources import settings_of, spec_for, take_fields
from beam_pipeline.launch.watch import Watcher
from beam_pipeline.model.preprocess import Preprocess
from beam_pipeline.model.result import BuildResult
from beam_pipeline.sources.arguments import Named, named_sources
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read.class_names import check_first_class, check_given_classes, known_classes
from beam_pipeline.sources.read.source import Source
from beam_pipeline.sources.resolve import resolve_sources
from beam_pipeline.steps.plan.plan import check_forms
from beam_pipeline.steps.run import DEFAULT_MAX_SHRINK, Run
from beam_pipeline.storage import archives
from beam_pipeline.storage.archives import ArchiveSetup
from beam_pipeline.transforms.graph import BuildDataset
from beam_pipeline.transforms.read import ReadSources

_LOCAL_BUCKETS = 32  # one machine gains nothing from more, and small batches cost more for each row
_WAYS_OUT = {"drop": "their training rows are to be left out", "keep": "these groups may be in several splits"}


def build(
    sources: Any,
    out: str | os.PathLike[str],
    spec: Spec | None = None,
    *,
    full: bool = False,
    checksum: bool = False,
    dry_run: bool = False,
    max_shrink: str = DEFAULT_MAX_SHRINK,
    keep: int | None = None,
    fail_on_leakage: bool = False,
    renumber_classes: bool = False,
    workers: int | None = None,
    beam_args: Sequence[str] = (),
    wait: bool = True,
    on_progress: Callable[[int, int | None], None] | None = None,
    on_submit: Callable[[str], None] | None = None,
    on_warning: Callable[[str], None] | None = None,
    **options: Any,
) -> BuildResult:
    """Build the next version of the dataset in `out`, redoing only what changed.

    `sources` is one `[SPLIT=]SOURCE`, a list of them, or a dict from split to sources. In place of its path, a
    source may be a dict of its `path`, its `split` and reading options of its own. It may also be
    a NumPy array of images, a pair (images, labels), or a DataFrame or Arrow table of paths. Every flag of
    `shardwright build` is a keyword argument: `size=224`, `shuffle=False`, `root="images"`. Those that are fields
    of `Spec` overrule `spec`. `on_progress(done, total)` is called several times a second, with no total while rows
    are being listed; `on_submit(link)` once Dataflow has the job; `on_warning(text)` for a warning that should not
    wait for the result, which has it too.

    Raises `Question` if a source can be read in several ways, and else `UsageError`, `DataError` or another
    `ShardwrightError`; a refused build's counts are in its `result`.
    """
    given = {"out": out, **not_at_default(spec or Spec()), **options, "beam_args": beam_args}
    spec, reading = settings_of(spec or Spec(), options)
    if options:
        raise TypeError(f"build() got an unexpected keyword argument {min(options)!r}")
    run = Run(
        out=storage.absolute(out),
        spec=spec,
        full=full,
        checksum=checksum,
        dry_run=dry_run,
        max_shrink=max_shrink,
        keep=keep,
        fail_on_leakage=fail_on_leakage,
        renumber_classes=renumber_classes,
        workers=workers,
    )
    with ExitStack() as stack:
        if is_in_memory(sources):
            if not wait:
                raise UsageError("data in memory is gone when the call returns; save it to files, or drop wait=False")
            run.check_destination()
            files, reading = stack.enter_context(saved(sources, reading, run))
            named = named_sources(files)
        else:
            named = named_sources(sources)
            run = dataclasses.replace(run, request=request_of(named, reading, files_among(given), run))
        progress = stack.enter_context(in_notebook(on_progress))
        try:
            return _launch(run, named, reading, beam_args, wait, Callbacks(progress, on_submit, on_warning))
        except Question as question:
            if is_in_memory(sources):  # its files are gone, so only the options can be offered
                choices = [choice._replace(sources=sources) for choice in question.choices]
                raise question.with_choices(choices) from None
            raise with_commands(question, "build", given | options_of_run(run)) from None


def rebuild(out: str, *, beam_args: Sequence[str] = (), wait: bool = True, **given: Any) -> BuildResult:
    """Build as the current version was built. `given` overrules the recorded options, for this run only."""
    out = storage.absolute(out)
    read_head(out)  # refuses a version's own folder
    request = read_request(out, open_version(out))
    if (recorded := request.options.get("preprocess")) and "preprocess" not in given:
        raise UsageError(
            f"{out} was built with the function {Preprocess.of(recorded).name!r}, and no code runs merely because a "
            "dataset names it; add --preprocess FILE.py:NAME"
        )
    if "preprocess" in given and not recorded:
        raise UsageError(f"{out} was built without --preprocess; to add it, run `shardwright build`")
    options = options_of(request) | given
    callbacks = Callbacks(**take_fields(options, Callbacks))
    asked = {"out": out, **options, "beam_args": beam_args}
    spec, reading = settings_of(Spec(), options)  # first, since `Run` has a `label_type` too
    run = Run(out=out, spec=spec, request=request, **options)
    # The paths in a list may start at the folder that the build was run from.
    with chdir(request.working_folder if os.path.isdir(request.working_folder) else "/"):
        try:
            return _launch(run, named_sources(request.sources), reading, beam_args, wait, callbacks, is_rebuild=True)
        except Question as question:
            raise with_commands(with_absolute_choices(question), "build", asked) from None


def _launch(
    run: Run,
    named: list[Named],
    options: ReadOptions,
    beam_args: Sequence[str],
    wait: bool,
    callbacks: Callbacks,
    is_rebuild: bool = False,
) -> BuildResult:
    places = [run.out, options.root, *(one.name for one in named), *(one.own_options.get("root") for one in named)]
    runner = choose_runner(beam_args, [os.fspath(path) for path in places if path])
    if not wait:
        runner.check_outlives_launcher()
    runner.configure_file_systems()
    run.check_destination()  # the first step does so too, but on a cluster that is minutes later
    with _archive_setup(run, options) as setup:
        last_build = last_build_of(run.out, run.request if is_rebuild else None)
        reading = resolve_sources(named, options, run.out, last_build, setup, is_rebuild)
        found, spec = reading.sources, spec_for(run.spec, reading)
        check_forms({source.form for source in found}, spec)
        check_given_classes(found, spec.classes or (), spec.label_offset)
        if not (is_rebuild or last_build.summaries):  # a dataset that exists keeps its ids
            check_first_class(found, options, spec.label_offset)
        read_from = [place for source in found for place in source.places()]
    runner.check_paths([*read_from, run.out])
    if run.dry_run:
        runner = choose_runner((), ())
    has_groups = any(map(_has_groups, found))
    if spec.shared_groups != "stop" and not has_groups:
        raise UsageError("--shared-groups needs --split-by")
    declared = [options.feature, *(one.own_options.get("feature", {}) for one in named)]
    label_types = {one.own_options.get("label_type", options.label_type) for one in named} - {"none"}
    run = dataclasses.replace(
        run,
        spec=spec,
        workers=run.workers or runner.default_workers(),
        sources=[SourceInfo(source.name, source.split, source.in_words()) for source in found],
        source_paths=tuple(source.path for source in found),
        has_archives=any(source.archives for source in found),
        has_remote_images=any(map(storage.is_remote, read_from)),
        request=run.request and recorded_form(with_descriptions(run.request, reading.recorded), run.out),
        known_classes=known_classes(found, options.has_classes),
        has_declared_classes=any(source.declares_classes for source in found),
        known_ids={number: name for source in found for number, name in source.class_ids.items()},
        classes_state_zero=options.classes_state_zero,
        keypoint_names=max((source.keypoint_names for source in found), key=len),
        label_type=label_types.pop() if len(label_types) == 1 else options.label_type,
        feature_types={str(column): kind for types in declared for column, kind in types.items()},
        label_kind=next((source.label_type for source in found if source.label_type != "none"), ""),
        list_encoding=options.list_encoding,
        has_groups=has_groups,
    )
    with tempfile.TemporaryDirectory() as scratch, _asking_about_groups(named):
        result = _run_job(run, found, runner, scratch, wait, callbacks)
    result.warnings += runner.warnings
    return result


def _has_groups(source: Source) -> bool:
    descriptions = (source.description, *getattr(source.description, "lists", ()))
    has_column = any(roles.group for one in descriptions if (roles := getattr(one, "roles", None)))
    return has_column or bool(source.description.group_field or source.description.group_pattern)


@contextmanager
def _asking_about_groups(named: list[Named]) -> Iterator[None]:
    """Only an error's text comes back from a worker, and it ends with the ways that would work."""
    try:
        yield
    except SharedGroups as error:
        problem, _, ways = str(error).rpartition(", or use --shared-groups ")
        sources = [one.as_given() for one in named]
        choices = [Choice(_WAYS_OUT[way], sources, {"shared_groups": way}, []) for way in ways.split(" or ")]
        raise Question(f"{problem}, or say what becomes of them", [], choices) from None


@contextmanager
def _archive_setup(run: Run, options: ReadOptions) -> Iterator[ArchiveSetup]:
    """The indexes of archives that are no longer read are deleted, and so is the work of a build that fails here."""
    indexes = storage.join(run.out, BUILDS, "archives")
    setup = ArchiveSetup(run.work, indexes, options.list_encoding, run.id)
    if run.dry_run:
        setup = ArchiveSetup(encoding=options.list_encoding, build=run.id)
    store, before = storage.at(indexes), archives.setup.set(setup)
    known = set() if run.dry_run else {storage.join(indexes, name) for name in store.children(indexes)}
    try:
        yield setup
    except BaseException:
        if setup.used and not run.dry_run:
            for new in set(map(setup.index_path, setup.used)) - known:
                store.delete(new)
            workspace.remove_work(run.work)
            for folder in (indexes, storage.parent(indexes), run.out):
                store.remove_if_empty(folder)
        raise
    finally:
        archives.setup.reset(before)
    for stale in known - set(map(setup.index_path, setup.used)):
        store.delete(stale)


def _pipeline(run: Run, sources: list[Source], runner: Runner, scratch: str) -> beam.Pipeline:
    pipeline = runner.pipeline(run.codecs, scratch)
    _ = pipeline | ReadSources(sources, is_parallel=not runner.is_in_memory) | BuildDataset(run)
    return pipeline


def _run_job(
    run: Run, sources: list[Source], runner: Runner, scratch: str, wait: bool, callbacks: Callbacks
) -> BuildResult:
    if runner.is_local:
        run = dataclasses.replace(run, buckets=max(_LOCAL_BUCKETS, 2 * (run.workers or 1)))
    if runner.is_local or (wait and not runner.only_stages):
        run = runner.with_result_path(run, scratch)
    pipeline = _pipeline(run, sources, runner, scratch)
    with ExitStack() as stack:
        if runner.has_workers_here and not run.dry_run:
            stack.enter_context(workspace.alive(run.work))
        watcher = stack.enter_context(Watcher(run, runner, scratch, callbacks))
        link = watcher.submit(pipeline)
        if run.result_path:
            result = wait_for_result(watcher, run, runner)
        else:
            result = BuildResult(sources=msgspec.to_builtins(run.sources))
    result.job = link
    return result
