"""Time whole processes, and watch the memory of their trees."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

# TFDS, google-auth and img2dataset's augmentation library would otherwise call out.
OFFLINE = {
    "NO_GCE_CHECK": "true",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "WANDB_MODE": "disabled",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}
SHARDWRIGHT = [sys.executable, "-m", "beam_pipeline"]


@dataclass
class Contender:
    name: str
    command: Sequence[object]
    before: Callable[[], None] = lambda: None
    after: Callable[[], None] = lambda: None
    environment: dict[str, str] = field(default_factory=dict)
    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)  # of the whole tree
    main_shares: list[float] = field(default_factory=list)  # the first process's part of those
    megabytes: float = 0
    output: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def run(self) -> None:
        self.before()
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
            started, cpu_before = time.perf_counter(), _children_cpu()
            environment = os.environ | OFFLINE | self.environment
            process = psutil.Popen(list(map(str, self.command)), stdout=out, stderr=log, env=environment)
            used: dict[int, float] = {}
            while not _has_ended(process):
                self.megabytes = max(self.megabytes, _sample_tree(process, used))
            self.seconds.append(time.perf_counter() - started)
            used[process.pid] = _own_cpu(process)
            process.wait()
            # The system's sum lacks the processes that nobody waited for, and ours lacks their last moments.
            self.cpu_seconds.append(max(_children_cpu() - cpu_before, sum(used.values()), 0.01))
            self.main_shares.append(used[process.pid] / self.cpu_seconds[-1])
            out.seek(0), log.seek(0)
            self.output = out.read().decode(errors="replace")
            if process.wait():
                raise SystemExit(f"{self.name} failed:\n{log.read().decode(errors='replace')[-3000:]}")
        self.after()


def _children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _own_cpu(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def _has_ended(process: psutil.Popen) -> bool:
    """It is not reaped, so its times can still be read."""
    for _ in range(20):
        if process.status() == psutil.STATUS_ZOMBIE:
            return True
        time.sleep(0.01)
    return False


def _sample_tree(process: psutil.Process, cpu_seconds: dict[int, float]) -> float:
    """Note each process's CPU time, and return their resident megabytes. Shared pages count once for each."""
    total = 0
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                total += member.memory_info().rss
                cpu_seconds[member.pid] = _own_cpu(member)
    return total / 1e6


def _warm(source: Path) -> None:
    """Read the inputs, so that no contender pays for fetching them from the disk for the others."""
    for path in source.parent.glob("[0-9]*/*") if source.suffix == ".txt" else [source]:
        path.read_bytes()


def race(contenders: Sequence[Contender], rounds: int) -> None:
    """Interleaved, so that a slow spell of the machine falls on all alike."""
    for number in range(1, rounds + 1):
        for contender in contenders:
            for word in contender.command:
                if isinstance(word, Path) and word.suffix in (".txt", ".npy"):
                    _warm(word)
            contender.run()
            print(f"  round {number}: {contender.name}: {contender.seconds[-1]:.2f} s", file=sys.stderr, flush=True)


def fresh(folder: Path) -> Callable[[], None]:
    return lambda: shutil.rmtree(folder, ignore_errors=True)


def build(name: str, source: object, out: Path, *flags: object, **options: object) -> Contender:
    options = {"before": fresh(out), **options}
    return Contender(name, [*SHARDWRIGHT, "build", source, "-o", out, "--json", *flags], **options)


def environment(folder: Path, requirements: Sequence[str]) -> Path:
    """A Python of its own for a peer."""
    python, stamp = folder / "bin/python", folder / "installed"
    if not stamp.exists() or stamp.read_text() != str(requirements):
        print(f"installing {' '.join(requirements)}", file=sys.stderr, flush=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        stamp.write_text(str(requirements))
    return python
