"""The checkout against the release, which is installed beside it and shares its libraries."""

import gzip
import json
import os
import struct
import sys
from pathlib import Path

import numpy as np
import pyarrow
import pytest
from PIL import Image
from pyarrow import parquet

from beam_pipeline import Records
from tests.cluster.environments import run
from tests.cluster.release_probe import CASES
from tests.helpers import (
    REPOSITORY,
    build,
    encoded,
    labelled_images,
    pixels,
    put,
    put_image,
    put_list,
    shard_hashes,
    spawn,
    tree,
)

RELEASE = "86568ea"
RELEASE_1_1 = "0512e86"


def draw_sources():
    turned = Image.Exif()
    turned[0x0112] = 6
    files = {
        "plain.jpg": encoded(pixels(0, 61, 40), "JPEG"),
        "large.jpg": encoded(pixels(1, 803, 601), "JPEG"),
        "turned.jpg": encoded(pixels(2, 403, 301), "JPEG", exif=turned),
        "cmyk.jpg": encoded(Image.fromarray(pixels(3)).convert("CMYK"), "JPEG"),
        "grey.png": encoded(pixels(4, channels=1)),
        "alpha.png": encoded(pixels(5, 17, 33, channels=4)),
        "deep.png": encoded(Image.fromarray(pixels(6, channels=1)[..., 0].astype(np.uint16) * 200)),
        "palette.gif": encoded(pixels(7), "GIF"),
        "lossy.webp": encoded(pixels(8), "WEBP"),
        "broken.png": b"junk",
    }
    for name, data in files.items():
        put(f"data/{name}", data)
    names = [*files, "missing.png"]
    put_list([(name, f"class{number % 3}") for number, name in enumerate([*names, names[0]])])
    rows = [{"path": name, "label": n % 2, "weight": n / 4, "tags": ["a"] * n} for n, name in enumerate(names)]
    put("data/rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    parquet.write_table(pyarrow.Table.from_pylist(rows), "data/rows.parquet")
    lines = (f'{name},{n % 3},{n % 4},{n * 10},"[{n}, 0.5]",{"note" * (n % 2)}\n' for n, name in enumerate(names))
    put("data/features.csv", "path,label,site,width,point,remark\n" + "".join(lines))
    put("data/flags.csv", "file,zebra,ant\n" + "".join(f"{name},{n % 2},{n // 6}\n" for n, name in enumerate(names)))
    put("data/words.tsv", "".join(f"{name}\tthe café number {n}\n" for n, name in enumerate(names)))
    for number in range(6):
        put_image(f"classes/{'ab'[number % 2]}/{number}.png", number)
    images, labels = np.stack([pixels(number, channels=1)[..., 0] for number in range(7)]), np.arange(7) % 3
    np.save("x.npy", images), np.save("y.npy", labels)
    np.savez_compressed("keras.npz", x_train=images / 255, y_train=labels, x_test=images[:2] / 300, y_test=labels[:2])
    put("x-idx3-ubyte.gz", gzip.compress(struct.pack(">4I", 0x803, *images.shape) + images.tobytes()))


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    run("git", "archive", "--prefix=source/", "-o", folder / "source.tar", RELEASE, cwd=REPOSITORY)
    run("tar", "xf", "source.tar", cwd=folder)
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "installed", "./source", cwd=folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        draw_sources()
    return folder


def probe(place, who, what, folder):
    home = {"release": place / "installed", "checkout": REPOSITORY}[who]
    script = Path(__file__).with_name("release_probe.py")
    answer = json.loads(
        run(sys.executable, script, what, folder, cwd=place, env=os.environ | {"PYTHONPATH": str(home)})
    )
    assert Path(answer["package"]).is_relative_to(home)
    return answer["found"]


@pytest.fixture(scope="module")
def built(place):
    return {who: probe(place, who, "build", who) for who in ("release", "checkout")}


@pytest.mark.parametrize("case", CASES)
def test_the_bytes_and_counts_are_the_releases(place, built, case):
    assert shard_hashes(place / "checkout" / case) == shard_hashes(place / "release" / case)
    theirs, ours = built["release"][case], built["checkout"][case]
    same = ("listed", "written", "rejected", "encoded", "splits", "shards", "bytes", "classes", "repeated", "rejects")
    assert {key: ours[key] for key in same} == {key: theirs[key] for key in same}
    for name in ("features.json", "dataset_info.json", "label.labels.txt"):
        files = [place / who / case / "latest" / name for who in built]
        read = json.loads if name.endswith(".json") else bytes
        released, now = (file.exists() and read(file.read_bytes()) for file in files)
        assert now == released, name


@pytest.mark.parametrize("case", CASES)
def test_its_datasets_open_and_verify(place, built, cli, case):
    out, result = place / "release" / case, built["release"][case]
    assert cli("verify", out, "--json").json["ok"]
    assert {split: len(list(Records(out, split, as_dict=True))) for split in result["splits"]} == result["splits"]


def test_a_rebuild_of_its_datasets_decodes_nothing_and_keeps_every_shard(place, built):
    """The index of a dataset with a 16-bit image gains a note on it, and that takes one version."""
    without_16_bits = {"folders", "glob", "idx", "npy", "npz", "original-folders", "table", "unturned"}
    for is_first in (True, False):
        for case, result in probe(place, "checkout", "build", "release").items():
            assert (result["changed"], result["encoded"]) == (is_first and case not in without_16_bits, 0), case
            assert shard_hashes(place / "release" / case) == shard_hashes(place / "checkout" / case)


def test_signatures_flags_json_keys_and_exit_codes_only_grow(place):
    promised, kept = (set(probe(place, who, "surface", f"{who}-verbs")) for who in ("release", "checkout"))
    assert {"build --no-exif", "build --fit pad", "verify OUT: .ok", "load(split) at 1, 'train'"} <= promised
    assert sorted(promised - kept) == []


@pytest.mark.parametrize("release", [RELEASE, RELEASE_1_1])
def test_earlier_releases_refuse_format_3_clearly_and_leave_it_as_it_is(release):
    run("git", "archive", "--prefix=old/", "-o", Path("old.tar").absolute(), release, cwd=REPOSITORY)
    run("tar", "xf", "old.tar")
    labelled_images(2), build(size=4), build(size=5)
    before = tree("out")
    for words in (
        "verify out",
        "inspect out/v000001",
        "prune out --keep 1",
        "rollback out",
        "build data/list.txt -o out --keep 1",
    ):
        status, _, err = spawn(*words.split(), env=os.environ | {"PYTHONPATH": os.path.abspath("old")})
        assert status == 1 and "format 3" in err and "upgrade shardwright" in err and "Traceback" not in err, words
    assert {name: data for name, data in tree("out").items() if ".shardwright-work" not in name} == before
