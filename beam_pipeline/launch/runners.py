"""Choose a runner from Beam's flags, and refuse early what it cannot do."""

import argparse
import functools
import importlib.util
import json
import logging
import os
import re
import shlex
import sys
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NoReturn

import apache_beam as beam
import grpc
from apache_beam.io.filesystems import FileSystems
from apache_beam.options import pipeline_options
from apache_beam.portability.api import beam_provision_api_pb2
from apache_beam.runners.portability.fn_api_runner import fn_runner
from apache_beam.runners.portability.portable_runner import JobServiceHandle
from apache_beam.transforms.environments import SubprocessSDKEnvironment

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.spec import Spec
from beam_pipeline.errors import ShardwrightError, UsageError
from beam_pipeline.launch.job_server import before_submitting, check_reachable
from beam_pipeline.launch.shipping import build_wheel
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.steps.run import Run
from beam_pipeline.workers.capacity import usable_cores

# DirectRunner would first try to download Prism.
_LOCAL = ("direct", "fnapi", "bundlebaseddirect", "switchingdirect")
_CLUSTERS = ("dataflow", "flink", "portable", "prism", "spark")
_EMBEDDED_FLINK = ("[auto]", "[local]")
_WORKER_DIED = "worker-died"
_OUR_OPTIONS = {option.name for kind in (Spec, ReadOptions, Run) for option in fields(kind)} | {"json", "quiet"}


class _Parser(argparse.ArgumentParser):
    def add_value_provider_argument(self, *names: str, **options: Any) -> None:
        self.add_argument(*names, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"in Beam's flags: {message}")


