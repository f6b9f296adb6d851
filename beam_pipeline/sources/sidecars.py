"""Labels in a small file beside each image, as in WebDataset: `7.jpg` has `7.cls`, `7.txt` or `7.json`."""

import json
import posixpath
from contextlib import suppress
from dataclasses import dataclass

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.features import typed_feature
from beam_pipeline.model.sample import Sample
from beam_pipeline.sources.labels import LabelColumn, LabelRule, label_rule
from beam_pipeline.sources.lists.grid import LABEL_HEADERS, plain_name, rank
from beam_pipeline.sources.lists.objects import flat
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.values import RawCell, is_too_deep

CLASS, TEXT, JSON = ".cls", ".txt", ".json"
_MAX_BYTES = 1 << 20


def _fields(image_path: str, endings: tuple[str, ...]) -> dict[str, RawCell]:
    """`cls`, `txt`, and the keys of the JSON."""
    folder, name = posixpath.split(image_path)
    fields: dict[str, RawCell] = {}
    for ending in endings:
        paths = (f"{folder}/{stem}{ending}" for stem in (name.rpartition(".")[0], name.partition(".")[0]))
        if (path := next(filter(storage.exists, paths), None)) is None:
            continue
        try:
            text = storage.at(path).read(path, 0, _MAX_BYTES + 1).decode("utf-8-sig")
            if len(text) > _MAX_BYTES or is_too_deep(text):
                raise ValueError("it is over the limit of 1 MiB, or nested too deeply")
            parsed = json.loads(text) if ending == JSON else text.strip()
        except ValueError as error:
            raise Rejected(f"{posixpath.basename(path)} cannot be read: {error}") from None
        fields |= flat(parsed) if isinstance(parsed, dict) else {ending[1:]: parsed}
    return fields


def _as_feature(name: str, value: RawCell) -> RawCell:
    """What an Example cannot hold stays JSON text."""
    with suppress(DataError):
        typed_feature(name, [] if value is None else value)
        return value
    return json.dumps(value)


@dataclass(frozen=True)
class Sidecars:
    endings: tuple[str, ...]
    tops: frozenset[str]  # the split folders that have them; "" if the source has no split folders
    fields: tuple[str, ...]
    label_field: str | None
    label: LabelRule | None
    skipped: frozenset[str]

    def describe(self) -> str:
        label = f"label: {self.label_field} ({self.label.describe()})" if self.label else "no labels"
        return f"with {', '.join(self.endings)} files; {label}"

    def filled(self, sample: Sample) -> Sample:
        fields = _fields(sample.path, self.endings)
        label = self.label.parse(fields.pop(str(self.label_field), None)) if self.label else None
        features = {name: _as_feature(name, value) for name, value in fields.items() if name not in self.skipped}
        return sample._replace(label=label, features=features or None)


def find_sidecars(images: dict[str, list[str]], possible: tuple[str, ...], options: ReadOptions) -> Sidecars | None:
    """`images` are the first few of each split folder."""

    def fields_of(endings: tuple[str, ...], paths: list[str]) -> list[dict[str, RawCell]]:
        found = []
        for path in paths:
            with suppress(Rejected):
                found.append(_fields(path, endings))
        return found

    first = [path for paths in images.values() for path in paths[:3]]
    endings = tuple(ending for ending in possible if any(fields_of((ending,), first)))
    if not endings:
        return None
    rows_by_top = {top: rows for top, paths in images.items() if any(rows := fields_of(endings, paths))}
    rows = [row for rows in rows_by_top.values() for row in rows]
    names = list(dict.fromkeys(name for row in rows for name in row))
    named = [name for name in names if rank(name, LABEL_HEADERS) is not None]
    field = next(
        (
            name
            for name in ("cls", *sorted(named, key=lambda name: rank(name, LABEL_HEADERS) or 0), "txt")
            if name in names
        ),
        None,
    )
    if options.label_column is not None:
        field = str(options.label_column)
    rule = None
    if field and field in names:
        header = "text" if field == "txt" else plain_name(field)
        example = images[next(iter(rows_by_top))][0]
        rule = label_rule(LabelColumn([row.get(field) for row in rows], example, header), options.label_type)
    skipped = frozenset(name for name, kind in options.feature.items() if kind == "skip")
    return Sidecars(endings, frozenset(rows_by_top), tuple(names), field, rule, skipped)
