"""One build: what the launcher tells every step."""

import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from beam_pipeline import __version__, storage
from beam_pipeline.dataset.head import read_head
from beam_pipeline.dataset.manifest import RecipePrints, SourceInfo
from beam_pipeline.dataset.names import WORK
from beam_pipeline.dataset.portable import home_folder, without_home
from beam_pipeline.dataset.requests import Request
from beam_pipeline.dataset.spec import Spec
from beam_pipeline.dataset.versions import check_outside_versions
from beam_pipeline.errors import ShardwrightError, UsageError
from beam_pipeline.images.codecs import codec_versions, deflate_flavour
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.ledger import LEDGER
from beam_pipeline.model.refs import Form
from beam_pipeline.model.settings import check_whole, parse_percentage

DEFAULT_MAX_SHRINK = "30%"
_THIS_PROCESS = uuid.uuid4().hex


def worker_id() -> str:
    return f"{_THIS_PROCESS}-{os.getpid()}"


def local_codecs(spec: Spec) -> dict[str, str]:
    codecs = dict(codec_versions())
    if spec.compression == "gzip":
        codecs["deflate"] = deflate_flavour()
    return codecs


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
    renumber_classes: bool = False
    workers: int | None = None
    sources: list[SourceInfo] = field(default_factory=list)
    source_paths: tuple[str, ...] = ()  # by number, and the same from any working folder
    known_classes: tuple[str, ...] = ()  # in an order that the sources fix
    has_declared_classes: bool = False  # else those of integer labels are just the places of multi-hot flags
    known_ids: dict[int, str] = field(default_factory=dict)  # the classes of objects or masks that sources declare
    classes_state_zero: bool = False  # the file of --classes numbers its names from 0
    keypoint_names: tuple[str, ...] = ()
    request: Request | None = None  # what to record for `rebuild`
    label_type: str = "auto"  # as the user gave it
    label_kind: str = ""  # as the sources have it, if that is known
    list_encoding: str | None = None
    corrections: str = ""  # a fingerprint of them
    feature_types: dict[str, str] = field(default_factory=dict)  # as the user gave them, by column
    has_groups: bool = False  # or may have
    result_path: str | None = None  # where a launcher that waits will look for the result
    has_archives: bool = False
    has_remote_images: bool = True  # as far as is known; others are looked at one by one
    buckets: int = 512  # that rows are matched in; each is held in memory, and is one piece of work
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    home: str = field(default_factory=home_folder)  # the user's, which no file of the dataset names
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
        if step := self.spec.recipe().preprocess:
            step.check_has_code()
        self.codecs.update(self.codecs or local_codecs(self.spec))

    @property
    def work(self) -> str:
        return storage.join(self.out, WORK, self.id)

    @property
    def source_partitions(self) -> list[str]:
        """Each source's value under --shard-by source."""
        return [without_home(path, self.home) for path in self.source_paths] if self.spec.shard_by else []

    @property
    def may_reuse(self) -> bool:
        """A function of the user's own may read anything, so only running it tells what it gives."""
        return not self.full and self.spec.preprocess is None

    @property
    def is_in_launcher(self) -> bool:
        return self.launcher == _THIS_PROCESS

    def recipe_prints(self, codecs: Mapping[str, str]) -> RecipePrints:
        """What a shard would record if it were made with this build's settings and these libraries."""
        return RecipePrints(
            of_files=self.spec.recipe(Form.ENCODED).fingerprint(codecs),
            of_pixels=self.spec.recipe(Form.PIXELS).fingerprint(codecs),
        )

    @property
    def verdicts(self) -> str:
        """A fingerprint of all that decides whether an image is rejected, besides the image."""
        prints = self.recipe_prints(self.codecs)
        return fingerprint(self.release, prints.of_files, prints.of_pixels)

    def check_destination(self) -> None:
        """Refuse someone else's folder, a newer format, a place without access, and the inside of a version."""
        if storage.is_in_archive(self.out):
            raise UsageError(f"-o {self.out}: an archive is only read; name a folder outside it")
        if not self.dry_run:
            storage.at(self.out).check_can_publish(self.work)
        if storage.exists(storage.join(self.out, LEDGER)):
            raise UsageError(f"-o {self.out} holds an export, which a dataset would spoil; name another folder")
        read_head(self.out)
        check_outside_versions(self.out)

    def check_worker(self) -> None:
        here = local_codecs(self.spec) | {"shardwright": __version__}
        wanted = self.codecs | {"shardwright": self.release}
        if different := [name for name in wanted if here.get(name) != wanted[name]]:
            found = ", ".join(f"{name} {here.get(name, 'missing')} instead of {wanted[name]}" for name in different)
            cure = "install the launcher's versions on the workers"
            if different == ["deflate"]:  # no package can change this: it is compiled into Python
                found = "another gzip library than the launcher (zlib-ng against zlib, for example)"
                cure = "drop --compression gzip, or start the build from the workers' own image or Python"
            elif "resizer" in different:
                cure = "the launcher resizes with Pillow, so uninstall cykooz.resizer on the workers too"
            raise ShardwrightError(f"a worker has {found}, which could change the bytes; {cure}")
