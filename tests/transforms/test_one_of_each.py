"""`build` and the public transforms are one machine, and it leaves nothing behind in the process."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from beam_pipeline import DataError, ReadSamples, Records, Sample, Spec, UsageError, WriteDataset
from beam_pipeline.steps import progress
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.write.shard import ShardMaker
from beam_pipeline.transforms.graph import BuildDataset
from beam_pipeline.transforms.read import ReadSources
from tests.helpers import build, labelled_images, manifest, put, put_image, readers, tree


def write_dataset(samples, out="out", spec=None, **options):
    with beam.Pipeline("FnApiRunner") as p:
        _ = p | samples | beam.Filter(bool) | WriteDataset(out, spec or Spec(size=8), workers=1, **options)


def test_write_dataset_never_writes_inside_a_version():
    labelled_images(2)
    build()
    before = tree("out")
    with pytest.raises(UsageError, match="inside a version"):
        write_dataset(ReadSamples("data/list.txt"), "out/v000001/more")
    assert tree("out") == before


def test_write_dataset_takes_the_label_type_that_it_advises():
    for number in (1, 2):
        put_image(f"data/{number}/a.png", number)
    build("data"), build("data", "own")
    put_image("data/other/a.png")
    with pytest.raises(DataError, match="accept that with --label-type name"):
        write_dataset(ReadSamples("data"))
    write_dataset(ReadSamples("data", label_type="name"))
    own = [Sample(name, os.path.abspath(f"data/{name}/a.png"), name) for name in ("1", "2", "other")]
    with pytest.raises(UsageError, match="the samples' labels are class names"):
        write_dataset(beam.Create(own), "own", label_type="int")
    write_dataset(beam.Create(own), "own", label_type="name")
    assert manifest()["classes"] == manifest("own")["classes"] == ["1", "2", "other"]


def test_an_array_that_changes_before_the_job_runs_stops_it():
    np.save("x.npy", np.zeros((5, 4, 4), np.uint8))
    samples = ReadSamples("x.npy")
    np.save("x.npy", np.zeros((5, 6, 2, 3), np.uint8))
    with pytest.raises(DataError, match=r"x\.npy changed while"):
        write_dataset(samples)


def test_an_array_that_changes_while_the_job_runs_stops_it(monkeypatch):
    np.save("x.npy", np.zeros((5, 4, 4), np.uint8))
    make = ShardMaker.__call__
    monkeypatch.setattr(ShardMaker, "__call__", lambda *given: np.save("x.npy", np.ones((5, 4, 4))) or make(*given))
    with pytest.raises(DataError, match=r"x\.npy changed while the build was reading it"):
        build("x.npy")
    assert not Path("out/manifest.json").exists()


def test_refused_and_overlapping_builds_leave_nothing_in_the_process(monkeypatch):
    labelled_images(3), put("data/0.png", b"junk")
    hook, hooks_seen, both, make = threading.excepthook, [], threading.Barrier(2), ShardMaker.__call__

    def meet(*given):
        both.wait(60)
        hooks_seen.append(threading.excepthook)
        return make(*given)

    monkeypatch.setattr(ShardMaker, "__call__", meet)
    with ThreadPoolExecutor(2) as threads:
        refused, built = threads.submit(build, out="a"), threads.submit(build, out="b", max_rejects=1)
    assert refused.exception().result.rejected == built.result().rejected == 1
    assert [*hooks_seen, threading.excepthook] == [hook] * 3 and progress._trackers == {}


@pytest.mark.parametrize("is_type_checked", [False, True])
@pytest.mark.parametrize("options", [{}, {"shuffle": False, "split": "a=0.5,b=0.5", "stratify": True}], ids=str)
def test_all_that_is_grouped_or_flattened_has_a_declared_coder(is_type_checked, options):
    labelled_images(1)
    pipeline = beam.Pipeline("FnApiRunner", PipelineOptions([], pipeline_type_check=is_type_checked))
    sources = readers("data/list.txt")
    _ = pipeline | ReadSources(sources) | BuildDataset(Run(out="out", spec=Spec(**options)))
    parts = pipeline.to_runner_api().components

    def coder(name):
        found = parts.coders[name]
        return found.spec.urn.split(":")[2], found.spec.payload, *map(coder, found.component_coder_ids)

    grouped = flattened = 0
    for transform in parts.transforms.values():
        inputs, outputs = (
            {coder(parts.pcollections[name].coder_id) for name in side.values()}
            for side in (transform.inputs, transform.outputs)
        )
        if transform.spec.urn == "beam:transform:flatten:v1":
            assert inputs == outputs, transform.unique_name
            flattened += 1
        if transform.spec.urn == "beam:transform:group_by_key:v1" and "Combine" not in transform.unique_name:
            assert inputs == {("kv", b"", ("string_utf8", b""), ("bytes", b""))}, transform.unique_name
            grouped += 1
    assert grouped >= 7 and flattened >= 4


def test_samples_of_an_array_can_be_keys():
    np.save("x.npy", np.zeros((5, 4, 4), np.uint8))
    write_dataset(ReadSamples("x.npy") | beam.Distinct())
    assert len(Records("out")) == 5
