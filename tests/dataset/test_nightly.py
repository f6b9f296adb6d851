"""After a series of changes, the dataset equals a fresh build, or the build has stopped and changed nothing."""

import itertools
import os
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from beam_pipeline import DataError
from beam_pipeline.dataset.head import read_head
from beam_pipeline.launch import job
from tests.dataset.rebuilding import let_files_age, rebuild
from tests.helpers import build, encoded, pack, pixels, put, put_list


class Project:
    """Ten images, of which the first five are listed. Each night's options stay for the next."""

    def __init__(self, has_boxes):
        self.rows, self.archive = [(f"{number}.bmp", "cat") for number in range(5)], None
        self.options = {"shards": 2, "max_rejects": "100%", "max_shrink": "100%", "keep": 2}
        self._has_boxes, self._seeds = has_boxes, itertools.count()
        for number in range(10):
            self.write(number)

    def write(self, number, data=None):
        path = put(f"data/{number}.bmp", data or encoded(pixels(next(self._seeds)), "BMP"))
        os.utime(path, (1e9, 1e9))  # so every edit keeps the size and the time

    def arguments(self, **options):
        """The rows as a list or as boxes, loose or in an archive."""
        self.options |= options
        name, of_boxes = put_list(self.rows).name, {}
        if self._has_boxes:
            boxes = "".join(f"{path},{label},1,1,{5 + len(label)},9\n" for path, label in self.rows)
            name = put("data/boxes.csv", "filename,class,xmin,ymin,xmax,ymax\n" + boxes).name
            of_boxes = {"schema": "detection", "encoding": "png", "shard_by": self.options.get("shard_by") and "source"}
        folder = pack("data", self.archive) if self.archive else "data"
        let_files_age()
        return {"sources": f"{folder}/{name}"} | self.options | of_boxes


@pytest.mark.parametrize("has_boxes", [False, True])
def test_a_series_of_changes_equals_a_fresh_build(has_boxes):
    project = Project(has_boxes)
    build(**project.arguments())

    project.rows[1:3] = [("7.bmp", "owl"), ("2.bmp", "dog"), ("8.bmp", "ant")]
    project.write(0), project.write(3, b"junk"), Path("data/4.bmp").unlink(), os.utime("data/2.bmp")
    assert rebuild(**project.arguments(seed=1, schema="imagenet", encoding="raw", shard_by="label")).rejected == 2

    project.archive = "data.zip"
    project.write(3), project.write(7), project.rows.append(("2.bmp", "cat"))
    night = project.arguments(split="train=0.6,val=0.4", compression="gzip", shards=None, shard_by="source")
    assert build(**night, dry_run=True).changed and rebuild(**night).encoded == 2

    project.archive = "data.tar"
    project.write(4), project.write(8, b"junk")
    night = project.arguments(shuffle=False, shard_by=None, shards=3, checksum=True, schema="prefixed")
    assert rebuild(**night).encoded == 1

    assert not build(**night | {"checksum": False}, dry_run=True).changed  # the stamps remember the reject
    shutil.rmtree("out/.shardwright-builds/stamps")
    with chdir(shutil.copytree(".", "copy", symlinks=True)):
        again = job.rebuild("out", workers=1)
        assert (again.changed, again.encoded) == (False, 0)

    head, night["classes"] = read_head("out"), ["owl", "dog", "cat", "ant"]
    with pytest.raises(DataError, match="--renumber-classes"):
        build(**night)
    assert read_head("out") == head and rebuild(**night, renumber_classes=True).encoded == 0
