import contextlib
import io
import json
import os
import re
import shutil
import sys
import threading
from collections import Counter
from pathlib import Path

import apache_beam as beam
import numpy as np
import psutil
import pyarrow as pa
import pytest
from apache_beam.io import tfrecordio
from apache_beam.metrics.metric import Lineage, MetricsFilter
from apache_beam.runners.portability.fn_api_runner import execution
from apache_beam.testing.util import assert_that, equal_to
from pyarrow import parquet

from beam_pipeline import DataError, EncodeExamples, ReadSamples, Sample, ShardwrightError, Spec, WriteDataset
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.steps import run
from beam_pipeline.steps.commit import rejects
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.write.shard import ShardMaker
from beam_pipeline.tools.verify import verify
from beam_pipeline.transforms.graph import BuildDataset
from beam_pipeline.transforms.read import ReadSources
from beam_pipeline.transforms.write import WriteShards
from tests.helpers import (
    COMMAND,
    build,
    by_filename,
    labelled_images,
    put,
    put_image,
    put_list,
    readers,
    shard_hashes,
    shard_paths,
    spawn,
    tf_payloads,
    wait_until,
)

OPTIONS = {"shards": 3, "split": "train=0.7,val=0.3", "max_rejects": 2}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("built")):
        rows = labelled_images(40, extension="jpg")
        put("data/broken.jpg", b"junk")
        put_list([(name, f"class{label}") for name, label in [*rows, ("broken.jpg", 0), ("gone.jpg", "")]])
        build(out="reference", **OPTIONS)
    return folder


@pytest.fixture
def reference(built):
    shutil.copytree(built, ".", symlinks=True, dirs_exist_ok=True)
    return shard_hashes("reference")


@pytest.mark.parametrize(
    ("workers", "flags"),
    [
        (3, "--runner=DirectRunner"),
        (1, "--direct_runner_bundle_repeat=2"),
        (2, "--direct_running_mode=multi_threading --direct_num_workers=3"),
    ],
)
def test_the_same_bytes_however_it_runs(reference, workers, flags):
    result = build(workers=workers, beam_args=flags.split(), **OPTIONS)
    assert (result.version, result.written, result.rejected) == (1, 40, 2)
    assert shard_hashes() == reference
    assert sorted(os.listdir("out")) == [
        ".huggingface.yaml",
        ".shardwright-builds",
        ".shardwright.lock",
        "latest",
        "manifest.json",
        "v000001",
    ]


SUBPROCESSES = ("--", "--direct_running_mode=multi_processing", "--direct_num_workers=2")
WORDS = ("build", "data/list.txt", "-o", "out", "--size", "8", "--shards", "3", "--split", OPTIONS["split"])


def messages(err):
    """Without the lines of progress that a slow machine adds."""
    return [line for line in err.splitlines() if not re.match(r"Listing images|\d+ of \d+(,|$)", line)]


def test_subprocess_workers_give_the_same_bytes_and_the_same_errors(reference):
    put("transforms.py", "raise ImportError('the user has a transforms.py too')")
    status, _, err = spawn(*WORDS, *SUBPROCESSES)
    assert status == 1 and "data/list.txt:41: data/broken.jpg: not an image" in err and len(messages(err)) == 6
    outcome = spawn(*WORDS, "--max-rejects", "2", "--json", *SUBPROCESSES)
    assert (outcome.status, outcome.json["encoded"], len(messages(outcome.err))) == (0, 0, 4)
    assert shard_hashes() == reference and not Path("out/.shardwright-work").exists()


def test_a_beam_worker_that_dies_does_not_hang_the_build(reference):
    process = psutil.Popen([*COMMAND, *WORDS, *SUBPROCESSES], stderr=-1, text=True)

    def workers():
        return [child for child in process.children(recursive=True) if child.cmdline()[:2] == [sys.executable, "-m"]]

    wait_until(workers)[0].kill()
    assert process.wait(60) == 1
    assert "worker died" in process.stderr.readline()


def test_shards_are_written_by_the_stock_sink(monkeypatch):
    transform = WriteShards(Run(out="out", spec=Spec()))
    assert isinstance(transform, beam.io.WriteToTFRecord)
    transform._sink.write_record(file := io.BytesIO(), b"payload")
    assert tf_payloads([put("one.tfrecord", file.getvalue())]) == [b"payload"]
    labelled_images(5)
    written, write = [], tfrecordio._TFRecordSink.write_encoded_record
    spy = lambda sink, handle, value: written.append(value) or write(sink, handle, value)  # noqa: E731
    monkeypatch.setattr(tfrecordio._TFRecordSink, "write_encoded_record", spy)
    build()
    assert written == tf_payloads(shard_paths())


def test_pixels_never_cross_a_shuffle_or_leave_their_stage(monkeypatch):
    rows = labelled_images(20)
    masks = [bytes([number]) * 50_000 for number in range(20)]
    parquet.write_table(
        pa.table({"path": [name for name, _ in rows], "label": [0] * 20, "mask": masks}), "data/l.parquet"
    )
    crossed = []
    for kind in (execution.GroupingBuffer, execution.WindowGroupingBuffer, execution.ListBuffer):
        spy = lambda self, data, append=kind.append: crossed.append(len(data)) or append(self, data)  # noqa: E731
        monkeypatch.setattr(kind, "append", spy)
    assert build("data/l.parquet", size=512).bytes > 15_000_000
    assert 1000 < sum(crossed) < 100_000
    assert by_filename()["7.png"]["mask"] == [masks[7]]


