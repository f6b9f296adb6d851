import os
import random
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from beam_pipeline import DataError, Records
from beam_pipeline.dataset.head import read_head
from beam_pipeline.dataset.history import prune
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.steps import run
from beam_pipeline.storage.local import LocalStorage
from beam_pipeline.tools.verify import verify
from tests.helpers import (
    build,
    by_filename,
    flip_byte,
    labelled_images,
    manifest,
    pack,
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


def rebuild(**options):
    """Build, and check the result against a fresh build."""
    options = {"shards": 4, **options}
    result = build(**options)
    shutil.rmtree("fresh", ignore_errors=True)
    build(**options | {"out": "fresh", "classes": manifest()["classes"] or None})
    assert shard_hashes() == shard_hashes("fresh")
    assert verify(open_version("out")).ok
    return result


def changes(result):
    return {name: count for name, count in result.changes.items() if count}


def test_nothing_changed_reads_no_image_and_writes_nothing(rows, monkeypatch):
    put("data/broken.png", b"junk")
    rows += [("broken.png", 0), ("missing.png", 0), rows[0]]
    build(put_list(rows), max_rejects=2)
    before, reads, read = tree("out"), [], LocalStorage.read
    monkeypatch.setattr(LocalStorage, "read", lambda self, path, *rest: reads.append(path) or read(self, path, *rest))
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


def test_checksum_sees_past_times(rows):
    put("data/broken.png", b"junk")
    options = {"sources": put_list([*rows, ("broken.png", 0)]), "max_rejects": 1}
    build(shards=4, **options)
    assert not rebuild(checksum=True, **options).changed
    put("data/broken.png", b"junk"), put("data/0.png", Path("data/0.png").read_bytes())
    assert rebuild(checksum=True, **options).encoded == 0
    shutil.copytree("data", "checkout", copy_function=shutil.copy)
    assert not rebuild(checksum=True, **options | {"sources": "checkout/list.txt"}).changed


def test_checksum_finds_an_edit_and_rot_that_kept_size_and_time():
    for number in range(4):
        put(f"data/{number}.ppm", b"P5 1 1 255 " + bytes([number]))
    build(put_list((f"{number}.ppm", 0) for number in range(4)), shards=1)
    flip_byte("data/2.ppm", 11, keep_time=True)
    assert not build(shards=1).changed
    result = rebuild(checksum=True, shards=1)
    assert (result.encoded, changes(result)) == (1, {"edited": 1})
    flip_byte(shard_paths()[0], 150, keep_time=True)
    assert rebuild(checksum=True, shards=1).encoded == 1


def test_a_file_that_changes_during_a_build_is_picked_up_even_if_it_changes_back(rows, monkeypatch):
    original, stat, read = Path("data/5.png").read_bytes(), os.stat("data/5.png"), LocalStorage.read

    def edit_then_read(self, path, *rest):
        if path.endswith("/5.png"):
            put_image(path, 100)
        return read(self, path, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(LocalStorage, "read", edit_then_read)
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


_SETTINGS = {
    "size": [8, 6],
    "encoding": ["raw", "png", "float32"],
    "schema": ["standard", "imagenet", "prefixed"],
    "shards": [None, 2, 3],
    "seed": [0, 1],
    "shuffle": [True, False],
    "split": [None, "train=0.6,val=0.4"],
    "compression": ["none", "gzip"],
    "checksum": [False, True],
}
_files, _labels = st.integers(0, 9), st.sampled_from(["cat", "dog", "ant", "owl"])
_edits = st.one_of(
    st.tuples(st.just("add"), _files, _labels),
    st.tuples(st.just("relabel"), _files, _labels),
    st.tuples(st.sampled_from(["remove", "edit", "break", "delete"]), _files, st.none()),
    st.tuples(st.just("pack"), st.none(), st.sampled_from([None, "data.zip", "data.tar"])),
    st.tuples(st.just("set"), st.just("shard_by"), st.sampled_from([None, "label", "source"])),
    st.sampled_from([("set", name, value) for name, values in _SETTINGS.items() for value in values]),
)


class Nightly(RuleBasedStateMachine):
    has_boxes = False

    @initialize()
    def start(self):
        self.archive = None
        for folder in ("data", "out"):
            shutil.rmtree(folder, ignore_errors=True)
        self.rows = [(f"{number}.png", "cat") for number in range(5)]
        self.options = {"shards": 2, "max_rejects": "100%", "max_shrink": "100%"}
        self.clock = 0
        for name in ["anchor", *range(10)]:
            self.write(name)
        self.build()

    def write(self, name, is_broken=False):
        self.clock += 1
        path = put(f"data/{name}.png", b"junk") if is_broken else put_image(f"data/{name}.png", self.clock)
        os.utime(path, (2e9 - self.clock,) * 2)

    def source(self):
        """The rows as a list or as boxes, loose or in an archive."""
        rows = [*self.rows, ("anchor.png", "dog")]
        name, options = put_list(rows).name, {}
        if self.has_boxes:
            boxes = "".join(f"{path},{label},1,1,{5 + len(path)},9\n" for path, label in rows)
            name = put("data/boxes.csv", "filename,class,xmin,ymin,xmax,ymax\n" + boxes).name
            options = {"schema": "detection", "encoding": "png", "shard_by": self.options.get("shard_by") and "source"}
        return {"sources": f"{pack('data', self.archive) if self.archive else 'data'}/{name}", **options}

    def build(self):
        self.last = self.options | self.source()
        rebuild(**self.last)

    @rule(edits=st.lists(_edits, min_size=1, max_size=4))
    def change_and_build(self, edits):
        for action, which, value in edits:
            if action == "add":
                self.rows.insert(which, (f"{which}.png", value))
            elif action == "pack":
                self.archive = value
            elif action == "set":
                self.options[which] = value
            elif action in ("edit", "break"):
                self.write(which, action == "break")
            elif action == "delete":
                Path(f"data/{which}.png").unlink(missing_ok=True)
            elif which < len(self.rows):
                self.rows[which : which + 1] = [(self.rows[which][0], value)] if value else []
        self.build()

    @rule(keep=st.integers(1, 2))
    def prune_and_find_nothing_to_do(self, keep):
        prune(os.path.abspath("out"), keep)
        again = build(**self.last)
        assert (again.changed, again.encoded) == (False, 0)


class NightlyBoxes(Nightly):
    has_boxes = True


@pytest.mark.parametrize("machine", [Nightly, NightlyBoxes])
def test_any_series_of_changes_equals_a_fresh_build(machine):
    run_state_machine_as_test(machine, settings=settings(max_examples=4, stateful_step_count=6))
