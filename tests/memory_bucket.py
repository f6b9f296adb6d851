"""A bucket in memory that counts requests as GCS would, for listings too long for an emulator."""

import bisect
import io
import itertools
import threading
import time
from contextlib import contextmanager

from beam_pipeline import storage
from beam_pipeline.storage.base import LAST_CHARACTER, PAGE, Stat, Storage, no_such_file


class MemoryBucket(Storage):
    lists_ranges = True

    def __init__(self):
        self.requests = 0
        self._files, self._names, self._lock, self._generations = {}, [], threading.RLock(), itertools.count(1)

    def stand_in(self, patch):
        """For every gs:// path."""
        patch.setattr(storage, "_connect", lambda scheme: self)
        patch.setattr(storage, "_remote", {})
        return self

    def fill(self, files):
        self._files |= {path: (data, Stat(len(data), 1, 0.0)) for path, data in files}
        self._names = sorted(self._files)

    def _ask(self, path=None):
        with self._lock:
            self.requests += 1
            return self._files.get(path)

    def stat(self, path):
        return (found := self._ask(path)) and found[1]

    def read(self, path, start=0, length=None):
        if not (found := self._ask(path)):
            raise no_such_file(path)
        return found[0][start : None if length is None else start + length]

    def open(self, path):
        return io.BytesIO(self.read(path))

    @contextmanager
    def create(self, path):
        yield (file := io.BytesIO())
        self._put(path, file.getvalue())

    def _put(self, path, data):
        with self._lock:
            if not self._ask(path):
                bisect.insort(self._names, path)
            self._files[path] = data, Stat(len(data), next(self._generations), time.time())

    def swap(self, path, expected, data):
        with self._lock:
            if is_as_expected := self.read_if_present(path) == expected:
                self._put(path, data)
            return is_as_expected

    def walk(self, folder):
        return self.walk_range(folder, "")

    def walk_range(self, folder, start, stop=None):
        prefix = folder.rstrip("/") + "/"
        start, stop = prefix + start, prefix + (LAST_CHARACTER if stop is None else stop)
        while True:
            with self._lock:
                self._ask()
                first = bisect.bisect_left(self._names, start)
                page = [(name, self._files[name][1]) for name in self._names[first : first + PAGE] if name < stop]
            yield from ((name[len(prefix) :], stat) for name, stat in page)
            if len(page) < PAGE:
                return
            start = page[-1][0] + "\0"

    def some_children(self, folder, most):
        prefix, found = folder.rstrip("/") + "/", []
        place = bisect.bisect_left(self._names, prefix)
        while len(found) < most and place < len(self._names) and self._names[place].startswith(prefix):
            found.append("".join(self._names[place][len(prefix) :].partition("/")[:2]))
            place = bisect.bisect_right(self._names, prefix + found[-1] + LAST_CHARACTER * found[-1].endswith("/"))
        self.requests += 1 + len(found) // PAGE
        return found

    def copy(self, source, target):
        if source not in self._files:
            raise no_such_file(source)
        self._put(target, self._files[source][0])

    def delete(self, path):
        with self._lock:
            if self._ask(path):
                del self._files[path], self._names[bisect.bisect_left(self._names, path)]
