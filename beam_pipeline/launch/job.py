"""Assemble the graph and run it."""

import dataclasses
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, chdir
from typing import Any

import apache_beam as beam
import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.head import read_head
from beam_pipeline.dataset.label_maps import names_of_label_map
from beam_pipeline.dataset.manifest import SourceInfo
from beam_pipeline.dataset.names import BUILDS
from beam_pipeline.dataset.requests import read_request
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.errors import UsageError
from beam_pipeline.launch.failures import in_own_words
from beam_pipeline.launch.in_memory import is_in_memory, saved
from beam_pipeline.launch.notebook import in_notebook
from beam_pipeline.launch.recording import memory_of, options_of, request_of
from beam_pipeline.launch.runners import Runner, choose_runner
from beam_pipeline.launch.watch import Callbacks, Watcher
from beam_pipeline.model.preprocess import Preprocess
from beam_pipeline.model.result import BuildResult
from beam_pipeline.model.spec import Spec
from beam_pipeline.sources.arguments import Sources, named_sources
from beam_pipeline.sources.class_names import known_classes
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.resolve import resolve_sources
from beam_pipeline.sources.source import Source
from beam_pipeline.sources.text import read_names
from beam_pipeline.steps.plan import check_forms
from beam_pipeline.steps.run import DEFAULT_MAX_SHRINK, Run
from beam_pipeline.storage.archives import ArchiveSetup
from beam_pipeline.transforms.graph import BuildDataset
from beam_pipeline.transforms.read import ReadSources

