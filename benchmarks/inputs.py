"""Benchmark inputs of any size, made from a few photos. Every file gets bytes of its own."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from pyarrow import parquet


def listed(photo_list: Path) -> list[tuple[Path, str]]:
    rows = (line.rsplit(None, 1) for line in photo_list.read_text().splitlines() if line.strip())
    return [(photo_list.parent / name, label) for name, label in rows]


def marked(jpeg: bytes, mark: object) -> bytes:
    """A comment segment changes the file and not the picture."""
    comment = str(mark).encode()
    position = 4 + int.from_bytes(jpeg[4:6]) if jpeg[2:4] == b"\xff\xe0" else 2
    return jpeg[:position] + b"\xff\xfe" + (len(comment) + 2).to_bytes(2) + comment + jpeg[position:]


def _folder(folder: Path, count: int, extension: str, make) -> Path:
    result = folder / "list.txt"
    if not result.exists():
        rows = []
        for number in range(count):
            path = folder / f"{number // 1000:04d}/{number:07d}.{extension}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(make(number))
            rows.append(f"{path.relative_to(folder)} {number % 10}\n")
        result.write_text("".join(rows))
    return result


def photos(photo_list: Path, cache: Path, count: int) -> Path:
    originals = [path.read_bytes() for path, _ in listed(photo_list)[:count]]
    return _folder(cache / f"photos-{count}", count, "jpg", lambda n: marked(originals[n % len(originals)], n))


def large_photos(photo_list: Path, cache: Path, count: int) -> Path:
    """12 MP. An enlarged photo would be unnaturally smooth and quick to decode, so these are mosaics."""
    tiles = [path for path, _ in listed(photo_list)]
    mosaics: dict[int, bytes] = {}

    def make(number: int) -> bytes:
        if number % 10 not in mosaics:
            canvas, file = Image.new("RGB", (4000, 3000)), io.BytesIO()
            for place in range(64):
                tile = Image.open(tiles[(number * 64 + place) % len(tiles)]).resize((500, 375))
                canvas.paste(tile, (place % 8 * 500, place // 8 * 375))
            canvas.save(file, "JPEG", quality=90)
            mosaics[number % 10] = file.getvalue()
        return marked(mosaics[number % 10], number)

    return _folder(cache / f"large-{count}", count, "jpg", make)


def _digits(count: int) -> np.ndarray:
    """28x28, and mostly black, as handwriting is."""
    pixels = np.zeros((count, 28, 28), np.uint8)
    pixels[:, 6:22, 9:19] = np.random.default_rng(0).integers(0, 256, (count, 16, 10), np.uint8)
    return pixels


def small_pngs(cache: Path, count: int) -> Path:
    pixels = _digits(count)

    def make(number: int) -> bytes:
        file = io.BytesIO()
        Image.fromarray(pixels[number]).save(file, "PNG")
        return file.getvalue()

    return _folder(cache / f"pngs-{count}", count, "png", make)


def arrays(cache: Path, count: int) -> tuple[Path, Path]:
    images, labels = cache / f"images-{count}.npy", cache / f"labels-{count}.npy"
    if not labels.exists():
        cache.mkdir(parents=True, exist_ok=True)
        np.save(images, _digits(count))
        np.save(labels, np.arange(count) % 10)
    return images, labels


def packed(photo_list: Path, kind: str) -> Path:
    """The photos and their list as a zip, a tar, a tar.gz or a Parquet file."""
    path = photo_list.parent.with_name(f"{photo_list.parent.name}.{kind}")
    if path.exists():
        return path
    if kind != "parquet":
        shutil.make_archive(str(photo_list.parent), {"tar.gz": "gztar"}.get(kind, kind), photo_list.parent)
        return path
    rows = listed(photo_list)
    schema = pa.schema({"image": pa.struct({"bytes": pa.binary(), "path": pa.string()}), "label": pa.int64()})
    with parquet.ParquetWriter(path, schema) as table:
        for start in range(0, len(rows), 100):  # Hugging Face's size of a row group, for images
            some = rows[start : start + 100]
            images = [{"bytes": file.read_bytes(), "path": file.name} for file, _ in some]
            table.write_table(pa.table({"image": images, "label": [int(label) for _, label in some]}, schema))
    return path


def coco(photo_list: Path, count: int) -> Path:
    """Eight polygons of 24 corners on each image, as COCO has on average. Beyond the photos, images are links."""
    path, originals = photo_list.with_name(f"instances-{count}.json"), [file for file, _ in listed(photo_list)]
    if path.exists():
        return path
    sizes = [Image.open(file).size for file in originals]
    dice, turns = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 24, endpoint=False)
    images, objects = [], []
    for number in range(count):
        link, (width, height) = path.with_name("linked") / f"{number}.jpg", sizes[number % len(sizes)]
        link.parent.mkdir(exist_ok=True)
        if not link.exists():
            link.hardlink_to(originals[number % len(originals)])
        images.append({"id": number, "file_name": f"linked/{link.name}", "width": width, "height": height})
        for _ in range(8):
            reach = dice.uniform(0.03, 0.25) * dice.uniform(0.7, 1, (24, 1))
            corners = (dice.uniform(0.25, 0.75, 2) + reach * np.c_[np.sin(turns), np.cos(turns)]) * (width, height)
            box = np.r_[corners.min(axis=0), np.ptp(corners, axis=0)].round(2)
            objects.append(
                {
                    "id": len(objects),
                    "image_id": number,
                    "category_id": 1 + len(objects) % 80,
                    "bbox": box.tolist(),
                    "area": box[2:].prod() / 2,
                    "iscrowd": 0,
                    "segmentation": [corners.round(2).ravel().tolist()],
                }
            )
    dice.shuffle(objects)
    categories = [{"id": number, "name": f"class {number}"} for number in range(1, 81)]
    path.write_text(json.dumps({"images": images, "annotations": objects, "categories": categories}))
    return path
