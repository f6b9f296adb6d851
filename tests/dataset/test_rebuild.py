import os
import random
import shutil
from pathlib import Path

import pytest

from beam_pipeline import DataError, Records
from beam_pipeline.dataset.head import read_head
from beam_pipeline.steps import run
from beam_pipeline.storage.local import LocalStorage
from tests.dataset.rebuilding import changes, files_read, let_files_age, rebuild
from tests.helpers import (
    build,
    by_filename,
    flip_byte,
    labelled_images,
    manifest,
    put,
    put_image,
    put_list,
    shard_paths,
    tree,
)


@pytest.fixture
def rows():
    return labelled_images(24)


def test_nothing_changed_reads_no_image_and_writes_nothing(rows, monkeypatch):
    put("data/broken.png", b"junk")
    rows += [("broken.png", 0), ("missing.png", 0), rows[0]]
    let_files_age()
    build(put_list(rows), max_rejects=2)
    before, reads = tree("out"), files_read(monkeypatch)
    random.Random(0).shuffle(rows)
    result = build(put_list(rows), max_rejects=2, beam_args=["--direct_runner_bundle_repeat=1"])
    assert (result.changed, result.version, result.encoded, result.reused, result.rejected) == (False, 1, 0, 25, 2)
    assert reads and not [path for path in reads if path.endswith(".png")]
    assert tree("out") == before


@pytest.mark.parametrize(
    "options", [{}, {"shuffle": False}, {"compression": "gzip"}, {"encoding": "float-list"}], ids=str
)
def test_only_new_and_edited_images_are_decoded(rows, options):
    build(shards=4, **options)
    put_image("data/new.png", 100), put_image("data/3.png", 101)
    os.utime("data/3.png", (1e9, 1e9))  # older than before
    result = rebuild(sources=put_list([("new.png", 0), *rows[:7], ("7.png", 2), *rows[9:]]), **options)
    assert (result.encoded, result.reused, result.version) == (2, 22, 2)
    assert changes(result) == {"added": 1, "removed": 1, "edited": 1, "relabelled": 1}


@pytest.mark.parametrize(
    "options",
    [
        {"shards": 3},
        {"seed": 5},
        {"split": "a=0.5,b=0.5"},
        {"schema": "prefixed"},
        {"compression": "gzip"},
        {"label_offset": 1},
    ],
    ids=str,
)
def test_rearranging_decodes_nothing(rows, options):
    build(shards=4)
    result = rebuild(**options)
    assert (result.changed, result.encoded) == (True, 0)
    assert result.reasons[0].startswith(f"{next(iter(options)).replace('_', '-')} changed from")


def test_other_pixels_or_codecs_redo_everything_and_say_why(rows, monkeypatch):
    build(shards=4)
    result = rebuild(size=9)
    assert (result.encoded, result.reasons, changes(result)) == (24, ["size changed from 8x8 to 9x9"], {})
    monkeypatch.setattr(run, "codec_versions", lambda versions=run.codec_versions: versions() | {"pillow": "99"})
    result = rebuild(size=9)
    assert result.encoded == 24 and "pillow changed" in result.reasons[0]
    assert (rebuild(size=9, full=True).encoded, read_head("out").current) == (24, "v000004")


def test_an_untouched_shard_is_linked(rows):
    build(shards=4)
    before = {path.stat().st_ino for path in shard_paths()}
    put_image("data/0.png", 100)
    rebuild()
    assert len(before & {path.stat().st_ino for path in shard_paths()}) == 3


def test_class_ids_never_move(rows):
    build(put_list([("0.png", "cat"), ("1.png", "dog"), ("2.png", "owl")]))
    result = rebuild(sources=put_list([("0.png", "ant"), ("1.png", "dog"), ("2.png", "bee")]), full=True)
    assert (manifest()["classes"], result.new_classes) == (["cat", "dog", "owl", "ant", "bee"], ["ant", "bee"])
    assert by_filename()["1.png"]["label"] == [1]
    assert any("'cat' has no samples now, but keeps its id" in warning for warning in result.warnings)
    assert rebuild(classes=["bee", "ant", "dog"], renumber_classes=True).encoded == 0
    assert by_filename()["1.png"]["label"] == [2]


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("damage", ["flip", "cut", "delete", "swap", "index", "offsets"])
def test_damage_is_repaired_even_if_nothing_else_changed(rows, damage, compression):
    build(shards=4, compression=compression)
    shard, other = shard_paths()[:2]
    index = shard.parent / "index" / shard.name.partition(".")[0]
    {
        "flip": lambda: flip_byte(shard, 100),
        "cut": lambda: os.truncate(shard, 300),
        "delete": shard.unlink,
        "swap": lambda: shutil.copy(other, shard),
        "index": lambda: flip_byte(f"{index}.records.json.gz", 40),
        "offsets": lambda: os.unlink(f"{index}.idx"),
    }[damage]()
    result = rebuild(compression=compression)
    assert result.changed and result.reasons
    assert result.encoded <= (1 if (damage, compression) == ("flip", "none") else manifest()["shards"][0]["records"])


def test_checksum_finds_rot_that_kept_size_and_time(rows):
    build(shards=1)
    flip_byte(shard_paths()[0], 150, keep_time=True)
    assert rebuild(checksum=True, shards=1).encoded == 1


def test_a_file_that_changes_during_a_build_is_picked_up_even_if_it_changes_back(rows, monkeypatch):
    original, stat, read = Path("data/5.png").read_bytes(), os.stat("data/5.png"), LocalStorage.read_listed_file

    def edit_then_read(self, path, *rest):
        if path.endswith("/5.png"):
            put_image(path, 100)
        return read(self, path, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(LocalStorage, "read_listed_file", edit_then_read)
        build(shards=4)
    os.utime(put("data/5.png", original), ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert rebuild().encoded == 1


def test_fixing_three_files_costs_three_decodes(rows):
    for number in range(3):
        put(f"data/{number}.png", b"junk")
    for _ in range(3):
        with pytest.raises(DataError, match="3 of 24"):
            build(shards=4)
    assert len(os.listdir("out/.shardwright-work")) == 1  # failing every night does not pile up
    for number in range(3):
        put_image(f"data/{number}.png", number)
    result = rebuild()
    assert (result.encoded, result.version) == (3, 1)
    assert not os.path.exists("out/.shardwright-work")


def test_a_sharp_shrink_is_refused_unless_allowed(rows):
    build()
    with pytest.raises(DataError, match=r"from 24 records to 12.*--max-shrink"):
        build(put_list(rows[:12]))
    assert read_head("out").current == "v000001"
    assert build(max_shrink="50%").written == 12


def test_a_reader_stays_on_its_version(rows):
    build()
    readers = [Records("out"), Records("out/latest")]
    build(size=4)
    readers.append(Records("out", version=1))
    assert [{image.shape for image, _ in reader} for reader in readers] == [{(8, 8, 3)}] * 3
