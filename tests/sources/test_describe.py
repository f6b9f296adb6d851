"""`describe` prints TOML that pins how sources are read."""

import tomllib

import numpy as np
import pytest

from tests.annotated.scenes import as_coco, as_csv, as_lines, as_masks, as_voc, as_yolo
from tests.helpers import build, encoded, labelled_images, pixels, put, put_image, samples, shard_hashes
from tests.sources.test_packed import hugging_face, put_records


def as_list():
    labelled_images(3), put("data/l.csv", "id;grade;w;split\n0;a;0,5;train\n1;b;1,5;val\n")
    return {"sources": "data/l.csv", "label_column": "grade"}


def as_folder():
    put_image("d/train/a.png"), put_image("d/val/cat/b.png", 1)
    put("d/train/metadata.csv", "file_name,label\na.png,ox\n")
    return {"sources": "d"}


def as_array():
    np.savez("a.npz", x_train=np.zeros((2, 8, 8), np.uint8), y_train=[0, 1])
    return {"sources": "a.npz"}


def as_parquet():
    hugging_face("t.parquet", [1, 2], [0, 1])
    return {"sources": "t.parquet"}


def as_records():
    return {"sources": str(put_records("a.tfrecord", [{"image/encoded": encoded(pixels(1)), "label": 1}]))}


@pytest.mark.parametrize(
    "make", [as_list, as_folder, as_array, as_parquet, as_records, as_coco, as_csv, as_lines, as_masks, as_voc, as_yolo]
)
def test_the_description_reads_the_same_samples(make, cli):
    given = {name: value for name, value in make().items() if name not in ("classes", "instance_masks")}
    flags = [word for name, value in given.items() for word in (f"--{name.replace('_', '-')}", value)][1:]
    tables = tomllib.loads(cli("describe", *flags).out)["sources"]
    pinned = samples(tables)
    assert tables[0]["kind"] and pinned and pinned == samples(**given)


def test_the_description_builds_the_same_bytes(cli):
    build(**as_list(), out="direct")
    pinned = put("jobs/pinned.toml", cli("describe", "data/l.csv", "--label-column", "grade").out)
    assert cli("build", "--config", pinned, "-o", "out", "--size", 8, "--workers", 1).status == 0
    assert shard_hashes() == shard_hashes("direct")
    assert not cli("rebuild", "out", "--json", "--workers", 1).json["changed"]


def test_a_pinned_list_is_not_read_under_another_header_or_other_flags(cli):
    as_list(), put("pinned.toml", cli("describe", "data/l.csv", "--label-column", "grade").out)
    assert "no effect" in cli("build", "--config", "pinned.toml", "-o", "out", "--label-column", "w").err
    put("data/l.csv", "id;w;grade;split\n0;0,5;a;train\n")
    assert "no longer has the header" in cli("build", "--config", "pinned.toml", "-o", "out").err
    put("pinned.toml", '[[sources]]\nkind = "list"\npath = "data/l.csv"\n')
    assert "the description of data/l.csv is faulty" in cli("build", "--config", "pinned.toml", "-o", "out").err


def test_it_asks_as_a_build_does(cli):
    as_list()
    asked = cli("describe", "data/l.csv", "--json")
    assert asked.status == 2 and asked.json["choices"][0]["command"][:3] == ["shardwright", "describe", "data/l.csv"]


def test_settings_that_are_no_part_of_a_description_go_along(cli):
    labelled_images(3)
    printed = tomllib.loads(cli("describe", "data/list.txt", "--split", "train=0.5,val=0.5", "--size", "8").out)
    assert (printed["split"], printed["size"]) == ("train=0.5,val=0.5", "8")
