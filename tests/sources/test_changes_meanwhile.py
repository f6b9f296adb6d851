"""A file that is replaced between two looks at it stops the build."""

import json
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from beam_pipeline import DataError
from beam_pipeline.inputs import arrays
from beam_pipeline.inputs.array_files import open_array
from beam_pipeline.sources.detect import across_sources
from beam_pipeline.sources.read import class_files, parts
from beam_pipeline.sources.read.coco import CocoSource
from beam_pipeline.sources.read.joined import JoinedSource
from tests.helpers import build, encoded, pack, pixels, put, put_image, readers, shard_paths

NAMES = [f"{number}.png" for number in range(4)]


def replace(path, data=None):
    """As an export does: by renaming a new file over it. This one keeps the size."""
    os.replace(put("new", data or Path(path).read_bytes()), path)
    os.utime(path, ns=(1, 1))


def coco(names):
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    boxes = [{"image_id": n, "category_id": 1, "bbox": [1, 1, 5, 2 + int(name[0])]} for n, name in enumerate(names)]
    return json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cat"}]})


@pytest.fixture
def sources():
    for number, name in enumerate(NAMES):
        put_image(name, number), put_image(f"d/{name}", number), put_image(f"y/images/{name}", number)
        put(f"y/labels/{number}.txt", "0 0.5 0.5 0.2 0.2\n")
    labelled = "path,label\n" + "".join(f"{name},{number % 2}\n" for number, name in enumerate(NAMES))
    put("list.csv", labelled), put("d/metadata.csv", labelled), pack("d", "d.zip"), put("c.json", coco(NAMES))
    put("paths.csv", "path\n" + "\n".join(NAMES))
    put("y/data.yaml", "train: images\nnames: pets.names\n"), put("y/pets.names", "cat\n")
    np.save("x.npy", np.zeros((4, 4, 4), np.uint8)), put("y.txt", "0\n1\n0\n1\n"), put("batch.bin", bytes(3073))
    for name in ("a.parquet", "b.parquet"):
        parquet.write_table(pa.table({"image": [encoded(pixels(1))] * 2, "label": [0, 1]}), name)


def read(pieces):
    for piece in pieces:
        list((parts.keyed_fragments if isinstance(piece.source, JoinedSource) else parts.read_piece)(piece))


@pytest.mark.parametrize(
    ("source", "options", "file"),
    [
        ("list.csv", {}, "list.csv"),
        ("paths.csv", {"labels": "list.csv"}, "list.csv"),
        ("d", {}, "d/metadata.csv"),
        ("d.zip/metadata.csv", {}, "d.zip"),
        ("c.json", {}, "c.json"),
        ("y/data.yaml", {}, "y/data.yaml"),
        ("y/data.yaml", {}, "y/pets.names"),
        ("x.npy", {"labels": "y.txt"}, "x.npy"),
        ("x.npy", {"labels": "y.txt"}, "y.txt"),
        ("*.parquet", {}, "b.parquet"),
        ("batch.bin", {}, "batch.bin"),
    ],
)
@pytest.mark.parametrize("is_early", [False, True], ids=["after it is divided", "while the launcher looks"])
def test_every_kind(sources, monkeypatch, source, options, file, is_early):
    read(parts.first_pieces(readers(source, **options), False))
    with pytest.raises(DataError, match=f"{file} changed while"):
        if is_early:
            monkeypatch.setattr(across_sources, "_check_columns", lambda *_: replace(file))
        pieces = parts.first_pieces(readers(source, **options), False)
        if not is_early:
            replace(file)
        read(pieces)


def test_records_that_are_cut_meanwhile_are_not_called_damaged(sources):
    build("list.csv")
    pieces = parts.first_pieces(readers(put("a.tfrecord", data := shard_paths()[0].read_bytes())), False)
    put("a.tfrecord", data[:-9])
    with pytest.raises(DataError, match="changed while"):
        read(pieces)


def test_a_class_file(monkeypatch):
    read_lines = class_files.read_lines
    monkeypatch.setattr(class_files, "read_lines", lambda path, _: replace(path) or read_lines(path, None))
    with pytest.raises(DataError, match="changed while"):
        class_files.read_class_file(str(put("classes.txt", "cat\n")), None)


def test_an_export_that_is_renamed_over_a_coco_file_between_its_sections(sources, monkeypatch):
    fragments = CocoSource.fragments

    def renewed(source, part):
        if part.start:
            replace("c.json", coco(NAMES[::-1]))
        return fragments(source, part)

    monkeypatch.setattr(CocoSource, "fragments", renewed)
    with pytest.raises(DataError, match=r"c\.json changed while"):
        build("c.json")
    assert not Path("out/manifest.json").exists()


def test_readers_share_one_copy_of_an_array_and_leave_none(monkeypatch):
    os.mkdir("tmp"), np.savez_compressed("a.npz", x=np.arange(64, dtype=np.uint8).reshape(4, 4, 4))
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("tmp"))
    array, fills, fill = open_array(os.path.abspath("a.npz"), "x"), [], arrays._fill
    monkeypatch.setattr(arrays, "_fill", lambda *given: fills.append(fill(*given)))
    with ExitStack() as stack:
        copies = [stack.enter_context(arrays._local_copy(array)) for _ in range(3)]
        assert {os.pread(copy.fileno(), 64, array.offset) for copy in copies} == {bytes(range(64))}
    assert len(fills) == 1 and not os.listdir("tmp")
