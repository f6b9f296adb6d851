"""What must be known of all rows before any shard is planned. It grows with classes and features, not with rows."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import NamedTuple, Self

from beam_pipeline.model import placement
from beam_pipeline.model.labels import kind_of, members_of
from beam_pipeline.model.lots import Lot
from beam_pipeline.model.recipe import Recipe
from beam_pipeline.model.refs import NO_ROW, Form
from beam_pipeline.model.rows import Row
from beam_pipeline.model.sample import ObjectReject, PassedOver, Reject
from beam_pipeline.steps.groups import SharedSurvey
from beam_pipeline.steps.object_classes import AnnotationSurvey
from beam_pipeline.storage.archives import ArchiveFile, MemberOf

BLOCK_LINES = 8192


class SourceLine(NamedTuple):
    source_number: int
    line: int
    source: str


class Block(NamedTuple):
    """Without a shuffle, rows are ranked block by block, so that no worker sorts a whole split."""

    lot: Lot
    source_number: int
    number: int


def block_of(row: Row) -> Block:
    return Block(Lot(row.split, row.lot), row.source_number, row.line // BLOCK_LINES)


@dataclass
class ValueSurvey:
    """Of the label, or of one column."""

    kinds: dict[str, SourceLine] = field(default_factory=dict)  # with the first row of each
    rows: int = 0
    lengths: set[int] = field(default_factory=set)  # two are enough to know that they vary
    is_list: bool = False

    def add(self, kind: str | None, length: int, is_list: bool, first: Row, rows: int = 1) -> None:
        self.rows += rows
        self.is_list |= is_list
        if len(self.lengths) < 2:
            self.lengths.add(length)
        if kind and kind not in self.kinds:  # a bucket's rows come in order
            self.kinds[kind] = SourceLine(first.source_number, first.line, first.source)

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
    lot_rows: Counter[Lot] = field(default_factory=Counter)
    estimated_bytes: Counter[Lot] = field(default_factory=Counter)
    blocks: Counter[Block] = field(default_factory=Counter)  # only without a shuffle
    labelled_splits: set[str] = field(default_factory=set)
    class_names: set[str] = field(default_factory=set)
    label: ValueSurvey = field(default_factory=ValueSurvey)
    columns: dict[str, ValueSurvey] = field(default_factory=dict)
    paths_in_two_splits: list[str] = field(default_factory=list)  # only the first
    annotations: AnnotationSurvey = field(default_factory=AnnotationSurvey)
    packed: set[ArchiveFile] = field(default_factory=set)  # compressed tars with images to decode
    shared: SharedSurvey = field(default_factory=SharedSurvey)

    @property
    def rows(self) -> Counter[str]:
        """By split."""
        rows = Counter[str]()
        for lot, count in self.lot_rows.items():
            rows[lot.split] += count
        return rows

    def merge(self, other: Self) -> None:
        self.counts.merge(other.counts)
        self.shared.merge(other.shared)
        self.forms |= other.forms
        self.packed |= other.packed
        self.annotations.merge(other.annotations)
        self.lot_rows.update(other.lot_rows)
        self.estimated_bytes.update(other.estimated_bytes)
        self.blocks.update(other.blocks)
        self.class_names |= other.class_names
        self.labelled_splits |= other.labelled_splits
        self.label.merge(other.label)
        for name, column in other.columns.items():
            self.columns.setdefault(name, ValueSurvey()).merge(column)
        self.paths_in_two_splits = sorted(self.paths_in_two_splits + other.paths_in_two_splits)[:1]

    def add_others(self, rejects: list[Reject], passed_over: list[PassedOver]) -> None:
        objects = sum(isinstance(reject, ObjectReject) for reject in rejects)
        self.counts.listed += len(rejects) - objects
        self.counts.objects += objects
        self.counts.passed_over += sum(others.files for others in passed_over)
        self.counts.comments += sum(others.comments for others in passed_over)
        self.counts.beyond_limit += sum(others.beyond_limit for others in passed_over)

    def add_rows(self, rows: list[Row], recipes: Mapping[Form, Recipe], is_shuffled: bool) -> None:
        """`rows` are a bucket's, in the order of their sources."""
        self.counts.listed += len(rows)
        by_lot: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for row in rows:
            by_lot[row.split, row.lot].append(row)
        for (split, value), members in by_lot.items():
            self.lot_rows[Lot(split, value)] += len(members)
            if any(row.label is not None or row.annotation for row in members):
                self.labelled_splits.add(split)
            self.estimated_bytes[Lot(split, value)] += _estimated_bytes(members, recipes)
        self._add_images(rows)
        self._add_labels(rows)
        self._add_repeats(rows)
        for row in rows:
            if row.cells:
                self._add_cells(row)
            if row.annotation:
                self.annotations.add(row.annotation)
                self.counts.objects += len(row.annotation.objects)
                self.counts.outlines += sum(one.outline is not None for one in row.annotation.objects)
        if not is_shuffled:
            self.blocks.update(map(block_of, rows))

    def _add_images(self, rows: list[Row]) -> None:
        refs = [row.image.ref for row in rows]
        self.forms.update(ref.form for ref in refs)
        self.counts.remote += sum("://" in ref.path and not ref.pixels for ref in refs)
        containers = (slot.ref.container for row in rows for slot in row.slots if slot.old is None)
        self.packed.update(one.archive for one in containers if isinstance(one, MemberOf) and one.archive.spool)
        olds = filter(None, (row.image.old for row in rows))
        self.counts.resumed += sum(old.published_split is None and not old.entry.reason for old in olds)
        self.counts.to_decode += sum(row.needs_decoding for row in rows)

    def _add_labels(self, rows: list[Row]) -> None:
        alike: dict[object, list[Row]] = defaultdict(list)  # single labels need looking at only once for each type
        for row in rows:
            if isinstance(row.label, tuple):
                self.label.add(kind_of(row.label), len(row.label), True, row)
            elif row.label is not None:
                alike[type(row.label)].append(row)
        for first, *others in alike.values():
            self.label.add(kind_of(first.label), 1, False, first, rows=1 + len(others))
        for label, count in Counter(row.label for row in rows).items():
            members = set(members_of(label)) - {b""}
            self.class_names.update(member for member in members if isinstance(member, str))
            self.counts.labels += count * (1 if kind_of(label) == "float" else len(members))

    def _add_repeats(self, rows: list[Row]) -> None:
        """A bucket holds every row of an image."""
        splits: dict[tuple[str, str], list[str]] = defaultdict(list)
        for row in rows:
            ref = row.image.ref
            is_whole_file = ref.path and ref.row == NO_ROW
            splits[ref.path, "" if is_whole_file else row.key].append(row.split)
        self.counts.repeated += len(rows) - len(splits)
        if len(splits) < len(rows):
            paths = [path for (path, _), found in splits.items() if path and len(set(found)) > 1]
            self.counts.in_two_splits += len(paths)
            self.paths_in_two_splits = sorted(self.paths_in_two_splits + paths)[:1]

    def _add_cells(self, row: Row) -> None:
        for name, cell in row.cells.items():
            if name not in self.columns:
                self.columns[name] = ValueSurvey()
            self.columns[name].add(cell.kind, len(cell.values), cell.is_list, row)


def _estimated_bytes(rows: list[Row], recipes: Mapping[Form, Recipe]) -> int:
    slots = [slot for row in rows for slot in row.slots]
    cells = sum(len(name) + 10 + cell.size for row in rows if row.cells for name, cell in row.cells.items())
    return placement.RECORD_OVERHEAD * len(rows) + placement.estimated_images_bytes(recipes, slots) + cells
