import os
import threading
import time
from contextlib import closing

import psutil
import pytest
from PIL import Image

from beam_pipeline import ShardwrightError, Spec
from beam_pipeline.images import pool
from beam_pipeline.images.pool import DecoderPool
from beam_pipeline.model.fields.image import ImageInfo
from beam_pipeline.model.layout import Layout
from beam_pipeline.model.refs import FileVersion, ImageRef
from beam_pipeline.model.rows import Row, Slot
from beam_pipeline.workers.capacity import PixelBudget, usable_cores
from tests.helpers import REPOSITORY, encoded, put, put_image

LAYOUT = Layout(
    roles={"image": "image"},
    encoding="raw",
    image_info=ImageInfo(),
    label_info=None,
    classes=[],
    label_offset=0,
    columns={},
    stored_names={},
)


def task(path):
    slot = Slot(ImageRef(os.path.abspath(path)), FileVersion(os.stat(path).st_size, os.stat(path).st_mtime_ns))
    return encode.RowTask(Row(str(path), None, "train", {}, "", "", 0, 0, (slot,)))


def decoder_pool(workers):
    return closing(DecoderPool(encode.Encoder({"train": LAYOUT}, Spec(size=8).recipe()), workers, is_remote=False))


def widths(decoders, *batches):
    return [made.entry.source_width for made in decoders.map(iter(batches))]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "250000 100000"}, 3),
        ({"jobs/cpu.max": "400000 100000", "jobs/ours/cpu.max": "max 100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cgroup_limits(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name, text in files.items():
        put(name, text)
    assert usable_cores(tmp_path, put("membership", "0::/jobs/ours\n")) == cores


class WhoDidIt:
    def run(self, tasks, room):
        time.sleep(0.01)
        return [(number, os.getpid()) for number in tasks]


def test_one_stream_of_tasks_is_shared_among_all_decoders_and_stays_in_order(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    with closing(DecoderPool(WhoDidIt(), 3, is_remote=False)) as decoders:
        numbers, pids = zip(*decoders.map([number, number + 1] for number in range(0, 60, 2)), strict=True)
    assert numbers == tuple(range(60))
    assert len(set(pids) - {os.getpid()}) == 3 and not any(map(psutil.pid_exists, pids))


def test_a_batch_with_large_results_comes_back_in_parts(monkeypatch):
    monkeypatch.setattr(encode, "_MAX_BATCH_OUTPUT", 300)
    work = [task(put_image(f"{number}.png", number, width=number + 1)) for number in range(9)]
    with decoder_pool(1) as decoders:
        assert widths(decoders, work) == list(range(1, 10))


def test_a_decoder_that_dies_is_an_error_that_names_its_images():
    work = [task(put_image("a.png"))]
    with decoder_pool(2) as decoders:
        widths(decoders, work)
        decoders._decoders[0].process.kill()
        with pytest.raises(ShardwrightError, match=r"died \(Killed.*a\.png"):
            widths(decoders, work)


def test_huge_images_wait_for_room_across_processes(monkeypatch):
    budget = PixelBudget(30_000_000)
    monkeypatch.setattr(pool, "_budget", budget)
    huge, small = task(put("huge.png", encoded(Image.new("1", (5000, 4000))))), task(put_image("small.png"))
    with decoder_pool(2) as decoders:
        waiting = threading.Thread(target=lambda: widths(decoders, [huge]))
        with budget.admit(20_000_000):
            waiting.start()
            assert len(widths(decoders, [small])) == 1
            waiting.join(1.5)
            assert waiting.is_alive()
        waiting.join(60)
        assert not waiting.is_alive()
    assert budget._free == 30_000_000
