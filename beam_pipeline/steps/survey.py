"""What must be known of all rows before any shard is planned. It grows with classes and features, not with rows."""

from collections import Counter
from dataclasses import dataclass, field

from beam_pipeline.model import placement
from beam_pipeline.model.spec import Spec
from beam_pipeline.steps.check import Row, label_kind

Place = tuple[int, int, str]  # a source's number, a line, and the source's name
BLOCK_LINES = 8192


@dataclass
class Column:
    """The label, or one feature."""

    kinds: dict[str, Place] = field(default_factory=dict)  # with the first row of each
    rows: int = 0
    lengths: set[int] = field(default_factory=set)  # two are enough to know that they vary
    is_list: bool = False

    def add(self, kind: str | None, length: int, is_list: bool, row: Row) -> None:
        self.rows += 1
        self.is_list |= is_list
        if len(self.lengths) < 2:
            self.lengths.add(length)
        if kind and kind not in self.kinds:  # a bucket's rows come in order
            self.kinds[kind] = (row.source_number, row.line, row.source)

    def merge(self, other: "Column") -> None:
        self.rows += other.rows
        self.is_list |= other.is_list
        self.lengths = set(sorted(self.lengths | other.lengths)[:2])
        for kind, place in other.kinds.items():
            self.kinds[kind] = min(place, self.kinds.get(kind, place))


@dataclass
class Survey:
    counts: Counter[str] = field(default_factory=Counter)  # listed, added, files, arrays and the like
    rows: Counter[str] = field(default_factory=Counter)  # by split, as are the bytes
    estimated_bytes: Counter[str] = field(default_factory=Counter)
    blocks: Counter[tuple[str, int, int]] = field(default_factory=Counter)  # only without a shuffle
    names: set[str] = field(default_factory=set)
    label: Column = field(default_factory=Column)
    features: dict[str, Column] = field(default_factory=dict)
    two_splits: list[str] = field(default_factory=list)  # a few paths that are listed in two splits

    def merge(self, other: "Survey") -> "Survey":
        self.counts.update(other.counts)
        self.rows.update(other.rows)
        self.estimated_bytes.update(other.estimated_bytes)
        self.blocks.update(other.blocks)
        self.names |= other.names
        self.label.merge(other.label)
        for name, column in other.features.items():
            self.features.setdefault(name, Column()).merge(column)
        self.two_splits = sorted(self.two_splits + other.two_splits)[:3]
        return self

    def add(self, rows: list[Row], spec: Spec) -> None:
        self.counts["remote"] += sum(1 for row in rows if "://" in row.path and not row.array_row)
        recipes = spec.recipe(for_arrays=False), spec.recipe(for_arrays=True)
        single_labels: dict[type, tuple[Row, int]] = {}
        images: Counter[tuple[str, str, int, tuple[int, ...] | None]] = Counter()
        is_sized = recipes[0].size is not None
        for row in rows:
            if row.array_row:
                images[row.split, "arrays", 0, row.array_row[0].image_shape] += 1
            elif not row.path:
                images[row.split, "table", 0, None] += 1
            else:
                size = 0 if is_sized else placement.estimated_image_bytes(recipes[0], row.path, row.size, None)
                images[row.split, "files", size, None] += 1
            label = row.label
            if isinstance(label, tuple):
                self.label.add(label_kind(label), len(label), True, row)
                self.names.update(member for member in label if isinstance(member, str))
            elif label is not None:
                first, count = single_labels.get(type(label)) or (row, 0)
                single_labels[type(label)] = first, count + 1
                if isinstance(label, str):
                    self.names.add(label)
            if row.features:
                self._add_features(row)
            if not spec.shuffle:
                self.blocks[block_of(row)] += 1
        for first, count in single_labels.values():
            self.label.add(label_kind(first.label), 1, False, first)
            self.label.rows += count - 1
        for (split, holds, size, shape), count in images.items():
            if holds == "arrays" or (holds == "files" and is_sized):
                size = placement.estimated_image_bytes(recipes[holds == "arrays"], "", 0, shape)
            self.counts[holds] += count
            self.rows[split] += count
            self.estimated_bytes[split] += count * (size + placement.RECORD_OVERHEAD)

    def _add_features(self, row: Row) -> None:
        for name, (kind, values, is_list) in (row.features or {}).items():
            if name not in self.features:
                self.features[name] = Column()
            self.features[name].add(kind, len(values), is_list, row)
            size = sum(len(value) if isinstance(value, str | bytes) else 4 for value in values)
            self.estimated_bytes[row.split] += len(name) + 10 + size


def block_of(row: Row) -> tuple[str, int, int]:
    """Rows are ranked block by block, so that no worker sorts a whole split."""
    return row.split, row.source_number, row.line // BLOCK_LINES
