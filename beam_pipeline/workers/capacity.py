"""How many cores the decoders may use, and how many pixels they may hold."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from beam_pipeline.model.recipe import SMALL_IMAGE


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The cores that this process may use: its affinity, cut down to any cgroup quota above it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    groups = {cgroups, cgroups / "cpu"}
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, _, group_path = line.split(":", 2)
            own = Path(group_path.lstrip("/"))
            groups |= {top / part for top in (cgroups, cgroups / "cpu") for part in (own, *own.parents)}
    for group in groups:
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((group / name).read_text() for name in files).split())
                if quota > 0:
                    cores = min(cores, math.ceil(quota / period))
    return cores


class PixelBudget:
    """Lets large images wait for each other. One larger than the whole budget runs alone."""

    def __init__(self, pixels: int) -> None:
        self._total = self._free = pixels
        self._changed = threading.Condition()

    @contextmanager
    def admit(self, pixels: int) -> Iterator[None]:
        share = min(pixels, self._total) if pixels > SMALL_IMAGE else 0
        with self._changed:
            self._changed.wait_for(lambda: self._free >= share)
            self._free -= share
        try:
            yield
        finally:
            with self._changed:
                self._free += share
                self._changed.notify_all()
