"""PSNR of anyone's records against Pillow's full decode and bicubic resize."""

import io
import itertools
import statistics
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from beam_pipeline.tfrecord.files import examples

_RECORDS = 200


def psnr(out: Path, photo_list: Path, size: int, crop: bool) -> str:
    """The median and the worst of the first records."""
    files = sorted(path for path in out.rglob("*.tfrecord*") if "latest" not in path.parts)
    scores = []
    for record in itertools.islice(itertools.chain.from_iterable(map(examples, map(str, files))), _RECORDS):
        name = record.get("filename", record.get("url"))[1][0].decode().removeprefix("file://")
        data = record.get("image_raw", record.get("jpg"))[1][0]
        is_raw = len(data) == size * size * 3
        stored = Image.frombytes("RGB", (size, size), data) if is_raw else Image.open(io.BytesIO(data)).convert("RGB")
        photo = Image.open(photo_list.parent / name).convert("RGB")
        reference = ImageOps.fit(photo, (size, size)) if crop else photo.resize((size, size), Image.BICUBIC)
        error = np.mean((np.asarray(stored, float) - np.asarray(reference, float)) ** 2)
        scores.append(10 * np.log10(255**2 / error) if error else np.inf)
    return "same" if min(scores) == np.inf else f"{statistics.median(scores):.1f} / {min(scores):.1f}"
