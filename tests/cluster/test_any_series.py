"""After any series of changes, the dataset equals a fresh build, or the build has stopped and changed nothing."""

import os
import shutil
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from beam_pipeline import ShardwrightError
from beam_pipeline.dataset.head import read_head
from beam_pipeline.dataset.history import prune
from beam_pipeline.launch import job
from tests.dataset.rebuilding import let_files_age, rebuild
from tests.helpers import build, encoded, pack, pixels, put, put_list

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
_CLASSES = ["cat", "dog", "ant", "owl"]
_files, _labels = st.integers(0, 9), st.sampled_from(_CLASSES)
_edits = st.one_of(
    st.tuples(st.just("add"), _files, _labels),
    st.tuples(st.just("relabel"), _files, _labels),
    st.tuples(st.sampled_from(["remove", "edit", "touch", "break", "delete"]), _files, st.none()),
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
        self.rows = [(f"{number}.bmp", "cat") for number in range(5)]
        self.options = {"shards": 2, "max_rejects": "100%", "max_shrink": "100%"}
        self.clock = 0
        for name in ["anchor", *range(10)]:
            self.write(name)
        self.build()

    def write(self, name, is_broken=False):
        self.clock += 1
        path = (
            put(f"data/{name}.bmp", b"junk")
            if is_broken
            else put(f"data/{name}.bmp", encoded(pixels(self.clock), "BMP"))
        )
        os.utime(path, (1e9, 1e9))  # so every edit keeps the size and the time

    def source(self):
        """The rows as a list or as boxes, loose or in an archive."""
        rows = [*self.rows, ("anchor.bmp", "dog")]
        name, options = put_list(rows).name, {}
        if self.has_boxes:
            boxes = "".join(f"{path},{label},1,1,{5 + len(path)},9\n" for path, label in rows)
            name = put("data/boxes.csv", "filename,class,xmin,ymin,xmax,ymax\n" + boxes).name
            options = {"schema": "detection", "encoding": "png", "shard_by": self.options.get("shard_by") and "source"}
        return {"sources": f"{pack('data', self.archive) if self.archive else 'data'}/{name}", **options}

    def build(self):
        self.last = self.options | self.source()
        let_files_age()
        foreseen = build(**self.last, dry_run=True).changed
        assert rebuild(**self.last).changed == foreseen

    @rule(edits=st.lists(_edits, min_size=1, max_size=4))
    def change_and_build(self, edits):
        for action, which, value in edits:
            if action == "add":
                self.rows.insert(which, (f"{which}.bmp", value))
            elif action == "pack":
                self.archive = value
            elif action == "set":
                self.options[which] = value
            elif action in ("edit", "break"):
                self.write(which, action == "break")
            elif action == "touch":
                with suppress(FileNotFoundError):
                    os.utime(f"data/{which}.bmp")
            elif action == "delete":
                Path(f"data/{which}.bmp").unlink(missing_ok=True)
            elif which < len(self.rows):
                self.rows[which : which + 1] = [(self.rows[which][0], value)] if value else []
        self.build()

    @rule(keep=st.integers(1, 2))
    def prune_and_find_nothing_to_do(self, keep):
        prune(os.path.abspath("out"), keep)
        again = build(**self.last)
        assert (again.changed, again.encoded) == (False, 0)

    @rule()
    def lose_the_stamps(self):
        shutil.rmtree("out/.shardwright-builds/stamps")
        again = build(**self.last)
        assert (again.changed, again.encoded) == (False, 0)

    @rule(which=_files)
    def copy_the_project_and_edit_the_copy(self, which):
        with tempfile.TemporaryDirectory() as folder, chdir(shutil.copytree(".", f"{folder}/copy", symlinks=True)):
            again = job.rebuild("out", workers=1, max_shrink="100%")
            assert (again.changed, again.encoded) == (False, 0)
            self.write(which), self.source()
            job.rebuild("out", workers=1, max_shrink="100%")
            assert not rebuild(**self.last).changed

    @rule(classes=st.permutations(_CLASSES), is_allowed=st.booleans())
    def give_a_class_list(self, classes, is_allowed):
        before = read_head("out")
        try:
            rebuild(**self.last | {"classes": classes, "renumber_classes": is_allowed})
        except ShardwrightError as error:
            assert not is_allowed and "--renumber-classes" in str(error) and read_head("out") == before
        self.build()


class NightlyBoxes(Nightly):
    has_boxes = True


@pytest.mark.parametrize("machine", [Nightly, NightlyBoxes])
def test_any_series_of_changes_equals_a_fresh_build(machine):
    run_state_machine_as_test(machine, settings=settings(max_examples=4, stateful_step_count=7))
