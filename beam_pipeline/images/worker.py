"""A decoder process. It imports neither Beam nor TensorFlow, and ends when its parent's sockets close."""

import os
import pickle
import signal
import socket
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from beam_pipeline.errors import ShardwrightError
from beam_pipeline.images.tasks import Task, run_batch
from beam_pipeline.model.recipe import SMALL_IMAGE


class Channel:
    """Pickles over a private socket. Large byte strings go straight between the socket and their objects."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._incoming = connection.makefile("rb")

    def write(self, data: bytes) -> None:
        self._connection.sendall(data)

    def send(self, *message: object) -> None:
        pickle.dump(message, self, pickle.HIGHEST_PROTOCOL)

    def receive(self) -> Any:
        try:
            return pickle.load(self._incoming)
        except (EOFError, pickle.UnpicklingError) as error:
            raise ConnectionError("the other process has ended") from error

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
            channel.send("release", None)

    try:
        while True:
            tasks, recipe = channel.receive()
            try:
                outcomes = run_batch([Task._make(task) for task in tasks], recipe, admit, turn)
            except ShardwrightError as error:
                channel.send("error", error)
            else:
                channel.send("done", [(r if isinstance(r, str) else tuple(r), steady) for r, steady in outcomes])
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