def test_the_graph_does_not_grow_with_the_rows():
    labelled_images(1)

    def size(rows):
        pipeline = beam.Pipeline("FnApiRunner")
        read = pipeline | ReadSources(readers(put("data/list.txt", "0.png 1\n" * rows)))
        _ = read | BuildDataset(Run(out="out", spec=Spec()))
        return pipeline.to_runner_api().ByteSize()

    assert size(2 * 10**6) == pytest.approx(size(10**6), rel=0.01)


@pytest.mark.parametrize("step", ["begin", "write"])
def test_a_worker_with_other_codecs_is_refused(monkeypatch, step):
    """The first step stands for all workers, to fail early. One that joins later is caught when it writes."""
    labelled_images(2)
    installed = run.codec_versions()

    def versions():
        has_begun = any(Path("out").glob(".shardwright-work/*/started"))
        is_launcher = threading.current_thread() is threading.main_thread()
        return installed if is_launcher or has_begun != (step == "write") else installed | {"pillow": "1.0"}

    monkeypatch.setattr(run, "codec_versions", versions)
    with pytest.raises(ShardwrightError, match=r"a worker has pillow 1\.0 instead of"):
        build()
    assert not list(Path("out").rglob("*.tfrecord"))


def test_read_filter_write_equals_a_build_of_the_filtered_list():
    rows = labelled_images(12)
    with beam.Pipeline("FnApiRunner") as p:
        kept = p | ReadSamples("data/list.txt") | beam.Filter(lambda sample: sample.label != 1)
        assert_that(kept | WriteDataset("out", Spec(size=8)) | beam.Map(lambda result: result.written), equal_to([8]))
    build(put_list(row for row in rows if row[1] != 1), "direct")
    assert shard_hashes() == shard_hashes("direct")


def test_samples_of_ones_own():
    labelled_images(2)
    own = [Sample(f"k{n}", os.path.abspath(f"data/{n}.png"), np.int64(n), features={"w": np.ones(2)}) for n in range(2)]
    with beam.Pipeline("FnApiRunner") as p:
        _ = p | beam.Create(own) | WriteDataset("out", Spec(size=8), workers=1)
    assert [by_filename()["k1"][name] for name in ("label", "w")] == [[1], [1.0, 1.0]]
    with pytest.raises(DataError, match=r"gone\.png: no such file"), beam.Pipeline("FnApiRunner") as p:
        _ = p | beam.Create([*own, Sample("k", "gone.png", 0)]) | WriteDataset("out", Spec(size=8))


def test_encode_examples_into_the_stock_writer(reference):
    with beam.Pipeline("FnApiRunner") as p:
        examples, rejects = p | ReadSamples("data/list.txt") | EncodeExamples(Spec(size=8))
        _ = examples | beam.io.WriteToTFRecord("stock/part", num_shards=2)
        assert_that(rejects | beam.Map(lambda reject: reject.line), equal_to([41, 42]))
    assert sorted(tf_payloads(list(Path("stock").glob("part-*")))) == sorted(tf_payloads(shard_paths("reference")))


def test_many_rejects_come_out_in_order(monkeypatch):
    monkeypatch.setattr(rejects, "_BLOCK_LINES", 7)
    rows = labelled_images(60) + [(f"gone{number}.png", 0) for number in range(40)]
    result = build(put_list(rows), max_rejects=40)
    lines = [json.loads(line)["line"] for line in Path(result.rejects_path).read_text().splitlines()]
    assert lines == list(range(61, 101)) and [reject.line for reject in result.rejects] == lines[:20]
    assert not build(put_list(reversed(rows)), max_rejects=40).changed
    assert build(put_list(rows[:-1]), max_rejects=40).changed


def test_two_attempts_at_a_shard_share_no_file(monkeypatch):
    """The attempt that the runner gave up ends last, and has read an image that was edited meanwhile."""
    labelled_images(4)
    make = ShardMaker.__call__

    def with_a_straggler(self, task, link):
        written = make(self, task, link)
        put_image("data/1.png", 100)
        make(ShardMaker(self.run, self._plan, self._write_record, 1), task, link)
        return written

    monkeypatch.setattr(ShardMaker, "__call__", with_a_straggler)
    build()
    assert verify(open_version("out")).ok and not Path("out/.shardwright-work").exists()


def test_counters_and_lineage(reference):
    put_image("data/3.jpg", 100)
    pipeline, out = beam.Pipeline("FnApiRunner"), os.path.abspath("reference")
    run = Run(out=out, spec=Spec(size=8, **OPTIONS), workers=1, source_paths=(os.path.abspath("data/list.txt"),))
    _ = pipeline | ReadSources(readers("data/list.txt")) | BuildDataset(run)
    metrics, counts = pipeline.run().metrics(), Counter()
    for counter in metrics.query(MetricsFilter().with_namespace("shardwright"))["counters"]:
        counts[counter.key.metric.name] += counter.committed
    size = sum(path.stat().st_size for path in shard_paths("reference"))
    assert counts == {"rows": 42, "rejected": 2, "decoded": 1, "reused": 39, "bytes": size}
    for kind, path in ((Lineage.SOURCE, "data/list.txt"), (Lineage.SINK, "reference")):
        assert [path in name for name in Lineage.query(metrics, kind)] == [True]
