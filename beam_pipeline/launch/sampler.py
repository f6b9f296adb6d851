"""Shorten the pause after each stage of a local job."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

from apache_beam.runners.worker import statesampler

from beam_pipeline.shared_context import SharedContext


@SharedContext
@contextmanager
def with_short_pauses() -> Iterator[None]:
    """Beam ends a stage by waiting for the thread that times it, which sleeps up to 200 ms. There is no option."""
    stock = statesampler.StateSampler
    statesampler.StateSampler = functools.partial(stock, sampling_period_ms=5)
    yield
    statesampler.StateSampler = stock
