"""What a build can start from: the current version, and the finished shards of builds that did not publish."""

from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.head import read_head
from beam_pipeline.dataset.index import read_entries
from beam_pipeline.dataset.label_maps import label_maps
from beam_pipeline.dataset.manifest import Manifest, Shard
from beam_pipeline.dataset.names import MANIFEST, REJECTS
from beam_pipeline.dataset.tfds import tfds_files
from beam_pipeline.dataset.versions import Version, is_present, read_version
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.images.codecs import codecs_behind
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.refs import Form
from beam_pipeline.model.settings import different_values
from beam_pipeline.steps.run import Run


class OldShard(msgspec.Struct):
    folder: str
    shard: Shard
    codecs: dict[str, str]  # the library versions that went into its fingerprints
    is_published: bool
    size: int  # on disk now; 0 if the file is gone
    is_untouched: bool  # none of its three files has been written to since it was finished
    number: int = 0  # its place in the baseline

    @property
    def path(self) -> str:
        return storage.join(self.folder, self.shard.name)

    def is_small(self) -> bool:
        return self.shard.records < 500

    def entries(self) -> list[Entry]:
        """With a damaged index there are none, and its images are decoded again."""
        try:
            return read_entries(storage.join(self.folder, self.shard.entries_file))
        except DataError:
            return []


@dataclass
class Baseline:
    current: str | None = None
    manifest: Manifest | None = None  # of the current version, without its shards
    shards: list[OldShard] = field(default_factory=list)
    class_source: Manifest | None = None  # the same, or an earlier one if that is gone
    lost_file: str | None = None  # of the current version, other than its shards and their indexes
    warnings: list[str] = field(default_factory=list)


def begin(run: Run) -> Baseline:
    run.check_worker()
    run.check_destination()
    leftovers = workspace.leftovers(run.out, run.id)
    baseline = _published(run.out)
    _check_full_is_not_replaced(baseline, run)
    spared = workspace.worth_resuming(leftovers)
    if not run.dry_run:
        # Before anything is written, since a full disk may be full of leftovers.
        workspace.sweep(run.out, run.id, spare={leftover.id for leftover in spared})
        storage.at(run.out).write(storage.join(run.work, workspace.STARTED), b"")
    if not run.full:
        baseline.shards += [old for leftover in spared for old in _finished_shards(leftover)]
    for number, old in enumerate(baseline.shards):
        old.number = number
    return baseline


def _check_full_is_not_replaced(baseline: Baseline, run: Run) -> None:
    is_full = baseline.manifest and "limit" not in baseline.manifest.settings
    if is_full and run.spec.limit is not None and run.max_shrink != "100%" and not run.dry_run:
        raise UsageError(
            f"{run.out} holds a full dataset, which a build with --limit would replace; choose another folder with "
            "-o, or allow it with --max-shrink 100%"
        )


def _published(out: str) -> Baseline:
    baseline = Baseline(read_head(out).current)
    if baseline.current and is_present(out, baseline.current):
        version = read_version(storage.join(out, baseline.current))
        files = {version.file(name): stat for name, stat in storage.at(out).walk(version.path)}
        codecs, seal = version.manifest.codecs, version.file(MANIFEST)
        baseline.manifest = baseline.class_source = _without_shards(version)
        baseline.shards = [_old_shard(shard, codecs, files, seal) for shard in version.shards]
        baseline.lost_file = _lost_file(version, files)
        return baseline
    afresh = f"{storage.join(out, baseline.current or MANIFEST)} is gone, so this build starts afresh"
    if survivor := _survivor(out):
        baseline.class_source = _without_shards(survivor)
        baseline.warnings.append(f"{afresh}, with the class list of {survivor.name}")
    elif baseline.current:
        baseline.warnings.append(f"{afresh}, with a new class list")
    return baseline


def _without_shards(version: Version) -> Manifest:
    return msgspec.structs.replace(version.manifest, shards=[])


def _lost_file(version: Version, paths: Container[str]) -> str | None:
    """The first file, other than the shards and their indexes, that is missing or holds something else."""
    store, maps = storage.at(version.path), label_maps(version.manifest)
    for name in (REJECTS, *tfds_files(version.manifest), *maps):
        if version.file(name) not in paths or (name in maps and store.read(version.file(name)) != maps[name]):
            return name
    rejects = store.read_if_present(version.file(REJECTS)) or b""
    return None if rejects.count(b"\n") == version.manifest.counts.rejected else REJECTS


def _survivor(out: str) -> Version | None:
    """The newest version that can still be read, after someone has deleted the current one or the head."""
    for name in reversed(read_head(out).versions or workspace.published_folders(out)):
        with suppress(FileNotFoundError, DataError):
            return read_version(storage.join(out, name))
    return None


def _finished_shards(leftover: workspace.Leftover) -> list[OldShard]:
    files = {storage.join(leftover.path, name): stat for name, stat in leftover.files.items()}
    paths = [path for path in files if path.endswith(workspace.FINISHED)]
    notes = storage.in_parallel(leftover.path, workspace.read_finished, paths)
    return [_old_shard(note.shard, note.codecs, files, path) for path, note in zip(paths, notes, strict=True) if note]


def _old_shard(shard: Shard, codecs: dict[str, str], files: Mapping[str, storage.Stat], seal: str) -> OldShard:
    """`seal` is the path of what was written after the shard: the manifest, or the note that it is finished."""
    folder, absent = storage.parent(seal), storage.Stat(0, 0, 0.0)
    size, sealed = files.get(storage.join(folder, shard.name), absent).size, files.get(seal, absent).modified
    stats = [files.get(storage.join(folder, name)) for name in shard.files]
    is_untouched = size == shard.bytes and all(stat and stat.modified <= sealed for stat in stats)
    return OldShard(folder, shard, codecs, storage.base_name(seal) == MANIFEST, size, is_untouched)


class Freshness:
    """Tells whether an old shard's pixels are those that this build would make."""

    def __init__(self, old: OldShard, run: Run) -> None:
        expected = run.recipe_prints(old.codecs)
        same_forms = [form for form in Form if old.shard.recipes.of(form) == expected.of(form) and run.may_reuse]
        self._recipes = {form: run.spec.recipe(form) for form in same_forms}
        self._changed_codecs = set(different_values(old.codecs, run.codecs))

    @property
    def holds_for_all(self) -> bool:
        return len(self._recipes) == len(Form) and not self._changed_codecs

    def holds_for(self, entry: Entry) -> bool:
        recipe = self._recipes.get(entry.form)
        if recipe is None:
            return False
        return not self._changed_codecs or self._changed_codecs.isdisjoint(codecs_behind(entry, recipe))
