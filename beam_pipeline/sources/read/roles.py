"""A row's cells to a sample's label, split, group and features."""

from collections.abc import Sequence

from beam_pipeline.errors import Rejected
from beam_pipeline.model.labels import Label
from beam_pipeline.model.sample import Sample, sample_of
from beam_pipeline.sources.description import FeatureRule, Roles
from beam_pipeline.sources.names import LABEL_HEADERS, parent_folder, plain_name, rank
from beam_pipeline.sources.read.boxes import BOX_FORMATS
from beam_pipeline.sources.read.cells import label_in_words, parse_feature, parse_label, parse_split
from beam_pipeline.sources.read.objects import annotation_of
from beam_pipeline.sources.read.rows import place_of
from beam_pipeline.sources.read.source import Source
from beam_pipeline.sources.values import RawCell, cell_text, group_of
from beam_pipeline.wording import first_few

_TYPED = FeatureRule("typed")
_CACHED_LABELS = 30_000
_UNSET = (None,) * 6  # the last fields of a sample


class RoleReader:
    def __init__(self, roles: Roles, columns: Sequence[str], object_names: Sequence[str] = ()) -> None:
        self._roles, self._columns, self._object_names = roles, columns, object_names
        self._label_cache: dict[str, Label] = {}
        self._labels = [place_of(column, columns) for column in roles.label.columns] if roles.label else []
        self._features = [(name, rule, place_of(name, columns)) for name, rule in roles.features.items()]
        self._split = place_of(roles.split.column, columns) if roles.split else 0
        self._group = place_of(roles.group, columns) if roles.group else None

    def sample(
        self, source: Source, line: int, key: str, path: str, cells: list[RawCell], others: dict[str, RawCell] | None
    ) -> Sample:
        """`others` holds the fields of a JSON row that the description does not name."""
        roles, label, features = self._roles, None, None
        if roles.label:
            cell = cells[self._labels[0]] if len(self._labels) == 1 else self._label_cell(cells, path)
            if type(cell) is not str or (label := self._label_cache.get(cell)) is None:
                label = parse_label(roles.label, cell)
                if type(cell) is str and len(self._label_cache) < _CACHED_LABELS:
                    self._label_cache[cell] = label
        if self._features or (others and not roles.objects):
            features = {name: parse_feature(name, rule, cells[place]) for name, rule, place in self._features}
            features |= {name: parse_feature(name, _TYPED, cell) for name, cell in (others or {}).items()}
        if roles.split and not source.split:
            split = parse_split(roles.split, cells[self._split])
        else:
            split = source.split_of(key, path, label)
        if others and not roles.objects:
            self._check_undescribed(others, split)
        group = None if self._group is None else group_of(cells[self._group])
        sample = sample_of((key, path, label, split, features, group, source.name, line, None, source.number, *_UNSET))
        if not roles.objects:
            return sample
        row = dict(zip(self._columns, cells, strict=True)) | (others or {})
        return sample._replace(annotation=annotation_of(row, roles.objects, source.name, line, self._object_names))

    def _check_undescribed(self, fields: dict[str, RawCell], split: str) -> None:
        """A field that only later rows have is a feature, unless it would have been the split or the label."""
        for name, cell in fields.items():
            is_other_split = plain_name(name) == "split" and cell_text(cell) != split
            is_only_label = not self._labels and rank(name, LABEL_HEADERS) is not None
            if (is_other_split or is_only_label) and cell_text(cell):
                raise Rejected(
                    f"the list was described without a field {name!r}; add it to the first rows too, and renew any "
                    "description in a config file"
                )

    def _label_cell(self, cells: list[RawCell], path: str) -> RawCell:
        return [cells[place] for place in self._labels] or parent_folder(path)


def roles_in_words(roles: Roles) -> list[str]:
    words = ["no labels"]
    if roles.label:
        columns = roles.label.columns
        place = f"{columns[0]} to {columns[-1]}" if len(columns) > 2 else " and ".join(columns)
        words = [f"label: {place or 'the folder'} ({label_in_words(roles.label)})"]
    if objects := roles.objects:
        box = f"{BOX_FORMATS[objects.box_format]}, in {objects.box_units}" if objects.box_format else "none yet"
        words = [f"boxes in {objects.parent or objects.box[0]}: {box}", f"class: {objects.label or 'one for all'}"]
    if roles.split:
        words.append(f"split: {roles.split.column}")
    if roles.features:
        features = [f"{name} ({_feature_in_words(rule)})" for name, rule in roles.features.items()]
        words.append(f"features: {first_few(features, 8)}")
    if roles.left_out:
        words.append(f"left out: {', '.join(roles.left_out)}")
    return words


def _feature_in_words(rule: FeatureRule) -> str:
    return rule.type + "-list" * rule.several + ", decimal comma" * (rule.notation.decimal == ",")
