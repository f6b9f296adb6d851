"""WebDataset's tars, with the file from which timm learns their splits."""

import base64
import io
import json
import tarfile
from typing import IO

import numpy as np

from beam_pipeline.dataset.documents import to_json
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.ledger import ExportedFile
from beam_pipeline.tools.containers.rows import ExportSchema, PlainRow, ShardRows


def _members(row: PlainRow, schema: ExportSchema) -> dict[str, bytes]:
    """By ending."""
    members, image, label = {}, row.pop("image", None), row.get("label")
    if isinstance(image, bytes):
        members["jpg" if image_format(image) == "JPEG" else "png"] = image
    elif image is not None:
        np.save(array := io.BytesIO(), image)
        members["npy"] = array.getvalue()
    if isinstance(label, int | str):
        members["cls" if isinstance(label, int) else "txt"] = str(label).encode()
    if schema.classes and label is not None:
        names = schema.classes
        row["label_name"] = [names[one] for one in label] if isinstance(label, list) else names[label]
    if "mask" in row:
        members["mask.png"] = row.pop("mask")
    for number, mask in enumerate(row.get("objects", {}).pop("mask", ())):
        members[f"mask{number}.png"] = mask
    present = {name: cell for name, cell in row.items() if cell is not None}
    return members | {"json": json.dumps(present, default=lambda data: base64.b64encode(data).decode()).encode()}


def write(rows: ShardRows, stem: str, file: IO[bytes]) -> None:
    """A sample's key ends at its first dot, so it cannot be the image's own name."""
    for number, row in enumerate(rows):
        for ending, data in _members(row, rows.schema).items():
            header = tarfile.TarInfo(f"{stem}-{number:06d}.{ending}")
            header.size = len(data)
            # A TarFile would keep every header in memory.
            file.write(header.tobuf() + data + bytes(-len(data) % tarfile.BLOCKSIZE))
    file.write(bytes(2 * tarfile.BLOCKSIZE))


def documents(splits: dict[str, list[ExportedFile]]) -> dict[str, bytes]:
    described = {
        split: {
            "name": split,
            "num_samples": sum(file.records for file in files),
            "filenames": [file.name for file in files if file.records],
            "shard_lengths": [file.records for file in files if file.records],
        }
        for split, files in splits.items()
    }
    return {"_info.json": to_json({"splits": described})}
