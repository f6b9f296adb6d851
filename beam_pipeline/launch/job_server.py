"""Talk to a portable runner's job server, before and while it has the job."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import grpc
from apache_beam.portability.api import beam_job_api_pb2

from beam_pipeline.errors import ShardwrightError

_ANSWER_SECONDS = 5


def check_reachable(endpoint: str) -> None:
    """Beam would wait for minutes, in silence."""
    with grpc.insecure_channel(endpoint) as channel:
        ready = grpc.channel_ready_future(channel)
        try:
            ready.result(_ANSWER_SECONDS)
        except grpc.FutureTimeoutError:
            ready.cancel()
            raise ShardwrightError(
                f"no job server answers at {endpoint}; check --job_endpoint, and that the server is running"
            ) from None


def before_submitting(runner: Any, check: Callable[[set[str]], None]) -> None:
    """Call `check` with the server's options, as soon as Beam has started or reached it."""
    connect = runner.create_job_service

    def connect_and_check(options: object) -> object:
        handle, known = connect(options), set()
        with suppress(grpc.RpcError):  # Beam asks again, and reports it
            request = beam_job_api_pb2.DescribePipelineOptionsRequest()
            known = {option.name for option in handle.job_service.DescribePipelineOptions(request, timeout=30).options}
        check(known)
        return handle

    runner.create_job_service = connect_and_check
