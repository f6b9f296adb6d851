import os

from beam_pipeline.dataset.head import read_head
from tests.helpers import build, labelled_images, put_image, put_list, tree


def test_diff(cli):
    rows = labelled_images(9)
    build(shards=3)
    assert "no version before" in cli("diff", "out").err
    put_image("data/new.png", 50), put_image("data/2.png", 51), os.utime("data/3.png", (1, 1))
    build([put_list([("new.png", 5), ("1.png", 2), *rows[2:8]]), put_list(rows[8:], "data/val.txt")], shards=3, seed=1)
    found = cli("diff", "out", "--json").json
    keys = {
        "added": ["new.png"],
        "removed": ["0.png"],
        "edited": ["2.png"],
        "relabelled": ["1.png"],
        "moved": ["8.png"],
    }
    assert found["keys"] == keys and found["settings"] == {"seed": [0, 1]}
    assert found["classes"] == {"0": [3, 1], "2": [3, 4], "5": [None, 1]}
    assert cli("diff", "out", "2", "v000001", "--json").json["keys"]["added"] == ["0.png"]
    assert cli("diff", "out").out.startswith(
        "v000001 -> v000002: 1 added, 1 removed, 1 edited, 1 relabelled, 1 changed split\n"
    )


def test_rollback_and_prune(cli, six_images):
    for size in (5, 6, 7):
        build(size=size)
    assert cli("rollback", "out", "--json").json["version"] == 3
    assert cli("rollback", "out", "1").status == 0 and os.readlink("out/latest") == "v000001"
    before = tree("out")
    assert cli("prune", "out", "--keep", "2", "--dry-run", "--json").json["pruned"] == [2, 3] and tree("out") == before
    assert cli("prune", "out", "--keep", "0").status == 2
    os.unlink("out/v000002/.claim")
    assert cli("prune", "out", "--keep", "1", "--json").json == {"pruned": [2, 3, 4], "kept": [1], "dry_run": False}
    assert sorted(name for name in os.listdir("out") if name[0] == "v") == ["v000001"]
    assert cli("verify", "out").status == 0 and "it has v000001" in cli("rollback", "out", "4").err
    result = build(seed=1, keep=1)
    assert (result.version, result.encoded, read_head("out").versions) == (5, 0, ("v000005",))
