"""What must be known of all rows before any shard is planned. It grows with classes and features, not with rows."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import NamedTuple, Self

import numpy as np

from beam_pipeline.model import placement
from beam_pipeline.model.entry import unpacked_entries
from beam_pipeline.model.labels import kind_of, members_of
from beam_pipeline.model.partitions import Partition
from beam_pipeline.model.recipe import Recipe
from beam_pipeline.model.refs import NO_ROW, Form
from beam_pipeline.model.rows import Cell, Rows
from beam_pipeline.model.sample import ObjectReject, PassedOver, Reject
from beam_pipeline.model.table import Places, flags, places_by_value
from beam_pipeline.steps.admit.groups import SharedSurvey
from beam_pipeline.steps.curate.notes import CurationNotes
from beam_pipeline.steps.plan.object_classes import AnnotationSurvey
from beam_pipeline.storage.archives import ArchiveFile, MemberOf

BLOCK_LINES = 8192


class SourceLine(NamedTuple):
    source_number: int
    line: int
    source: str


class Block(NamedTuple):
    """Without a shuffle, rows are ranked block by block, so that no worker sorts a whole split."""

    partition: Partition
    source_number: int
    number: int


def blocks_of(rows: Rows) -> dict[Block, Places]:
    parts = rows.split, rows.partition, rows.source_number, rows.line // BLOCK_LINES
    found = places_by_value(list(zip(*(part.tolist() for part in parts), strict=True)))
    return {Block(Partition(split, value), *numbers): places for (split, value, *numbers), places in found.items()}


@dataclass
class ValueSurvey:
    """Of the label, or of one column."""

    kinds: dict[str, SourceLine] = field(default_factory=dict)  # with the first row of each
    rows: int = 0
    lengths: set[int] = field(default_factory=set)  # two are enough to know that they vary
    is_list: bool = False

    def add(self, kind: str | None, length: int, is_list: bool, rows: Rows, first: int, count: int = 1) -> None:
        """For `count` of the rows, from the place `first` on."""
        self.rows += count
        self.is_list |= is_list
        if len(self.lengths) < 2:
            self.lengths.add(length)
        if kind and kind not in self.kinds:  # a bucket's rows come in order
            self.kinds[kind] = SourceLine(int(rows.source_number[first]), int(rows.line[first]), rows.source[first])

    def merge(self, other: Self) -> None:
        self.rows += other.rows
        self.is_list |= other.is_list
        self.lengths = set(sorted(self.lengths | other.lengths)[:2])
        for kind, place in other.kinds.items():
            self.kinds[kind] = min(place, self.kinds.get(kind, place))

    @property
    def length(self) -> int | None:
        if len(self.lengths) == 1:
            return min(self.lengths)
        return None


@dataclass
class Counts:
    listed: int = 0
    to_decode: int = 0
    resumed: int = 0  # images that an unpublished build had converted
    remote: int = 0  # files that decoders must fetch
    repeated: int = 0
    in_two_splits: int = 0
    passed_over: int = 0
    comments: int = 0
    beyond_limit: int = 0
    objects: int = 0
    outlines: int = 0
    labels: int = 0  # each class of a row, or else a label that is not empty

    def merge(self, other: Self) -> None:
        for count in fields(self):
            setattr(self, count.name, getattr(self, count.name) + getattr(other, count.name))


@dataclass
class Survey:
    counts: Counts = field(default_factory=Counts)
    forms: set[Form] = field(default_factory=set)
    partition_rows: Counter[Partition] = field(default_factory=Counter)
    estimated_bytes: Counter[Partition] = field(default_factory=Counter)
    blocks: Counter[Block] = field(default_factory=Counter)  # only without a shuffle
    labelled_splits: set[str] = field(default_factory=set)
    class_names: set[str] = field(default_factory=set)
    label: ValueSurvey = field(default_factory=ValueSurvey)
    columns: dict[str, ValueSurvey] = field(default_factory=dict)
    paths_in_two_splits: list[str] = field(default_factory=list)  # only the first
    annotations: AnnotationSurvey = field(default_factory=AnnotationSurvey)
    packed: set[ArchiveFile] = field(default_factory=set)  # compressed tars with images to decode
    shared: SharedSurvey = field(default_factory=SharedSurvey)
    curation: CurationNotes = field(default_factory=CurationNotes)
    without_group: list[Reject] = field(default_factory=list)  # only the first row that --split-by found nothing in

    @property
    def rows(self) -> Counter[str]:
        """By split."""
        rows = Counter[str]()
        for partition, count in self.partition_rows.items():
            rows[partition.split] += count
        return rows

    def merge(self, other: Self) -> None:
        self.counts.merge(other.counts)
        self.shared.merge(other.shared)
        self.curation.merge(other.curation)
        self.forms |= other.forms
        self.packed |= other.packed
        self.annotations.merge(other.annotations)
        self.partition_rows.update(other.partition_rows)
        self.estimated_bytes.update(other.estimated_bytes)
        self.blocks.update(other.blocks)
        self.class_names |= other.class_names
        self.labelled_splits |= other.labelled_splits
        self.label.merge(other.label)
        for name, column in other.columns.items():
            self.columns.setdefault(name, ValueSurvey()).merge(column)
        self.paths_in_two_splits = sorted(self.paths_in_two_splits + other.paths_in_two_splits)[:1]
        self.without_group = sorted(self.without_group + other.without_group)[:1]

    def add_others(self, rejects: list[Reject], passed_over: list[PassedOver]) -> None:
        objects = sum(isinstance(reject, ObjectReject) for reject in rejects)
        self.counts.listed += len(rejects) - objects
        self.counts.objects += objects
        without_group = [reject for reject in rejects if "--split-by" in reject.reason]
        self.without_group = sorted(self.without_group + without_group)[:1]
        self.counts.passed_over += sum(others.files for others in passed_over)
        self.counts.comments += sum(others.comments for others in passed_over)
        self.counts.beyond_limit += sum(others.beyond_limit for others in passed_over)

    def add_rows(self, rows: Rows, recipes: Mapping[Form, Recipe], is_shuffled: bool) -> None:
        """`rows` are a bucket's, in the order of their sources."""
        self.counts.listed += len(rows)
        is_labelled = np.not_equal(rows.label, np.array(None)) | flags(rows.annotation.tolist())
        for partition, places in rows.partitions().items():
            self.partition_rows[partition] += len(places)
            if is_labelled[places].any():
                self.labelled_splits.add(partition.split)
            images = placement.estimated_images_bytes(recipes, rows.images().take(places))
            cells = sum(map(_estimated_cells_bytes, filter(None, rows.cells[places].tolist())))
            self.estimated_bytes[partition] += placement.RECORD_OVERHEAD * len(places) + images + cells
        self._add_images(rows)
        self._add_labels(rows)
        self._add_repeats(rows)
        for place in np.flatnonzero(flags(rows.cells.tolist())).tolist():
            for name, cell in rows.cells[place].items():
                if name not in self.columns:
                    self.columns[name] = ValueSurvey()
                self.columns[name].add(cell.kind, len(cell.values), cell.is_list, rows, place)
        for annotation in filter(None, rows.annotation.tolist()):
            self.annotations.add(annotation)
            self.counts.objects += len(annotation.objects)
            self.counts.outlines += sum(one.outline is not None for one in annotation.objects)
        if not is_shuffled:
            self.blocks.update({block: len(places) for block, places in blocks_of(rows).items()})

    def _add_images(self, rows: Rows) -> None:
        has_pixels, has_path, is_new = flags(rows.pixels.tolist()), rows.path != "", rows.needs_decoding()
        is_file = has_path & ~has_pixels
        present = {Form.PIXELS: has_pixels, Form.ENCODED: is_file, Form.NONE: ~has_path}
        self.forms.update(form for form, is_of_form in present.items() if is_of_form.any())
        self.counts.remote += sum(["://" in path for path in rows.path[is_file].tolist()])
        self.counts.to_decode += int(is_new.sum())
        members = (one for one in rows.container[is_new & is_file].tolist() if isinstance(one, MemberOf))
        self.packed.update(one.archive for one in members if one.archive.spool)
        is_resumed = flags([file and not file.is_published for file in rows.old_file.tolist()])
        self.counts.resumed += sum(not old.reason for old in unpacked_entries(rows.old[is_resumed].tolist()) if old)

    def _add_labels(self, rows: Rows) -> None:
        labels = rows.label.tolist()
        types = list(map(type, labels))
        for its_type in dict.fromkeys(types):
            if its_type is tuple:
                for place in (place for place, label in enumerate(labels) if isinstance(label, tuple)):
                    self.label.add(kind_of(labels[place]), len(labels[place]), True, rows, place)
            elif labels[first := types.index(its_type)] is not None:
                self.label.add(kind_of(labels[first]), 1, False, rows, first, types.count(its_type))
        for label, count in Counter(labels).items():
            members = set(members_of(label)) - {b""}
            self.class_names.update(member for member in members if isinstance(member, str))
            self.counts.labels += count * (1 if kind_of(label) == "float" else len(members))

    def _add_repeats(self, rows: Rows) -> None:
        """A bucket holds every row of an image."""
        is_whole_file = (rows.path != "") & (rows.row == NO_ROW)
        images = list(zip(rows.path.tolist(), np.where(is_whole_file, "", rows.key).tolist(), strict=True))
        if repeats := len(images) - len(set(images)):
            self.counts.repeated += repeats
            splits = Counter(image for image, _ in set(zip(images, rows.split.tolist(), strict=True)))
            paths = [path for (path, _), count in splits.items() if path and count > 1]
            self.counts.in_two_splits += len(paths)
            self.paths_in_two_splits = sorted(self.paths_in_two_splits + paths)[:1]


def _estimated_cells_bytes(cells: dict[str, Cell]) -> int:
    return sum(len(name) + 10 + cell.size for name, cell in cells.items())
