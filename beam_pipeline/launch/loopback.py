"""Keep the servers that Beam starts in this process off the network. They ask nobody for a password."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from apache_beam.runners.portability import local_job_service
from apache_beam.runners.portability.fn_api_runner import worker_handlers
from apache_beam.runners.worker import worker_pool_main

from beam_pipeline.shared_context import SharedContext

# Each binds to `[::]`, with no option. Only they see the stand-in, so a program's own servers stay as they are.
_MODULES = (local_job_service, worker_handlers, worker_pool_main)


class _LoopbackGrpc:
    def __getattr__(self, name: str) -> Any:
        return getattr(grpc, name)

    def server(self, *arguments: Any, **options: Any) -> Any:
        server = grpc.server(*arguments, **options)
        bind = server.add_insecure_port
        server.add_insecure_port = lambda address: bind(address.replace("[::]", "localhost"))
        return server


@SharedContext
@contextmanager
def on_loopback() -> Iterator[None]:
    for module in _MODULES:
        module.grpc = _LoopbackGrpc()
    # These servers also flush on a timer, with no lock against the writer, which can cut an element in two.
    flush_interval, worker_handlers.DATA_BUFFER_TIME_LIMIT_MS = worker_handlers.DATA_BUFFER_TIME_LIMIT_MS, 0
    yield
    worker_handlers.DATA_BUFFER_TIME_LIMIT_MS = flush_interval
    for module in _MODULES:
        module.grpc = grpc
