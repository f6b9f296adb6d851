"""What a child process runs. It ends when its parent tells it to, or is gone."""

import gc
import importlib
import mmap
import os
import pickle
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from beam_pipeline.errors import ShardwrightError
from beam_pipeline.model.recipe import SMALL_IMAGE
from beam_pipeline.storage import options
from beam_pipeline.workers.link import Link


class _Ended(BaseException):
    """Unwinds the child, so that no half-written file stays."""


def _end(*_: object) -> NoReturn:
    raise _Ended


class _Parent:
    """Without its parent a child has nothing to do."""

    def __init__(self, descriptor: int) -> None:
        self._connection: Connection = Connection(descriptor)

    def send(self, kind: str, value: object = None) -> None:
        try:
            self._connection.send((kind, value))
        except OSError:
            _end()

    def next_message(self) -> Any:
        try:
            return self._connection.recv()
        except (OSError, EOFError):
            _end()

    @contextmanager
    def admit(self, pixels: int) -> Iterator[None]:
        if pixels <= SMALL_IMAGE:
            yield
            return
        self.send("reserve", pixels)
        self.next_message()
        try:
            yield
        finally:
            self.send("release")

    def advance(self, rows: int) -> None:
        self.send("advance", rows)


def _serve(parent: _Parent, link: Link) -> NoReturn:
    folder, sys.path[:], flags = parent.next_message()
    os.chdir(folder)
    options.adopt(flags)
    while True:
        new_work, task = parent.next_message()
        try:
            if new_work:
                work = pickle.loads(new_work)
            result = work(task, link)
        except ShardwrightError as error:
            parent.send("error", error)
        except (Exception, SystemExit) as error:
            failure = ShardwrightError(f"the job failed: {type(error).__name__}: {error} (--verbose shows where)")
            failure.add_note(traceback.format_exc())
            parent.send("error", failure)
        else:
            parent.send("done", result)


def main() -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    warnings.simplefilter("ignore")
    connection, shared, *modules = sys.argv[1:]
    gc.disable()
    for module in modules:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    parent = _Parent(int(connection))
    link = Link(parent.admit, parent.advance, memoryview(mmap.mmap(int(shared), 8)).cast("q"))
    signal.signal(signal.SIGTERM, _end)
    try:
        with closing(link.inputs):
            _serve(parent, link)
    except _Ended:
        os._exit(0)  # threads may still wait for a network


if __name__ == "__main__":
    main()