@dataclass
class Runner:
    name: str  # "local", or one of _CLUSTERS
    flags: list[str]
    given: argparse.Namespace
    overrides: dict[str, object] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # the names of flags that only a job server could know
    uses_s3: bool = False
    requirements: list[str] = field(default_factory=list)  # that workers need for this job alone

    @property
    def is_local(self) -> bool:
        return self.name == "local"

    @property
    def is_in_memory(self) -> bool:
        return self.is_local and self.given.direct_running_mode == "in_memory"

    @property
    def has_workers_here(self) -> bool:
        return self.is_local or self._environment() == "LOOPBACK"

    @property
    def has_steps_in_launcher(self) -> bool:
        return self.is_in_memory if self.is_local else self.has_workers_here

    @property
    def only_stages(self) -> bool:
        """Dataflow's dry runs and templates start no job."""
        return self.name == "dataflow" and bool(self.given.dry_run or self.given.template_location)

    def check_outlives_launcher(self) -> None:
        """For --no-wait."""
        given, needs = self.given, "--no-wait needs a runner whose job outlives this command"
        if self.is_local:
            raise UsageError(f"{needs}, such as Dataflow")
        if self.name == "prism":
            raise UsageError(f"{needs}; start Prism yourself, and use --runner=PortableRunner --job_endpoint=HOST:PORT")
        if given.environment_type == "LOOPBACK":
            raise UsageError(f"{needs}, and LOOPBACK workers run inside it; use --environment_type=EXTERNAL")
        # Unless it submits a jar, Beam starts a job server for these two and stops it, with the job, on exit.
        if self.name == "flink" and (given.flink_master in _EMBEDDED_FLINK or not given.flink_submit_uber_jar):
            raise UsageError(f"{needs}; drop it, or give --flink_master=HOST:PORT and --flink_submit_uber_jar")
        if self.name == "spark" and not given.spark_submit_uber_jar:
            raise UsageError(f"{needs}; drop it, or give --spark_submit_uber_jar")

    def has_ended(self, job: beam.runners.runner.PipelineResult) -> bool:
        """Whether the job is known to be in a final state. One that cannot be asked may well be alive."""
        if self.name == "dataflow":
            return bool(job.is_in_terminal_state())
        try:
            return bool(beam.runners.runner.PipelineState.is_terminal(job.state))
        except grpc.RpcError:
            return False

    def default_workers(self) -> int:
        """Decoders for each of Beam's workers."""
        if not self.is_local:
            return usable_cores() if self.name == "prism" and self.has_workers_here else 1
        cores = usable_cores()
        if self.is_in_memory:
            return cores
        return max(1, cores // (self.given.direct_num_workers or cores))

    def with_result_path(self, run: Run, scratch: str) -> Run:
        """For a launcher that waits. A cluster's workers cannot reach its scratch folder."""
        return replace(run, result_path=storage.join(scratch if self.is_local else run.work, workspace.RESULT))

    def configure_file_systems(self) -> None:
        """Sources are opened before there is a pipeline, which would do this."""
        FileSystems.set_options(pipeline_options.PipelineOptions(self.flags))

    def check_paths(self, paths: Sequence[str]) -> None:
        self.uses_s3 |= any(path.startswith("s3://") for path in paths)
        local = next((path for path in paths if not storage.is_remote(path)), None)
        if self.name == "dataflow" and local:
            raise UsageError(
                f"Dataflow's workers cannot see {local} on this machine; copy it to a bucket with "
                "`gcloud storage cp -r`, and name it as gs://BUCKET/PATH"
            )

    def pipeline(self, codecs: dict[str, str], scratch: str) -> beam.Pipeline:
        overrides = dict(self.overrides)
        has_own_image = self.given.sdk_container_image or self.given.environment_config
        if self._starts_containers() and not has_own_image:
            wheel = build_wheel(codecs, scratch, self.uses_s3, self.requirements)
            overrides["extra_packages"] = [*(self.given.extra_packages or []), wheel]
        # Workers need nothing from __main__, and inferring types would be a fifth of a small build's time.
        overrides |= {"save_main_session": False, "pipeline_type_check": False}
        if self.is_local:
            return self._local_pipeline(overrides, scratch)
        try:
            pipeline = beam.Pipeline(options=pipeline_options.PipelineOptions(self.flags, **overrides))
        except ValueError as error:
            raise UsageError(f"in Beam's flags: {error}") from None
        if self.name != "dataflow":
            if self.given.job_endpoint:
                check_reachable(self.given.job_endpoint)
            before_submitting(pipeline.runner, self._check_with_server)
        return pipeline

    def _check_with_server(self, known: set[str]) -> None:
        """`known` are the options that the job server describes. Beam would drop any other without a word."""
        is_flink = "flink_master" in known or self.name == "flink"
        for name in self.unknown:
            if known and name not in known:
                raise UsageError(f"neither Beam nor the job server knows --{name}")
            if not known:
                self.warnings.append(f"Beam does not know --{name}, and the job server does not say whether it does")
        if is_flink and self.name == "portable" and self.given.parallelism < 1:
            self.warnings.append("no --parallelism was given, and Flink's default is 1: one slot does all the work")

    @property
    def job_server(self) -> str:
        if self.given.job_endpoint:
            return f"the job server at {self.given.job_endpoint}"
        return self.name.title()

    def _local_pipeline(self, overrides: dict[str, object], scratch: str) -> beam.Pipeline:
        if self.given.direct_running_mode != "multi_processing":
            pipeline = beam.Pipeline(fn_runner.FnApiRunner(), pipeline_options.PipelineOptions(self.flags, **overrides))
            # Beam parses the flags again for each transform, which is a third of a small build's time.
            vars(pipeline.options)["view_as"] = functools.cache(pipeline.options.view_as)
            return pipeline
        # Beam's own mode gives workers no options, and an unquoted command. The default mode leaves ours in place.
        options = pipeline_options.PipelineOptions(self.flags, **overrides, direct_running_mode="in_memory")
        worker = f"{shlex.quote(sys.executable)} -m apache_beam.runners.worker.sdk_worker_main"
        # Beam would wait for a dead worker for ever, so the shell around it leaves word.
        command = f"{worker} || : >{shlex.quote(os.path.join(scratch, _WORKER_DIED))}"
        if not logging.getLogger().isEnabledFor(logging.WARNING):
            command = f"exec 2>/dev/null; {command}"
        provision = beam_provision_api_pb2.ProvisionInfo(
            retrieval_token="unused",
            pipeline_options=JobServiceHandle.encode_pipeline_options(options.get_all_options(drop_default=True)),
        )
        environment = SubprocessSDKEnvironment.from_command_string(command)
        runner = fn_runner.FnApiRunner(environment, provision_info=fn_runner.ExtendedProvisionInfo(provision))
        return beam.Pipeline(runner, options)

    def check_workers_live(self, scratch: str) -> None:
        if os.path.exists(os.path.join(scratch, _WORKER_DIED)):
            raise ShardwrightError("a Beam worker died; --verbose shows its log")

    def _environment(self) -> str:
        is_here = self.name == "prism" or (self.name == "flink" and self.given.flink_master in _EMBEDDED_FLINK)
        return self.given.environment_type or ("LOOPBACK" if is_here else "DOCKER")

    def _starts_containers(self) -> bool:
        return self.name == "dataflow" or (not self.is_local and self._environment() == "DOCKER")

    def job_link(self, job: beam.runners.runner.PipelineResult) -> str | None:
        if self.name != "dataflow" or self.only_stages:
            return None
        place = f"{self.given.region}/{job.job_id()}?project={self.given.project}"
        return f"https://console.cloud.google.com/dataflow/jobs/{place}"


def choose_runner(flags: Sequence[str], paths: Sequence[str]) -> Runner:
    """`paths` are what the command line names, so that Dataflow can refuse local ones before anything is read."""
    if isinstance(flags, str):
        raise UsageError("beam_args must be a list of flags, not one string")
    given, unknown = _parse(flags)
    _, _, class_name = (given.runner or "direct").rpartition(".")
    name = class_name.lower().removesuffix("runner")
    if name not in _LOCAL + _CLUSTERS:
        why = "it drops branches and reports success" if name == "dask" else "it is not supported"
        raise UsageError(
            f"--runner={given.runner}: {why}; use DirectRunner, PrismRunner, DataflowRunner, FlinkRunner or "
            "PortableRunner"
        )
    runner = Runner("local" if name in _LOCAL else name, list(flags), given, unknown=_names_of(unknown))
    _check_unknown(runner)
    if name == "dataflow":
        runner.check_paths(paths)
        runner.overrides |= _check_dataflow(given)
    elif name == "flink" and given.parallelism < 1:
        runner.overrides["parallelism"] = _flink_slots(given.flink_master)
    elif name == "portable" and not given.job_endpoint:
        raise UsageError("PortableRunner needs --job_endpoint=HOST:PORT")
    return runner


def _parse(flags: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = _Parser(add_help=False, allow_abbrev=False, conflict_handler="resolve")
    groups = [pipeline_options.DirectOptions]  # adding all of them takes a while
    if flags:
        groups = pipeline_options.PipelineOptions.__subclasses__()
    for group in groups:
        group._add_argparse_args(parser)
    parser.set_defaults(runner=None, sdk_container_image=None, environment_config=None, environment_type=None)
    return parser.parse_known_args(flags)


def _names_of(unknown: list[str]) -> list[str]:
    names, takes_value = [], False
    for flag in unknown:
        if takes_value and not flag.startswith("-"):
            takes_value = False
        elif flag.startswith("--"):
            name, equals, _ = flag[2:].partition("=")
            names.append(name)
            takes_value = not equals
        else:
            raise UsageError(f"Beam does not know {flag}; shardwright's own flags go before the --")
    return names


def _check_unknown(runner: Runner) -> None:
    is_template = runner.name == "dataflow" and runner.given.template_location  # the service adds flags of its own
    has_judge = runner.name in ("flink", "portable", "prism", "spark")
    for name in runner.unknown:
        if name.replace("-", "_") in _OUR_OPTIONS or not (has_judge or is_template):
            raise UsageError(f"Beam does not know --{name}; shardwright's own flags go before the --")
        if is_template:
            runner.warnings.append(f"Beam does not know --{name}, so it is ignored")
    if "checkpointing_interval" in runner.unknown and "shutdown_sources_after_idle_ms" not in runner.unknown:
        raise UsageError(
            "with --checkpointing_interval a Flink job never ends; drop it, or add --shutdown_sources_after_idle_ms=0"
        )
    if "state_backend" in runner.unknown and "state_backend_storage_path" not in runner.unknown:
        raise UsageError(
            "Flink's runner refuses --state_backend alone; add --state_backend_storage_path=file:///FOLDER"
        )


def _check_dataflow(given: argparse.Namespace) -> dict[str, object]:
    """Returns the options to overrule: Beam refuses a bare bucket, which the Flex service may give."""
    overrides: dict[str, object] = {}
    needed = {"project": "PROJECT", "region": "REGION", "temp_location": "gs://BUCKET/tmp"}
    if missing := [f"--{name}={example}" for name, example in needed.items() if not getattr(given, name)]:
        raise UsageError(f"Dataflow needs {' '.join(missing)} after the --")
    for name in ("temp_location", "staging_location"):
        place = getattr(given, name)
        if place and not re.match(r"gs://[^/]", place):
            raise UsageError(f"--{name}={place} must be a folder in a bucket, such as gs://BUCKET/tmp")
        if place and re.fullmatch(r"gs://[^/]+/*", place):
            overrides[name] = storage.join(place, name.removesuffix("_location"))
    if not any(importlib.util.find_spec(name) for name in ("google.cloud.dataflow_v1beta3", "apitools")):
        raise UsageError("Dataflow needs the dataflow extra: pip install 'shardwright[dataflow]'")
    return overrides


def _flink_slots(master: str) -> int:
    """Flink's own default is a parallelism of 1, however large the cluster."""
    if master in _EMBEDDED_FLINK:
        return usable_cores()
    address = master if "://" in master else f"http://{master}"
    url = address.rstrip("/") + "/overview"
    try:
        with urllib.request.urlopen(url, timeout=10) as response:
            overview = json.load(response)
        slots = int(overview["slots-available"] or overview["slots-total"])
    except (OSError, ValueError, KeyError) as error:
        raise UsageError(f"cannot ask {url} how many slots Flink has ({error}); give --parallelism=N") from None
    if not slots:
        raise UsageError("Flink has no task slots yet; start a TaskManager, or give --parallelism=N")
    return slots
