"""One child process, as its parent sees it. This module is quick to import, so that children can start early."""

import mmap
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from multiprocessing import Pipe

_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # Left alone, glibc returns each image's buffers to the kernel and faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
_CLEAR_UP_SECONDS = 2

started_early: list["Child"] = []


class Child:
    """It is started by name, not forked, so it is safe beside gRPC and TensorFlow. It imports `modules` at once."""

    def __init__(self, *modules: str) -> None:
        self.connection, theirs = Pipe()
        self.is_set_up = False
        self.work = b""  # the last that it was sent
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in wait)
        with theirs, tempfile.TemporaryFile() as shared:
            os.write(shared.fileno(), bytes(8))
            self.converting = memoryview(mmap.mmap(shared.fileno(), 8)).cast("q")
            descriptors = theirs.fileno(), shared.fileno()
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "beam_pipeline.workers.child", *map(str, descriptors), *modules],
                env=_ENVIRONMENT | dict(os.environ) | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
            )

    def wait(self) -> str:
        """For one that has died or has been told to end. Returns how it ended."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_CLEAR_UP_SECONDS)
        self.process.kill()
        status = self.process.wait()
        self.connection.close()
        with self._log as log:
            log.seek(0)
            _, _, last_line = log.read().decode(errors="replace").strip().rpartition("\n")
        return str(signal.strsignal(-status)) if status < 0 else last_line or f"exit status {status}"
