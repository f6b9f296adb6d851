"""Prism, and a pool of workers that have only the installed wheel."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.helpers import COMMAND, REPOSITORY, put, spawn
from tests.services import free_port, s3_environment, serving

PRISM = REPOSITORY / ".cache/bin/prism"
# Runs in each worker. It notes who reads images and how much goes to the runner, and can hold a read back.
WATCH = """
import os, sys, time
here = os.path.dirname(__file__)
def note(event, details):
    if event == "open" and str(details[0]).endswith(".jpg"):
        open(f"{here}/read-by-{os.getpid()}", "w").close()
        while os.path.exists(f"{details[0]}.hold"):
            open(f"{here}/held-{os.getpid()}", "w").close()
            time.sleep(0.05)
sys.addaudithook(note)
if "SdkHarness" in " ".join(sys.orig_argv):
    from apache_beam.runners.worker.data_plane import SizeBasedBufferingClosableOutputStream as Stream
    def counting(take):
        def counted(stream):
            with open(f"{here}/sent", "a") as file:
                print(stream.size(), file=file)
            return take(stream)
        return counted
    Stream.flush, Stream.close = counting(Stream.flush), counting(Stream.close)
"""


class Pool(NamedTuple):
    folder: Path
    flags: list
    process: psutil.Process


@contextmanager
def worker_pool(python, folder, emulator, module="beam_pipeline.launch.worker_pool"):
    port = free_port()
    put(folder / "sitecustomize.py", WATCH)
    environment = {"PATH": str(python.parent), "PYTHONPATH": str(folder), "STORAGE_EMULATOR_HOST": emulator}
    command = [python, "-m", module, "--service_port", port]
    with serving(command, port, cwd=folder, env=os.environ | environment | s3_environment()) as process:
        yield Pool(folder, ["--environment_type=EXTERNAL", f"--environment_config=localhost:{port}"], process)


class Prism(NamedTuple):
    flags: list
    process: psutil.Process
    endpoint: str

    def run(self, *words):
        return spawn(*words, "--", *self.flags)

    def start(self, *words):
        return psutil.Popen([*COMMAND, *words, "--", *self.flags], stdout=subprocess.DEVNULL, stderr=-1, text=True)


@contextmanager
def prism_server(pool):
    port = free_port()
    # Its log goes to pytest, which shows it when a test fails.
    with serving([PRISM, "-job_port", port, "-serve_http=false"], port, stdout=None, stderr=None) as process:
        endpoint = f"localhost:{port}"
        yield Prism(["--runner=PortableRunner", f"--job_endpoint={endpoint}", *pool.flags], process, endpoint)
