"""ArrayRecord files of the dataset's own Examples, as Grain reads them."""

import hashlib
import os
import shutil
import tempfile
from typing import IO

from beam_pipeline.model.features import BYTES, Feature, Record
from beam_pipeline.tfrecord.example import example, map_entry
from beam_pipeline.tools.containers.rows import ShardRows

_OPTIONS = "group_size:1,uncompressed"  # Grain reads records singly, and these bytes repeat


def _as_png(record: Record, rows: ShardRows) -> Record:
    roles, image = rows.schema.layout.roles, rows.image(record)
    assert isinstance(image, bytes)
    changed = {"image": image, "sha256": hashlib.sha256(image).hexdigest().encode()}
    if "format" in roles:
        changed["format"] = b"png" if record[roles["format"]].first.islower() else b"PNG"
    return record | {roles[role]: Feature(BYTES, [value]) for role, value in changed.items() if role in roles}


def write(rows: ShardRows, stem: str, file: IO[bytes]) -> None:
    from array_record.python.array_record_module import ArrayRecordWriter

    image = rows.schema.layout.image
    with tempfile.TemporaryDirectory() as folder:  # the library writes only to a path
        writer = ArrayRecordWriter(path := os.path.join(folder, stem), _OPTIONS)
        for record in rows.records():
            features = _as_png(record, rows) if image and image.encoding == "raw" else record
            writer.write(example(b"".join(map_entry(name, feature) for name, feature in features.items())))
        writer.close()
        with open(path, "rb") as written:
            shutil.copyfileobj(written, file, 1 << 20)
