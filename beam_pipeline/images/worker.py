"""A decoder process. It imports neither Beam nor TensorFlow, and ends when its parent's sockets close."""

import os
import pickle
import signal
import socket
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol, TypeVar

from beam_pipeline.errors import ShardwrightError
from beam_pipeline.model.columnar import by_columns
from beam_pipeline.model.recipe import SMALL_IMAGE

Task = TypeVar("Task")
Result = TypeVar("Result")


class Room(NamedTuple):
    """What a batch shares with the others that run at the same time."""

    admit: Callable[[int], AbstractContextManager[object]]  # waits until there is memory for so many pixels
    turn: threading.Semaphore  # held while decoding, so that batches wait for the network together


class Work(Protocol[Task, Result]):
    """What decoders do. It is pickled to each of them once."""

    def run(self, tasks: list[Task], room: Room) -> list[Result]:
        """Do the first tasks, in order: all of them, unless the results grow large."""

    def name_of(self, task: Task) -> str: ...


class Channel:
    """Pickles over a private socket. Large byte strings go straight between the socket and their objects."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._incoming = connection.makefile("rb")

    def write(self, data: bytes) -> None:
        self._connection.sendall(data)

    def send(self, kind: str, value: object = None) -> None:
        pickle.dump((kind, value), self, pickle.HIGHEST_PROTOCOL)

    def receive(self) -> tuple[str, Any]:
        try:
            kind, value = pickle.load(self._incoming)
        except (EOFError, pickle.UnpicklingError) as error:
            raise ConnectionError("the other process has ended") from error
        return kind, value

    def close(self) -> None:
        self._incoming.close()
        self._connection.close()


def _serve(channel: Channel, turn: threading.Semaphore) -> None:
    @contextmanager
    def admit(pixels: int) -> Iterator[None]:
        if pixels <= SMALL_IMAGE:
            yield
            return
        channel.send("reserve", pixels)
        channel.receive()
        try:
            yield
        finally:
            channel.send("release")

    try:
        _, work = channel.receive()
        while True:
            _, tasks = channel.receive()
            try:
                results = work.run(tasks, Room(admit, turn))
            except ShardwrightError as error:
                channel.send("error", error)
            else:
                channel.send("done", by_columns(results))
    except ConnectionError:
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    warnings.simplefilter("ignore")
    turn = threading.Semaphore()
    first, *others = (Channel(socket.socket(fileno=int(descriptor))) for descriptor in sys.argv[1:])
    for channel in others:
        threading.Thread(target=_serve, args=(channel, turn), daemon=True).start()
    _serve(first, turn)
