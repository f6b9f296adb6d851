import os
import random
import shutil
from pathlib import Path

import pytest

from beam_pipeline import DataError, Records
from beam_pipeline.dataset.head import read_head
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.storage.local import LocalStorage
from beam_pipeline.tools.verify import verify
from tests.dataset.rebuilding import changes, files_read, let_files_age, made_once, rebuild
from tests.helpers import (
    build,
    by_filename,
    flip_byte,
    labelled_images,
    manifest,
    put,
    put_image,
    put_list,
    shard_hashes,
    shard_paths,
    tree,
)


@pytest.fixture
def rows():
    return labelled_images(24)


@made_once
def built():
    """Returns the list's rows."""
    rows = labelled_images(24)
    build(shards=4)
    return rows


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


@pytest.mark.parametrize("options", [{}, {"shuffle": False, "compression": "gzip", "encoding": "float-list"}], ids=str)
def test_only_new_and_edited_images_are_decoded(built, options):
    if options:
        build(shards=4, **options)
    put_image("data/new.png", 100), put_image("data/3.png", 101)
    os.utime("data/3.png", (1e9, 1e9))  # older than before
    result = rebuild(sources=put_list([("new.png", 0), *built[:7], ("7.png", 2), *built[9:]]), **options)
    assert (result.encoded, result.reused) == (2, 22)
    assert changes(result) == {"added": 1, "removed": 1, "edited": 1, "relabelled": 1}


def test_rearranging_decodes_nothing(built):
    options = {"shards": 4, "renumber_classes": True}
    for name, value in {"label_offset": 1, "schema": "prefixed", "seed": 5}.items():  # these keep the shards' names
        before = shard_hashes()
        options[name] = value
        result = build(**options)
        assert result.encoded == 0 and not shard_hashes().items() & before.items()
        assert result.reasons[0].startswith(f"{name.replace('_', '-')} changed from")
    result = rebuild(**options | {"shards": 3, "split": "a=0.5,b=0.5", "compression": "gzip"})
    assert result.encoded == 0 and {reason.split()[0] for reason in result.reasons} >= {
        "shards",
        "split",
        "compression",
    }


def test_other_pixels_redo_everything_and_say_why(built):
    result = build(shards=4, size=9)
    assert (result.encoded, result.reasons, changes(result)) == (24, ["size changed from 8x8 to 9x9"], {})


def test_an_untouched_shard_is_linked(built):
    before = {path.stat().st_ino for path in shard_paths()}
    put_image("data/0.png", 100)
    build(shards=4)
    assert len(before & {path.stat().st_ino for path in shard_paths()}) == 3


def test_class_ids_never_move(rows):
    build(put_list([("0.png", "cat"), ("1.png", "dog"), ("2.png", "owl")]))
    result = build(put_list([("0.png", "ant"), ("1.png", "dog"), ("2.png", "bee")]), full=True)
    assert result.encoded == 3
    assert (manifest()["classes"], result.new_classes) == (["cat", "dog", "owl", "ant", "bee"], ["ant", "bee"])
    assert by_filename()["1.png"]["label"] == [1]
    assert any("'cat' has no samples now, but keeps its id" in warning for warning in result.warnings)
    assert build(classes=["bee", "ant", "dog"], renumber_classes=True).encoded == 0
    assert by_filename()["1.png"]["label"] == [2]


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_damage_is_repaired_even_if_nothing_else_changed(rows, compression):
    build(shards=7, compression=compression)
    before, records = shard_hashes(), [shard["records"] for shard in manifest()["shards"]]
    flipped, cut, deleted, swapped, *_, sound = shard_paths()
    flip_byte(flipped, 100), os.truncate(cut, 100), deleted.unlink(), shutil.copy(sound, swapped)
    flip_byte("out/latest/index/train-00004-of-00007.records.json.gz", 40)
    os.unlink("out/latest/index/train-00005-of-00007.idx")
    result = build(shards=7, compression=compression)
    assert all(records) and result.changed and "does not hold what it should" in result.reasons[0]
    assert shard_hashes() == before and verify(open_version("out")).ok
    assert result.encoded <= (1 if compression == "none" else records[0]) + sum(records[1:5])


def test_a_lost_file_of_offsets_is_enough_for_a_repair(built):
    os.unlink("out/latest/index/train-00001-of-00004.idx")
    assert build(shards=4).changed and verify(open_version("out")).ok


def test_checksum_finds_rot_that_kept_size_and_time(built):
    before = shard_hashes()
    flip_byte(shard_paths()[0], 150, keep_time=True)
    assert build(checksum=True, shards=4).encoded == 1 and shard_hashes() == before


def test_a_file_that_changes_during_a_build_is_picked_up_even_if_it_changes_back(built, monkeypatch):
    before = shard_hashes()
    original, stat, read = Path("data/5.png").read_bytes(), os.stat("data/5.png"), LocalStorage.read_listed_file

    def edit_then_read(self, path, *rest):
        if path.endswith("/5.png"):
            put_image(path, 100)
        return read(self, path, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(LocalStorage, "read_listed_file", edit_then_read)
        build(shards=4, full=True)
    os.utime(put("data/5.png", original), ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert build(shards=4).encoded == 1 and shard_hashes() == before


def test_fixing_three_files_costs_three_decodes(rows):
    for number in range(3):
        put(f"data/{number}.png", b"junk")
    for _ in range(2):
        with pytest.raises(DataError, match="3 of 24"):
            build(shards=4)
    assert len(os.listdir("out/.shardwright-work")) == 1  # failing every night does not pile up
    for number in range(3):
        put_image(f"data/{number}.png", number)
    result = build(shards=4)
    assert (result.encoded, result.version) == (3, 1) and verify(open_version("out")).ok
    assert not os.path.exists("out/.shardwright-work")


def test_a_sharp_shrink_is_refused_unless_allowed(built):
    with pytest.raises(DataError, match=r"from 24 records to 12.*--max-shrink"):
        build(put_list(built[:12]))
    assert read_head("out").current == "v000001"
    assert build(max_shrink="50%").written == 12


def test_a_reader_stays_on_its_version(built):
    readers = [Records("out"), Records("out/latest")]
    build(size=4)
    readers.append(Records("out", version=1))
    assert [{image.shape for image, _ in reader} for reader in readers] == [{(8, 8, 3)}] * 3
