"""Parquet, WebDataset and ArrayRecord. tests/real/test_container_readers.py has their own readers judge them."""

import os
import shlex
import shutil
import tarfile
from importlib import metadata
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import yaml
from array_record.python.array_record_module import ArrayRecordReader
from PIL import Image

from beam_pipeline import Records, storage
from beam_pipeline.errors import StorageError
from beam_pipeline.storage.local import LocalStorage
from tests.annotated import scenes
from tests.helpers import (
    build,
    encoded,
    flip_byte,
    labelled_images,
    manifest,
    pixels,
    put,
    put_image,
    put_list,
    samples,
    shard_paths,
    tf_features,
    tf_records,
    tree,
)

FORMATS = ["parquet", "webdataset", "arrayrecord"]


@pytest.fixture
def export(cli):
    def run(container="parquet", folder="copy", *flags, status=0):
        outcome = cli("export", "out", "-o", folder, "--format", container, "--json", *flags)
        assert outcome.status == status, outcome.err
        return outcome.json

    return run


def files(folder="copy"):
    return {os.path.relpath(path, folder): data for path, data in tree(folder).items()}


def contents(out):
    return {
        split: sorted((image.tobytes(), np.asarray(label).tolist()) for image, label in Records(out, split))
        for split in manifest(out)["splits"]
    }


def build_back(cli, container):
    printed = cli("export", "out", "-o", container, "--format", container)
    assert printed.status == 0, printed.err
    _, *words = shlex.split(printed.out.partition("Build: ")[2])
    outcome = cli(*words, "--workers", 1)
    assert outcome.status == 0, outcome.err


@pytest.mark.parametrize(
    ("containers", "labels", "options"),
    [
        (FORMATS[:2], ["dog", "cat", "eel"], {"classes": ["eel", "unseen", "dog", "cat"], "label_offset": 1}),
        (FORMATS[:2], ["a|b", "b", "c|a"], {"label_type": "multi", "encoding": "jpeg"}),
        (["parquet"], ["0.5", "2", "-1"], {"label_type": "float", "channels": 1}),
        (["webdataset"], ["one two", "007", "é"], {"label_type": "text", "schema": "prefixed", "compression": "gzip"}),
    ],
    ids=["names", "multi", "float", "text"],
)
def test_a_build_reads_an_export_back(cli, export, containers, labels, options):
    for number in range(9):
        put_image(f"data/a.b{number}.png", number)
    put("data/a.csv", "path,label,note\n" + "".join(f"a.b{n}.png,{labels[n % 3]},x{n}\n" for n in range(5)))
    put("data/b.csv", "path,label,note\n" + "".join(f"a.b{n}.png,{labels[n % 3]},x{n}\n" for n in range(5, 7)))
    put("data/c.csv", "path\na.b7.png\na.b8.png\n")
    build(["train=data/a.csv", "fold1=data/b.csv", "test=data/c.csv"], shards=2, **options)
    for container in FORMATS[:2]:
        if container in containers:
            build_back(cli, container)
            assert contents("OUT") == contents("out")
            assert Records("out").classes.items() <= Records("OUT").classes.items()
            assert sorted(one["note"] for one in tf_records("OUT", "train")) == [[b"x%d" % n] for n in range(5)]
            shutil.rmtree("OUT")
        else:
            export(container, container)
            found = {one.label for one in samples(container) if one.split == "train"}
            assert found == {label for _, label in Records("out")}


def test_boxes_come_back_from_parquet(cli):
    scenes.build_annotated(scenes.as_coco())
    build_back(cli, "parquet")
    before, after = scenes.stored_boxes("out"), scenes.stored_boxes("OUT")
    assert before == after and Records("OUT").classes == Records("out").classes


def test_masks_come_back_from_parquet_and_are_refused_from_tars(cli, export):
    scenes.build_annotated(scenes.as_masks())
    build_back(cli, "parquet")
    assert contents("OUT") == contents("out")
    assert export("webdataset", "tars")["lists"] == []
    assert "name the dataset that it came from" in cli("build", "tars", "-o", "again").err


