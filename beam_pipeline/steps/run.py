"""One build: what the launcher tells every step."""

import os
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from beam_pipeline import __version__, storage
from beam_pipeline.errors import ShardwrightError, UsageError
from beam_pipeline.images.versions import codec_versions, deflate_flavour
from beam_pipeline.model.spec import Spec, check_whole, parse_percentage
from beam_pipeline.steps.check import fingerprint

WORK = ".shardwright-work"
DEFAULT_MAX_SHRINK = "30%"
_THIS_PROCESS = uuid.uuid4().hex


def local_codecs(spec: Spec) -> dict[str, str]:
    return codec_versions() | ({"deflate": deflate_flavour()} if spec.compression == "gzip" else {})


@dataclass(frozen=True, kw_only=True)
class Run:
    out: str
    spec: Spec
    full: bool = False
    checksum: bool = False
    dry_run: bool = False
    max_shrink: str = DEFAULT_MAX_SHRINK
    keep: int | None = None
    fail_on_leakage: bool = False
    workers: int | None = None
    sources: list[dict[str, Any]] = field(default_factory=list)
    known_classes: tuple[str, ...] = ()
    is_label_type_given: bool = False
    is_awaited: bool = False  # a launcher will collect the result
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    started: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    release: str = __version__
    launcher: str = field(default_factory=lambda: _THIS_PROCESS)
    codecs: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        parse_percentage("--max-shrink", self.max_shrink)
        for flag, value in (("--keep", self.keep), ("--workers", self.workers)):
            if value is not None:
                check_whole(flag, value, 1, 1_000_000)
        if os.path.isfile(self.out):
            raise UsageError(f"-o {self.out} is a file; name a folder, which will hold the dataset's versions")
        self.codecs.update(self.codecs or local_codecs(self.spec))

    @property
    def work(self) -> str:
        return storage.join(self.out, WORK, self.id)

    @property
    def is_in_launcher(self) -> bool:
        return self.launcher == _THIS_PROCESS

    def recipes(self) -> list[str]:
        """Fingerprints of all that decides the stored image of a file, and of an array's row."""
        codecs = sorted(item for item in self.codecs.items() if item[0] != "deflate")
        recipes = (self.spec.recipe(for_arrays) for for_arrays in (False, True))
        # A setting that is added later must stay out of this while it has its default, or every rebuild starts over.
        return [fingerprint(tuple(recipe), codecs) for recipe in recipes]

    def check_worker(self) -> None:
        here = local_codecs(self.spec) | {"shardwright": __version__}
        wanted = self.codecs | {"shardwright": self.release}
        if different := [name for name in wanted if here.get(name) != wanted[name]]:
            found = ", ".join(f"{name} {here.get(name, 'missing')} instead of {wanted[name]}" for name in different)
            raise ShardwrightError(
                f"a worker has {found}, which could change the bytes; install the launcher's versions on the workers"
            )
