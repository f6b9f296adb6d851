"""An export's folder: what is there, what must be written, and putting that in place."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from beam_pipeline import __version__, storage
from beam_pipeline.dataset.documents import GENERATOR, to_json
from beam_pipeline.dataset.manifest import Shard
from beam_pipeline.dataset.versions import Version, check_outside_versions
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.images.codecs import codec_versions
from beam_pipeline.model.annotation import SEGMENTATION
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.ledger import LEDGER, ExportedFile, Ledger
from beam_pipeline.model.recipe import FILE_ENCODINGS, FLOAT_ENCODINGS
from beam_pipeline.sources.detect.own_export import parse_ledger
from beam_pipeline.sources.escaping import names_text
from beam_pipeline.tools.containers.rows import class_list, first_object_id
from beam_pipeline.tools.containers.table import CONTAINERS, requirements
from beam_pipeline.tools.containers.tasks import FileToCheck, ShardToExport, StagedFile, stem_of
from beam_pipeline.tools.export import CLASSES, Exported

_UNFINISHED = b"The export to this folder has not finished, so shards may be missing. Run it again.\n"


def _listed(name: str, data: bytes, split: str = "") -> ExportedFile:
    return ExportedFile(name=name, sha256=hashlib.sha256(data).hexdigest(), split=split)


class ExportFolder:
    """Making one refuses a folder that may not be written."""

    def __init__(self, path: str, version: Version, container: str, split: str | None) -> None:
        self.path, self.version, self.container, self._split = path, version, container, split
        self.requirements = requirements(container)
        self._store, self._classes = storage.at(path), class_list(version.manifest)
        layout = version.manifest.layout(next(iter(version.manifest.splits)))
        if CONTAINERS[container].holds_examples and first_object_id(layout):
            self._classes.insert(0, "background")
        self._ending = CONTAINERS[container].ending
        self.shards = {shard.name.partition(".")[0] + self._ending: shard for shard in version.shards_of(split)}
        if not any(shard.records for shard in self.shards.values()):
            where = f" in the split {split}" if split else ""
            raise DataError(f"{version.path} has no records to export{where}")
        if storage.is_in_archive(path) or storage.exists(path):
            raise UsageError(f"-o {path} is a file or lies in an archive; name a folder")
        check_outside_versions(path)
        self._ledger_data = self._store.read_if_present(self._file(LEDGER))
        self._old = self._earlier_files()

    def _file(self, name: str) -> str:
        return storage.join(self.path, name)

    def _earlier_files(self) -> dict[str, list[ExportedFile]]:
        """What the ledger says of each file that is still there."""
        present = {name.rstrip("/") for name in self._store.children(self.path) if not name.startswith(".")}
        if self._ledger_data is None:
            if present:
                raise UsageError(f"{self.path} is not empty and holds no earlier export; name a new folder with -o")
            return {}
        ledger, old = parse_ledger(self._file(LEDGER), self._ledger_data), defaultdict(list)
        if (ledger.container, ledger.split) != (self.container, self._split):
            flags = f"--format {ledger.container} " + (f"--split {ledger.split}" if ledger.split else "and no --split")
            raise UsageError(f"{self.path} holds an export with {flags}; give the same, or name a new folder with -o")
        for file in ledger.files:
            if file.name in present and storage.exists(self._file(file.name)):
                old[file.name].append(file)
        if name := min(present & {*self.shards, *self._documents([])} - set(old), default=None):
            raise UsageError(f"{self._file(name)} was not written by an export, and is not overwritten; move it away")
        return dict(old)

    def checks(self) -> list[FileToCheck]:
        """Each of these files will be kept, replaced or deleted, so each must be as it was written."""
        paths = list(map(self._file, self._old))
        stats = storage.in_parallel(self.path, self._store.stat, paths)
        return [
            FileToCheck(path, stat.size, [file.sha256 for file in files])
            for path, stat, files in zip(paths, stats, self._old.values(), strict=True)
            if stat
        ]

    def known_binary(self) -> frozenset[str]:
        """The columns that an earlier export found to be no text, in shards that the dataset still has."""
        sources = {shard.sha256 for shard in self.shards.values()}
        files = (file for files in self._old.values() for file in files if file.source in sources)
        return frozenset(name for file in files for name in file.binary)

    def plan(self, binary: frozenset[str]) -> tuple[dict[str, ExportedFile], list[ShardToExport]]:
        """The earlier files that are kept, by their new names, and the shards to write."""
        manifest, kept, to_write = self.version.manifest, {}, []
        # Only a column's type and whether it is a list show in an export.
        columns = sorted((name, one.type, one.is_list) for name, one in manifest.features.items())
        shared = fingerprint(
            (__version__, self.requirements, sorted(dict(codec_versions()).items())),
            (manifest.storing.encoding, manifest.ignores_exif, to_json([manifest.image, manifest.annotations])),
            (manifest.label and (manifest.label.kind, manifest.label.is_list), self._classes, columns, sorted(binary)),
        )
        # After an export that was cut short, a name may have two entries, and then its content is unknown.
        known = {name: file for name, (file, *others) in self._old.items() if not others}
        by_content = {(file.source, file.fingerprint): file for file in known.values()}
        for name, shard in self.shards.items():
            wanted = self._planned(name, shard, shared)
            content, namesake = (wanted.source, wanted.fingerprint), known.get(name)
            if namesake and (namesake.source, namesake.fingerprint) == content:
                kept[name] = namesake
            elif content in by_content:  # as under --shard-by, where a new value renumbers the other shards
                kept[name] = by_content[content]
            else:
                to_write.append(ShardToExport(shard, wanted))
        return kept, to_write

    def _planned(self, name: str, shard: Shard, shared: str) -> ExportedFile:
        features = sorted(self.version.manifest.splits[shard.split].features.items())
        place = stem_of(shard) if CONTAINERS[self.container].holds_stem else shard.split
        own = fingerprint(shared, features, place)
        return ExportedFile(
            name=name, sha256="", split=shard.split, source=shard.sha256, fingerprint=own, records=shard.records
        )

    def _documents(self, shards: list[ExportedFile]) -> dict[str, bytes]:
        splits = defaultdict(list)
        for file in shards:
            splits[file.split].append(file)
        classes = {CLASSES: names_text(self._classes).encode()} if self._classes else {}
        return CONTAINERS[self.container].documents(splits) | classes

    def _stage_renamed(self, kept: dict[str, ExportedFile], work: str) -> list[StagedFile]:
        """They go through the work folder, since one's new name may be another's old one."""

        def stage(name: str) -> StagedFile:
            self._store.copy(self._file(kept[name].name), path := storage.join(work, name))
            return StagedFile(path, replace(kept[name], name=name))

        return list(storage.in_parallel(self.path, stage, [name for name, file in kept.items() if file.name != name]))

    def publish(self, kept: dict[str, ExportedFile], written: list[StagedFile], work: str) -> None:
        """No store moves many files in one step, so every kind of reader must fail on the folder until the end.

        The ledger stops a build, the list of shards names a missing one, and a glob finds a file that is no shard.
        """
        staged = written + self._stage_renamed(kept, work)
        in_place = {name: file for name, file in kept.items() if file.name == name}
        by_name = in_place | {one.file.name: one.file for one in staged}
        shards = [by_name[name] for name in self.shards]
        documents = self._documents(shards)
        files = shards + [_listed(name, data) for name, data in documents.items()]
        ledger, old = self._ledger(files), [file for files in self._old.values() for file in files]
        if not staged and to_json(ledger) == self._ledger_data and len(old) == len(files):
            return
        changing = sorted({file.split for file in (*old, *shards) if file.split and file.name not in in_place})
        markers = [_listed(f"{split}-0-of-unfinished{self._ending}", _UNFINISHED, split) for split in changing]
        marker_names = [marker.name for marker in markers]
        self._note(replace(ledger, is_whole=False, files=list(dict.fromkeys([*old, *files, *markers]))))
        self._write(dict.fromkeys(marker_names, _UNFINISHED))
        self._delete(set(self._old) - {*in_place, *documents, *marker_names})
        self._write(documents)
        storage.in_parallel(self.path, lambda one: self._store.copy(one.path, self._file(one.file.name)), staged)
        self._store.sync(self.path)
        self._delete(marker_names)
        self._note(ledger)

    def _write(self, files: dict[str, bytes]) -> None:
        for name, data in files.items():
            self._store.write(self._file(name), data)

    def _delete(self, names: Iterable[str]) -> None:
        storage.in_parallel(self.path, self._store.delete, map(self._file, names))

    def _note(self, ledger: Ledger) -> None:
        data = to_json(ledger)
        if not self._store.swap(self._file(LEDGER), self._ledger_data, data):
            raise DataError(f"another export has written to {self.path} meanwhile; run this one again")
        self._ledger_data = data

    def _ledger(self, files: list[ExportedFile]) -> Ledger:
        manifest = self.version.manifest
        label_type = manifest.label_kind or "none"
        if manifest.label and label_type in ("int", "name"):
            label_type = "multi" if manifest.label.is_list else "int"
        return Ledger(
            generator=GENERATOR,
            container=self.container,
            split=self._split,
            version=manifest.version,
            files=files,
            classes=self._classes,
            label_type=label_type,
            annotations=manifest.annotations.kind if manifest.annotations else None,
            can_be_built=self._can_be_built(),
        )

    def _can_be_built(self) -> bool:
        manifest = self.version.manifest
        if not manifest.image or manifest.storing.encoding in FLOAT_ENCODINGS:
            return False
        return self.container == "parquet" or (self.container == "webdataset" and not manifest.annotations)

    def summary(self, written: int) -> Exported:
        manifest, records = self.version.manifest, sum(shard.records for shard in self.shards.values())
        done = Exported(self.path, [], records, [], shards=len(self.shards), shards_written=written)
        if manifest.image and self._can_be_built():
            done.lists, done.build_flags = [self.path], ["--size", "native"]
            if manifest.storing.encoding in FILE_ENCODINGS:
                done.build_flags += ["--encoding", "original"]
            if manifest.image.shape[2] in (1, 4):
                done.build_flags += ["--channels", str(manifest.image.shape[2])]
            if manifest.annotations and manifest.annotations.kind == SEGMENTATION and self._classes:
                done.build_flags += ["--classes", self._file(CLASSES)]
        return done