def test_array_records_are_the_examples_with_png_for_raw_pixels(export):
    labelled_images(5), build(shards=1, schema="imagenet", encoding="raw")
    export("arrayrecord")
    found = list(map(tf_features, ArrayRecordReader("copy/train-00000-of-00001.array_record").read_all()))
    for record, stored in zip(found, tf_records(), strict=True):
        assert scenes.picture(record["image/encoded"][0]).tobytes() == stored["image/encoded"][0]
        assert record == stored | {"image/encoded": record["image/encoded"], "image/format": [b"PNG"]}


def written(export, folder=""):
    """How many shards each container's export writes."""
    return [export(container, folder + container)["shards_written"] for container in FORMATS]


def test_a_newer_version_redoes_only_what_changed_and_equals_a_fresh_export(export):
    labelled_images(12), build(shards=4)
    assert written(export) == [4, 4, 4]
    before = {path: path.stat().st_ino for path in Path().glob("*/train-*")}
    for number, path in enumerate(before):
        os.link(path, f"held{number}")  # so that no inode is used again
    put("parquet/notes.md", "mine"), put_image("data/3.png", 99), build(shards=4)
    assert written(export) == [1, 1, 1]
    assert sum(path.stat().st_ino == inode for path, inode in before.items()) == 9
    Path("parquet/notes.md").unlink()  # it is still there
    for container in FORMATS:
        export(container, f"fresh/{container}", "--", "--direct_running_mode=multi_threading", "--direct_num_workers=2")
        assert files(container) == files(f"fresh/{container}")


def test_shards_that_are_only_renumbered_are_kept(export):
    def build_days(*days):
        build(put("t.csv", "n,day\n" + "".join(f"{n},{n}\n" for n in days)), image=False, header=True, shard_by="day")

    build_days(1, 3)
    assert written(export) == [2, 2, 2]
    build_days(1, 3, 4)
    assert written(export) == [1, 1, 1]
    build_days(3, 4, 5)
    assert written(export) == [1, 3, 1] and written(export, "fresh/") == [3, 3, 3]  # a tar's keys hold its number
    assert all(files(container) == files(f"fresh/{container}") for container in FORMATS)


def test_the_card_names_no_split_that_hugging_face_refuses(export):
    for number in range(3):
        put_image(f"data/{number}.png", number)
    put("data/3.png", "no image, so that its split has one empty shard")
    splits = ("train", "all", "all_", "val")
    sources = [f"{split}={put_list([(f'{n}.png', 0)], f'data/{n}.txt')}" for n, split in enumerate(splits)]
    build(sources, max_rejects="1"), export()
    assert Path("copy/val-00000-of-00001.parquet").exists()
    (config,) = next(yaml.safe_load_all(Path("copy/README.md").read_text()))["configs"]
    found = {one["split"]: {name.partition("-")[0] for name in one["path"]} for one in config["data_files"]}
    assert found == {"train": {"train"}, "all__": {"all"}, "all_": {"all_"}}
    assert "no records to export in the split val" in export("parquet", "none", "--split", "val", status=1)["error"]
    assert "and no --split" in export("parquet", "copy", "--split", "train", status=2)["error"]


def test_a_renamed_class_reaches_every_shard(export):
    labelled_images(6), build(shards=2, classes=["a", "b", "c"]), export()
    build(shards=2, classes=["a", "b", "sea"])
    assert export()["shards_written"] == 2


def test_files_that_it_did_not_write_are_never_overwritten(export, cli, six_images):
    assert "not empty" in export("parquet", "data", status=2)["error"]
    export()
    assert "--format parquet" in export("webdataset", status=2)["error"]
    before = files()
    status, _, err = cli("build", "data/list.txt", "-o", "copy")
    assert status == 2 and "holds an export" in err and files() == before
    build(shards=2)
    for name, words in (("train-00001-of-00002.parquet", "not written by an export"), ("README.md", "has changed")):
        path, before = put(f"copy/{name}", "mine"), files()
        assert words in export(status=2)["error"] and files() == before
        path.unlink()
    assert export()["shards_written"] == 2


def test_a_failed_job_leaves_what_was_there(export, six_images):
    export()
    before = files()
    build(shards=3), flip_byte(shard_paths()[-1], 40)
    assert "checksum" in export(status=1)["error"] and files() == before
    export("parquet", "new", status=1)
    assert not Path("new").exists()