_LOCAL_BUCKETS = 64  # one machine gains nothing from more, and small batches cost more for each row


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

    Raises `UsageError`, `DataError` or another `ShardwrightError`; a refused build's counts are in its `result`.
    """
    spec, reading = _settings(spec or Spec(), options)
    run = Run(
        out=storage.absolute(out),
        spec=spec,
        full=full,
        checksum=checksum,
        dry_run=dry_run,
        max_shrink=max_shrink,
        keep=keep,
        fail_on_leakage=fail_on_leakage,
        workers=workers,
    )
    with ExitStack() as stack:
        if is_in_memory(sources):
            if not wait:
                raise UsageError("data in memory is gone when the call returns; save it to files, or drop wait=False")
            run.check_destination()
            sources, reading = stack.enter_context(saved(sources, reading, run))
        else:
            run = dataclasses.replace(run, request=request_of(sources, reading, options.get("classes"), run))
        progress = stack.enter_context(in_notebook(on_progress))
        return _launch(run, sources, reading, beam_args, wait, Callbacks(progress, on_submit, on_warning))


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
    callbacks = Callbacks(**_take(options, Callbacks))
    of_reading = _take(options, ReadOptions)  # first, since `Run` has a `label_type` too
    of_run = _take(options, Run)
    spec, reading = _settings(Spec(), options | of_reading)
    run = Run(out=out, spec=spec, request=request, **of_run)
    # The paths in a list may start at the folder that the build was run from.
    with chdir(request.working_folder if os.path.isdir(request.working_folder) else "/"):
        return _launch(run, request.sources, reading, beam_args, wait, callbacks)


def _take(options: dict[str, Any], kind: type) -> dict[str, Any]:
    """Remove and return the options that are fields of a dataclass."""
    return {field.name: options.pop(field.name) for field in dataclasses.fields(kind) if field.name in options}


def _launch(
    run: Run, sources: Sources, reading: ReadOptions, beam_args: Sequence[str], wait: bool, callbacks: Callbacks
) -> BuildResult:
    named = named_sources(sources)
    places = [run.out, reading.root, *(one.name for one in named), *(one.own_options.get("root") for one in named)]
    runner = choose_runner(beam_args, [os.fspath(path) for path in places if path])
    if not wait:
        runner.check_outlives_launcher()
    runner.configure_file_systems()
    run.check_destination()  # the first step does so too, but on a cluster that is minutes later
    spec = run.spec
    reading = dataclasses.replace(
        reading,
        schema=spec.schema,
        instance_masks=spec.instance_masks,
        has_classes=bool(spec.classes),
        shard_by=spec.shard_by,
    )
    found = _open_sources(run, sources, reading)
    run = _with_orientation(_with_schema(run, found), found)
    read_from = [place for source in found for place in source.places()]
    runner.check_paths([*read_from, run.out])
    if run.dry_run:
        runner = choose_runner((), ())
    layouts = [SourceInfo(source.name, source.split, source.layout) for source in found]
    lists = {path: layout for source in found for path, layout in source.layouts().items()}
    label_types = {one.own_options.get("label_type", reading.label_type) for one in named} - {"none"}
    run = dataclasses.replace(
        run,
        workers=run.workers or runner.default_workers(),
        sources=layouts,
        source_paths=tuple(source.path for source in found),
        class_roots=tuple(root for source in found for root in source.class_roots()),
        has_archives=any(source.archives for source in found),
        has_remote_images=any(map(storage.is_remote, read_from)),
        request=run.request and msgspec.structs.replace(run.request, layouts=layouts, lists=lists),
        known_classes=known_classes(found, reading.has_classes),
        has_declared_classes=any(source.declares_classes for source in found),
        label_type=label_types.pop() if len(label_types) == 1 else reading.label_type,
    )
    doubts = [warning for source in found for warning in source.warnings]
    if callbacks.on_warning:
        for warning in doubts:
            callbacks.on_warning(warning)
    with tempfile.TemporaryDirectory() as scratch:
        if runner.is_local:
            result = _run_here(run, found, runner, scratch, callbacks)
        else:
            result = _run_on_cluster(run, found, runner, scratch, wait, callbacks)
    result.warnings = [*doubts, *result.warnings, *runner.warnings]
    return result


def _open_sources(run: Run, sources: Sources, reading: ReadOptions) -> list[Source]:
    indexes = storage.join(run.out, BUILDS, "archives")
    setup = ArchiveSetup(run.work, indexes, reading.list_encoding, run.id)
    if run.dry_run:
        setup = ArchiveSetup(encoding=reading.list_encoding, build=run.id)
    try:
        found = resolve_sources(sources, reading, run.out, run.spec.split is not None, memory_of(run.out), setup)
        check_forms({source.form for source in found}, _with_schema(run, found).spec)
    except BaseException:
        if setup.used and not run.dry_run:
            workspace.remove_work(run.work)
            storage.at(run.out).remove_if_empty(run.out)
        raise
    if setup.used and not run.dry_run:
        kept = {storage.join(indexes, name) for name in storage.at(indexes).children(indexes)}
        for stale in kept - set(map(setup.index_path, setup.used)):
            storage.at(stale).delete(stale)
    return found


def _settings(spec: Spec, options: dict[str, Any]) -> tuple[Spec, ReadOptions]:
    rest = dict(options)
    of_spec, of_reading = _take(rest, Spec), _take(rest, ReadOptions)
    if rest:
        raise TypeError(f"build() got an unexpected keyword argument {min(rest)!r}")
    reading = ReadOptions(**of_reading)
    if isinstance(of_spec.get("classes"), str | os.PathLike):
        of_spec["classes"] = _class_file(storage.absolute(of_spec["classes"]), reading.list_encoding)
    spec = dataclasses.replace(spec, **of_spec)
    if reading.split_by is not None and spec.split is None:
        raise UsageError("--split-by needs --split, such as --split train=0.9,val=0.1")
    if reading.split_by is not None and spec.stratify:
        raise UsageError("--split-by cannot go with --stratify; drop one of them")
    return spec, reading


def _class_file(path: str, encoding: str | None) -> list[str]:
    names = read_names(path, encoding)
    if re.search(r"^item\s*:?\s*\{", text := "\n".join(names), re.M):
        return names_of_label_map(text, path)
    return names


def _with_orientation(run: Run, sources: list[Source]) -> Run:
    """Boxes in records lie on the pixels as they are stored."""
    unturned = [source for source in sources if source.forbids_turning]
    if len(unturned) == len(sources):
        return dataclasses.replace(run, spec=dataclasses.replace(run.spec, exif=False))
    if unturned and run.spec.exif:
        unturned[0].warnings.append(
            f"{unturned[0].name}: an image that EXIF turns would be turned away from its boxes; build these records "
            "by themselves, or use --no-exif"
        )
    return run


def _with_schema(run: Run, sources: list[Source]) -> Run:
    """Annotations choose the schema, unless another than the default was given."""
    needed = next((source.schema for source in sources if source.schema), None)
    if needed and run.spec.schema == "standard":
        run = dataclasses.replace(run, spec=dataclasses.replace(run.spec, schema=needed))
    return dataclasses.replace(
        run,
        known_ids={number: name for source in sources for number, name in source.class_ids.items()},
        keypoint_names=max((source.keypoint_names for source in sources), key=len),
    )


def _pipeline(run: Run, sources: list[Source], runner: Runner, scratch: str) -> beam.Pipeline:
    pipeline = runner.pipeline(run.codecs, scratch)
    _ = pipeline | ReadSources(sources, is_parallel=not runner.is_in_memory) | BuildDataset(run)
    return pipeline


def _run_here(run: Run, sources: list[Source], runner: Runner, scratch: str, callbacks: Callbacks) -> BuildResult:
    run = dataclasses.replace(run, result_path=os.path.join(scratch, workspace.RESULT), buckets=_LOCAL_BUCKETS)
    pipeline = _pipeline(run, sources, runner, scratch)
    with ExitStack() as stack:
        if not run.dry_run:
            stack.enter_context(workspace.alive(run.work))
        watcher = stack.enter_context(Watcher(run, runner, scratch, callbacks))
        return watcher.result_of(lambda: pipeline.run(test_runner_api=False).wait_until_finish())


def _run_on_cluster(
    run: Run,
    sources: list[Source],
    runner: Runner,
    scratch: str,
    wait: bool,
    callbacks: Callbacks,
) -> BuildResult:
    if wait and not runner.only_stages:
        run = dataclasses.replace(run, result_path=storage.join(run.work, workspace.RESULT))
    pipeline = _pipeline(run, sources, runner, scratch)
    with ExitStack() as stack:
        if runner.has_workers_here:
            stack.enter_context(workspace.alive(run.work))
        watcher = stack.enter_context(Watcher(run, runner, scratch, callbacks))
        with in_own_words():  # not in the watcher's thread: starting a job server sets a signal handler
            job = pipeline.run(test_runner_api=False)
        link = runner.job_link(job)
        if link and callbacks.on_submit:
            callbacks.on_submit(link)
        result = BuildResult(sources=msgspec.to_builtins(run.sources))
        if run.result_path:
            result = watcher.result_of(job.wait_until_finish, lambda: runner.has_ended(job))
    result.job = link
    return result
