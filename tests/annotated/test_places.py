"""A rebuild looks for images where the last build found them."""

import os
import shutil

import pytest

from beam_pipeline import DataError
from tests.annotated.scenes import as_coco, as_csv, build_annotated
from tests.helpers import manifest, put, shard_hashes


def as_labels():
    as_csv()
    return {"sources": put("data/labels.csv", "file,label\na.png,x\nb.png,y\nc.png,x\n"), "size": 8}


@pytest.mark.parametrize(
    ("make", "other"), [(as_labels, "neighbour"), (as_coco, "data/thumbnails"), (as_csv, "neighbour")]
)
def test_other_files_of_the_same_names_do_not_stand_in_for_the_images(make, other, cli):
    given = make()
    build_annotated(given)
    shutil.copytree("data/images", other)
    assert cli("rebuild", "out", "--json").json["encoded"] == 0
    shutil.rmtree("data/images")
    refused = cli("rebuild", "out")
    assert refused.status == 2 and "data/images" in refused.err and f"--root {os.path.abspath(other)}" in refused.err
    with pytest.raises(DataError, match="last build found them"):
        build_annotated(given)
    assert manifest()["version"] == 1
    if make is as_coco:
        before = shard_hashes()
        build_annotated(given, root=other)
        assert shard_hashes() == before
