"""Changes to how Beam behaves in this process while a job runs. It has an option for none of them."""

import functools
import logging
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from unittest import mock

import grpc
from apache_beam.runners.worker import statesampler

from beam_pipeline.errors import ShardwrightError
from beam_pipeline.shared_context import SharedContext


@SharedContext
def with_short_pauses() -> AbstractContextManager[object]:
    """Beam ends a stage by waiting for the thread that times it, which sleeps up to 200 ms."""
    quick = functools.partial(statesampler.StateSampler, sampling_period_ms=5)
    return mock.patch.object(statesampler, "StateSampler", quick)


@SharedContext
def without_grpc_tracebacks() -> AbstractContextManager[object]:
    """When a server dies, each of Beam's threads that listens to it prints one. The launcher says it once."""
    usual = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        if not isinstance(failure.exc_value, grpc.RpcError):
            usual(failure)

    return mock.patch.object(threading, "excepthook", hook)


@SharedContext
@contextmanager
def without_logging_our_errors() -> Iterator[None]:
    """Beam logs a traceback for whatever a step raises. The launcher raises our own errors to its caller."""

    def is_wanted(record: logging.LogRecord) -> bool:
        return not isinstance(record.msg, ShardwrightError)

    logger = logging.getLogger("apache_beam.runners.common")
    logger.addFilter(is_wanted)
    yield
    logger.removeFilter(is_wanted)