def test_an_export_that_was_cut_short_is_refused_and_then_completed(cli, export, six_images, monkeypatch):
    export("webdataset")
    build(shards=2)
    copy = LocalStorage.copy

    def copy_one(self, source, target):
        if list(Path("copy").glob("train-*-of-00002.tar")):
            raise StorageError("the disk is full")
        copy(self, source, target)

    with monkeypatch.context() as patch:
        patch.setattr(LocalStorage, "copy", copy_one)
        for _ in range(2):
            export("webdataset", status=1)
            with pytest.raises(tarfile.ReadError):  # a reader that globs must not take one shard for all
                tarfile.open(min(Path("copy").glob("train-*-of-*.tar"))).close()
    assert "cut short" in cli("build", "copy", "-o", "back").err
    export("webdataset"), export("webdataset", "fresh")
    assert files() == files("fresh")


def test_bytes_that_are_no_text_make_the_whole_column_binary(export):
    blobs = [b"plain"] * 5 + [b"\xff\x00"]
    rows = [{"image": encoded(pixels(n)), "label": 0, "blob": blob, "note": "é"} for n, blob in enumerate(blobs)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "rows.parquet")
    build("rows.parquet", shards=3, path_column="image"), export()
    table = pyarrow.concat_tables(map(pyarrow.parquet.read_table, Path("copy").glob("*.parquet")))
    assert sorted(table["blob"].to_pylist()) == blobs and set(table["note"].to_pylist()) == {"é"}
    assert export()["shards_written"] == 0


def test_an_orientation_that_the_dataset_ignores_does_not_reach_the_export(export):
    (exif := Image.Exif())[0x0112] = 6
    put("data/0.jpg", encoded(pixels(0), "JPEG", exif=exif)), put_image("data/1.jpg", 1)
    put_list([("0.jpg", 0), ("1.jpg", 1)]), build(size="native", encoding="original", exif=False, shards=1), export()
    rows = pyarrow.parquet.read_table("copy/train-00000-of-00001.parquet")["image"].to_pylist()
    images = {row["path"]: row["bytes"] for row in rows}
    assert images["1.jpg"] == Path("data/1.jpg").read_bytes() and images["0.jpg"].startswith(b"\x89PNG")
    assert np.array_equal(scenes.picture(images["0.jpg"]), scenes.picture(Path("data/0.jpg").read_bytes()))


@pytest.mark.parametrize("container", FORMATS)
def test_a_bucket_gets_the_same_bytes(export, bucket, six_images, container):
    export(container), export(container, folder := f"{bucket}/copy")
    store = storage.at(folder)
    there = {name: store.read(f"{folder}/{name}") for name in store.names(folder)}
    assert there == {name: data for name, data in files().items() if name != ".shardwright.lock"}


def test_what_cannot_apply_is_refused(cli, export, six_images, monkeypatch):
    assert "--limit" in export("parquet", "copy", "--limit", 1, status=2)["error"]
    assert "need no job" in export("png", "copy", "--", "--runner=PrismRunner", status=2)["error"]
    assert "needs a dataset" in cli("export", shard_paths()[0], "-o", "copy", "--format", "parquet").err
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: version(name.replace("array-record", "not-installed")))
    assert "pip install 'shardwright[arrayrecord]'" in export("arrayrecord", status=2)["error"]
    assert not Path("copy").exists()


def test_a_plain_reader_finds_each_id_on_its_line_of_the_class_list(export):
    build(scenes.as_coco()["sources"])
    export("arrayrecord", "boxes")
    lines = Path("boxes/classes.txt").read_bytes().splitlines()
    for record in tf_records():
        assert [lines[number] for number in record["image/object/class/label"]] == record["image/object/class/text"]
    shutil.rmtree("out"), put_image("pets/cat/1.png"), put_image("pets/dog/2.png", 2)
    build("pets", label_offset=1)
    export("parquet", "pets-copy")
    assert Path("pets-copy/classes.txt").read_text().splitlines() == ["unused", "cat", "dog"]
