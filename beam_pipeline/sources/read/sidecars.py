"""Labels in a small file beside each image, as in WebDataset: `7.jpg` has `7.cls`, `7.txt` or `7.json`."""

import json
import posixpath
from contextlib import suppress

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.features import typed_feature
from beam_pipeline.model.sample import Sample
from beam_pipeline.sources.description import LabelRule, Sidecars
from beam_pipeline.sources.read.cells import parse_label
from beam_pipeline.sources.read.text import text_encoding
from beam_pipeline.sources.read.typed_rows import flat
from beam_pipeline.sources.values import RawCell, is_changed_by_float32, is_too_deep

CLASS, TEXT, JSON = ".cls", ".txt", ".json"
_MAX_BYTES = 1 << 20


def sidecar_fields(image_path: str, endings: tuple[str, ...]) -> dict[str, RawCell]:
    """`cls`, `txt`, and the keys of the JSON."""
    folder, name = posixpath.split(image_path)
    fields: dict[str, RawCell] = {}
    for ending in endings:
        paths = (f"{folder}/{stem}{ending}" for stem in (name.rpartition(".")[0], name.partition(".")[0]))
        if (path := next(filter(storage.exists, paths), None)) is None:
            continue
        try:
            data = storage.at(path).read(path, 0, _MAX_BYTES + 1)
            text = data.decode(text_encoding(data, None)).lstrip("\ufeff")
            if len(data) > _MAX_BYTES or is_too_deep(text):
                raise ValueError("it is over the limit of 1 MiB, or nested too deeply")
            parsed = json.loads(text) if ending == JSON else text.strip()
        except (ValueError, RecursionError) as error:
            raise Rejected(f"{posixpath.basename(path)} cannot be read: {error}") from None
        fields |= flat(parsed) if isinstance(parsed, dict) else {ending[1:]: parsed}
    return fields


def _as_feature(name: str, value: RawCell) -> RawCell:
    """What an Example cannot hold stays JSON text."""
    with suppress(DataError):
        feature = typed_feature(name, [] if value is None else value)
        if not any(isinstance(one, float) and is_changed_by_float32(one) for one in feature.values):
            return value
    return json.dumps(value)


def with_sidecars(sample: Sample, sidecars: Sidecars, rule: LabelRule | None) -> Sample:
    fields = sidecar_fields(sample.path, sidecars.endings)
    label = parse_label(rule, fields.pop(rule.columns[0], None)) if rule else None
    features = {name: _as_feature(name, value) for name, value in fields.items() if name not in sidecars.left_out}
    return sample._replace(label=label, features=features or None)
