"""Show that a runner and a store give the same bytes as this machine."""

import hashlib
import io
import os
import random
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from PIL import Image

from beam_pipeline import storage
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.errors import DetailedError, ShardwrightError, UsageError
from beam_pipeline.launch.job import build
from beam_pipeline.launch.waiting import waiting_runner
from beam_pipeline.model.result import BuildResult

IMAGES = 96
_EDITED = 3
_FIXES = {
    r"a worker has|job server|--job_endpoint|credentials": "",  # these messages name their own
    r"No module named|ModuleNotFound|ImportError": (
        "a package is missing on the workers. Install shardwright there, in the launcher's version"
    ),
    r"denied|Forbidden|\b40[13]\b|Read-only": (
        "a permission is missing. Both this account and the workers' must be able to list, read, create and delete "
        "in {place}"
    ),
    r"does not exist|no such file|do not share|cannot be found|every row was rejected": (
        "the workers do not see the same {place}. Use a bucket, or a folder that every machine mounts at that path"
    ),
}


@dataclass
class Passed:
    steps: list[str] = field(default_factory=list)
    workers: int = 0  # the most that wrote shards in one build
    versions: dict[str, str] = field(default_factory=dict)  # which every one of them has


def selftest(place: str, beam_args: Sequence[str], on_step: Callable[[str], None]) -> Passed:
    """Raises an error that names the step which failed."""
    place = storage.absolute(place)
    waiting_runner("selftest", beam_args, [place])
    folder = storage.join(place, f"shardwright-selftest-{uuid.uuid4().hex[:12]}")
    passed = Passed()

    @contextmanager
    def step(name: str) -> Iterator[None]:
        on_step(name)
        try:
            yield
        except UsageError:
            raise
        except ShardwrightError as error:
            fix = next((fix for sign, fix in _FIXES.items() if re.search(sign, str(error))), "")
            summary, *details = error.lines()
            if fix:
                details.append(f"Most likely {fix.format(place=place)}")
            raise DetailedError.of(f"selftest failed at the step '{name}': {summary}", details) from error
        passed.steps.append(name)

    is_new = not storage.at(place).is_folder(place)
    try:
        with tempfile.TemporaryDirectory() as here:
            for name, numbers, seed in (("build", range(IMAGES), 0), ("rebuild", range(_EDITED), 1)):
                with step(f"draw {len(numbers)} images"):
                    _draw([folder, here], numbers, seed)
                with step(f"{name} on the runner"):
                    result = _build(folder, beam_args)
                with step(f"compare with a local {name}"):
                    _compare(result, _build(here, ()))
                passed.workers = max(passed.workers, result.workers)
            passed.versions = open_version(str(result.path)).manifest.codecs
    except BaseException:
        with suppress(ShardwrightError):
            _remove(folder, is_new)
        raise
    with step("remove what was written"):
        _remove(folder, is_new)
    return passed


def _draw(folders: list[str], numbers: range, seed: int) -> None:
    files = {"list.txt": "".join(f"{number}.jpg class{number % 3}\n" for number in range(IMAGES)).encode()}
    for number in numbers:
        dice, file = random.Random(f"{seed} {number}"), io.BytesIO()
        Image.frombytes("RGB", (4, 3), dice.randbytes(36)).resize((200, 150)).save(file, "JPEG")
        files[f"{number}.jpg"] = file.getvalue()
    for folder in folders:
        paths = {storage.join(folder, name): data for name, data in files.items()}
        storage.in_parallel(folder, lambda item: storage.at(item[0]).write(*item), paths.items())


def _build(folder: str, beam_args: Sequence[str]) -> BuildResult:
    source, out = storage.join(folder, "list.txt"), storage.join(folder, "out")
    return build(source, out, size=64, shards=12, split="train=0.8,val=0.2", beam_args=beam_args, workers=1)


def _hashes(result: BuildResult) -> dict[str, str]:
    version = open_version(str(result.path))
    store = storage.at(version.path)
    return {shard.name: hashlib.sha256(store.read(version.file(shard.name))).hexdigest() for shard in version.shards}


def _compare(theirs: BuildResult, ours: BuildResult) -> None:
    found, expected = _hashes(theirs), _hashes(ours)
    if different := sorted(name for name in found | expected if found.get(name) != expected.get(name)):
        raise ShardwrightError(
            f"{len(different)} of {len(expected)} shards differ, such as {different[0]}. Check that the workers' image "
            "libraries are the official wheels, and that nothing alters files in the store"
        )
    if theirs.encoded != ours.encoded:
        raise ShardwrightError(
            f"the runner decoded {theirs.encoded} images, where {ours.encoded} had changed. The store's modification "
            "times may be unsteady; build with --checksum"
        )


def _remove(folder: str, with_parent: bool) -> None:
    store = storage.at(folder)
    if storage.is_remote(folder):
        storage.in_parallel(folder, store.delete, [storage.join(folder, name) for name, _ in store.walk(folder)])
        return
    if os.path.isdir(folder):
        shutil.rmtree(folder)
    if with_parent:
        store.remove_if_empty(storage.parent(folder))
