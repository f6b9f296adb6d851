"""Folders and globs of images: DIR/CLASS/..., DIR/SPLIT/CLASS/..., or no classes at all."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from beam_pipeline import storage
from beam_pipeline.errors import Rejected, StorageError
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.sample import (
    DEFAULT_SPLIT,
    PassedOver,
    Sample,
    has_image_extension,
    normal_text,
    split_in_name,
)
from beam_pipeline.sources.labels import LabelRule
from beam_pipeline.sources.lists.source import ListSource
from beam_pipeline.sources.names import SPLIT_LIKE, is_clutter, parent_folder
from beam_pipeline.sources.sidecars import Sidecars
from beam_pipeline.sources.source import WHOLE, Part, Source
from beam_pipeline.storage.ranges import cuts_after

PART_NAMES = 5000
LISTING_ROUNDS = 5  # each but the last cuts the longest range to about a tenth
METADATA = ("metadata.csv", "metadata.jsonl")
_NOT_IMAGES = (
    ".txt",
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".xml",
    ".md",
    ".py",
    ".zip",
    ".npy",
    ".tfrecord",
    ".idx",
    ".cls",
    ".parquet",
)


def is_image_file(path: str) -> bool:
    """A file named as an image is a sample, to be rejected if it is none; any other is judged by its content."""
    if storage.is_special(path):  # reading a FIFO would wait for ever
        return False
    if has_image_extension(path):
        return True
    try:
        return not path.lower().endswith(_NOT_IMAGES) and bool(image_format(storage.at(path).read(path, 0, 64)))
    except FileNotFoundError:
        return False
    except Rejected:  # a member that cannot be read, and may be an image
        return "." not in storage.base_name(path)


@dataclass(kw_only=True)
class FolderSource(Source):
    pattern: str | None = None  # only the files that match this glob...
    files: tuple[str, ...] = ()  # ...or only these
    exclude: str = ""  # the build's own output
    root: str = ""
    has_split_folders: bool = False
    labelled: frozenset[str] = frozenset()  # the split folders that hold class folders; "" if the source itself does
    label: LabelRule | None = None
    label_is_parent: bool = False
    tables: dict[str, ListSource] = field(default_factory=dict)  # metadata files, by split folder or ""
    sidecars: Sidecars | None = None

    def class_roots(self) -> list[str]:
        if not self.label or self.label_is_parent or self.sidecars:
            return []
        return [storage.join(self.path, top).rstrip("/") + "/" for top in sorted(self.labelled)]

    def layouts(self) -> dict[str, object]:
        return {path: layout for table in self.tables.values() for path, layout in table.layouts().items()}

    def names(self) -> Iterable[str]:
        if self.pattern or self.files:
            paths = storage.expand(self.pattern) if self.pattern else self.files
            return (path[len(self.path.rstrip("/")) + 1 :] for path in paths)
        return (name for name, _ in storage.at(self.path).walk(self.path))

    def parts(self, is_parallel: bool = False) -> list[Part]:
        if not is_parallel:
            return [WHOLE]
        if self.pattern:
            glob = storage.RemoteGlob(self.pattern)
            return [Part(glob.start, glob.stop, is_measured=False)]
        return [Part("", is_measured=False)]

    def refine(self, part: Part, may_divide: bool) -> Iterator[Part]:
        stop = None if part.stop is None else str(part.stop)
        listed = (name for name, _ in storage.at(self.path).walk_range(self.path, str(part.start), stop))
        matches = storage.RemoteGlob(self.pattern).matches if self.pattern else bool
        while names := list(itertools.islice(listed, PART_NAMES)):
            kept = tuple(filter(matches, names))
            yield Part(names[0], names=kept, lines=sum(map(self.is_sample, kept)))
            if may_divide and len(names) == PART_NAMES:
                bounds = [names[-1] + "\x01", *cuts_after(self.path, names[0], names[-1], stop)]
                yield from (Part(a, b, is_measured=False) for a, b in zip(bounds, [*bounds[1:], stop], strict=True))
                return

    def is_sample(self, name: str) -> bool:
        path = storage.join(self.path, name)
        if is_clutter(name) or (self.exclude and path.startswith(self.exclude)):
            return False
        if name.endswith("/"):  # it may be full of samples
            raise StorageError(f"cannot read {path}: Permission denied")
        return is_image_file(path)

    def read(self, part: Part = WHOLE) -> Iterator[Sample | PassedOver]:
        described: dict[str, list[Sample]] = defaultdict(list)
        for item in (item for table in self.tables.values() for item in table.read()):
            if isinstance(item, Sample) and not item.problem:
                described[item.path].append(item)
            else:
                yield item
        line, passed_over = part.lines_before, 0
        for name in self.names() if part.names is None else part.names:
            if self.is_sample(name):
                for sample in self._with_metadata(self._sample(name), name, described):
                    line += 1
                    yield sample._replace(line=line)
            elif self.sidecars and name.endswith(self.sidecars.endings):
                continue
            elif not (self.exclude and storage.join(self.path, name).startswith(self.exclude)):
                passed_over += 1
        for rows in described.values():
            yield from (row._replace(problem=f"no such image in {self.name}") for row in rows)
        yield PassedOver(passed_over - len(self.tables))

    def _with_metadata(self, sample: Sample, name: str, described: dict[str, list[Sample]]) -> list[Sample]:
        """The rows that are used are taken out of `described`."""
        table = self.tables and (self.tables.get(name.partition("/")[0]) or self.tables.get(""))
        if not table or sample.problem:
            return [sample]
        rows = described.pop(sample.path, [])
        if not rows:
            return [sample._replace(problem=f"{table.name} has no readable row for this image; add one")]
        follows_rows = table.split is None and self.split is None and not self.has_split_folders
        return [
            row._replace(
                key=sample.key,
                split=row.split if follows_rows else sample.split,
                source=self.name,
                source_number=self.number,
            )
            for row in rows
        ]

    def _sample(self, name: str) -> Sample:
        path = storage.join(self.path, name)
        key = normal_text(path.removeprefix(self.root) if path.startswith(self.root) else name)
        sample = Sample(key, path, None, self.split or DEFAULT_SPLIT, None, None, self.name, 0, None, self.number)
        folders = name.split("/")[:-1]
        try:
            top = ""
            if self.has_split_folders:
                if not folders or not split_of_folder(folders[0]):
                    raise Rejected("the image lies outside the split folders; move it into one")
                top = folders.pop(0)
                sample = sample._replace(split=self.split or str(split_of_folder(top)))
            if self.sidecars and (top in self.sidecars.tops or top in self.labelled):
                return self.sidecars.filled(sample)
            if self.label and self.label_is_parent:
                return sample._replace(label=self.label.parse(parent_folder(path)))
            if self.label and top in self.labelled:
                if not folders:
                    raise Rejected("the image lies outside the class folders; move it into one")
                return sample._replace(label=self.label.parse(folders[0]))
        except Rejected as reason:
            return sample._replace(problem=str(reason))
        return sample


def split_of_folder(folder: str) -> str | None:
    if folder.lower() in SPLIT_LIKE:
        return folder.lower()
    return split_in_name(folder)
