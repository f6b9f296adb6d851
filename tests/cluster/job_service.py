"""Beam's own portable job service, on loopback: job_service.py --job-port PORT --options FILE

It also takes, and ignores, the arguments that Beam gives Flink's job server.
"""

import argparse
import json
import socket
import threading
from pathlib import Path

from apache_beam.portability.api import beam_job_api_pb2
from apache_beam.runners.portability import local_job_service
from apache_beam.runners.portability.fn_api_runner import fn_runner

from beam_pipeline.launch.loopback import on_loopback

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--job-port", type=int)
parser.add_argument("--options", type=Path, help="where to note each job's options")
arguments, _ = parser.parse_known_args()


class Job(local_job_service.BeamJob):
    def prepare(self):
        arguments.options.write_text(json.dumps(self.pipeline_options().get_all_options(drop_default=True)))

    def _invoke_runner(self):
        runner = fn_runner.FnApiRunner(provision_info=self._provision_info)
        runner._num_workers = 2  # the service itself would ask the pool for only one
        return runner.run_via_runner_api(self._pipeline_proto, self.pipeline_options())


class Service(local_job_service.LocalJobServicer):
    def DescribePipelineOptions(self, request, context=None):
        """Two of the many that Flink's describes."""
        options = [{"name": name} for name in ("flink_master", "auto_watermark_interval")]
        return beam_job_api_pb2.DescribePipelineOptionsResponse(options=options)


socket.getfqdn = lambda *_: "localhost"  # the name that workers are told to call back
with on_loopback:
    Service(beam_job_type=Job).start_grpc_server(arguments.job_port)
    threading.Event().wait()
