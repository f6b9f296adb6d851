"""A source that is read in parts gives the rows, keys and lines that one reader gives."""

import json
import os
import random
import uuid
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

from beam_pipeline import DataError, Sample
from beam_pipeline.sources.arguments import named_sources
from beam_pipeline.sources.detect import inventory
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read import folders, list_parts, parts
from beam_pipeline.sources.resolve import resolve_sources
from beam_pipeline.storage.archives import ArchiveSetup
from beam_pipeline.storage.ranges import stats_of
from tests.helpers import build, labelled_images, pack, put, put_image, readers, samples, shard_hashes
from tests.memory_bucket import MemoryBucket


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(list_parts, "PART_BYTES", 100)
    monkeypatch.setattr(folders, "PART_NAMES", 100)


@pytest.fixture
def memory(monkeypatch):
    return MemoryBucket().stand_in(monkeypatch)


def divided(source):
    pieces = parts.first_pieces([source], is_parallel=True)
    for left in reversed(range(source.rounds)):
        pieces = [new for piece in pieces for new in parts.refined(piece, left)]
    return pieces, parts.numbered(None, map(parts.measure_of, pieces))


def check(name, **options):
    """Returns how many parts were read."""
    (source,) = readers(name, **options)
    pieces, numbered = divided(source)
    found = [one for piece in pieces for listed in parts.read_numbered(piece, numbered) for one in listed.samples]
    assert sorted(found, key=lambda one: one.line) == [one for one in source.read() if isinstance(one, Sample)]
    return len(numbered)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\n\n# note\n", "\rbad,row,here\n"])
@pytest.mark.parametrize("image", [True, False])
def test_text(ending, image):
    put("a.png", b"")
    rows = "".join(f"a.png,{'é' * (n % 9)}x{'y' * 250 * (n == 40)}{ending}" for n in range(150))
    assert check(put("list.csv", "path,label\n" + rows), image=image) > 10


def test_a_cell_with_line_ends_across_a_boundary():
    rows = [f"{n},plain\n" for n in range(100)]
    rows[60] = '60,"' + "7,line\n" * 40 + '"\n'
    assert 3 < check(put("t.csv", "n,text\n" + "".join(rows)), image=False) < 8


def test_json_lines_and_parquet():
    put("t.jsonl", "".join(json.dumps({"n": n}) + "\n" * (1 + n % 2) for n in range(100)))
    parquet.write_table(pa.table({"n": range(500)}), "t.parquet", row_group_size=30)
    assert check("t.jsonl", image=False) > 5 and check("t.parquet", image=False) > 5


def test_a_list_that_changes_between_the_passes():
    (source,) = readers(put("t.csv", "n\n" + "1\n" * 200), image=False)
    pieces, numbered = divided(source)
    put("t.csv", "n\n" + "22\n" * 200)
    with pytest.raises(DataError, match="changed while"):
        list(parts.read_numbered(pieces[1], numbered))


@pytest.mark.parametrize(
    "name",
    ["{n:07d}.jpg", "IMG_{n}.jpg", "{split}/n0{label}/{hex}.jpg", "{hex}/0.jpg"],
)
def test_no_worker_lists_much_of_a_bucket(memory, monkeypatch, name):
    dice = random.Random(0)
    fields = (
        {
            "n": n,
            "hex": uuid.UUID(int=dice.getrandbits(128)).hex,
            "label": 1000 + n % 70,
            "split": ("train", "val")[n % 9 > 7],
        }
        for n in range(20_000)
    )
    memory.fill((f"gs://b/d/{name.format(**one)}", b"") for one in fields)
    (source,) = readers("gs://b/d")
    assert memory.requests < 56  # in the launcher, which looks for annotations too; a whole listing is 20 more
    pieces = parts.first_pieces([source], is_parallel=True)
    for left in reversed(range(source.rounds)):
        made = [parts.refined(piece, left) for piece in pieces]
        assert max(sum(new.part.lines for new in some) for some in made) <= 1000
        pieces = [new for some in made for new in some]
    assert sum(piece.part.lines for piece in pieces) == 20_000 and len(pieces) >= 200
    assert len({name for piece in pieces for name in piece.part.names}) == 20_000


def test_a_glob_lists_only_below_its_literal_prefix(memory):
    memory.fill(
        (f"gs://b/d/{kind}{n:05d}.jpg", b"") for kind, count in (("a", 50_000), ("b", 1500)) for n in range(count)
    )
    (source,) = readers("gs://b/d/b*.jpg")
    assert sum(isinstance(one, Sample) for one in source.read()) == 1500 and memory.requests < 30
    assert check("gs://b/d/b*.jpg") >= 15


@pytest.mark.parametrize(("step", "most"), [(1, 22), (10, 22), (900, 30)])
def test_a_folder_for_each_image_costs_no_listing_each(memory, step, most):
    paths = [f"gs://b/d/{n:05d}/0.jpg" for n in range(20_000)]
    memory.fill((path, b"") for path in paths)
    wanted = sorted([*paths[::step], "gs://b/d/00500/gone.jpg"])
    assert [path for path, _ in stats_of(wanted)] == paths[::step] and memory.requests <= most


def test_the_graph_reads_in_parts_to_the_same_bytes(memory):
    labelled_images(40)
    flags = ["--direct_running_mode=multi_threading", "--direct_num_workers=2"]
    build(out="whole", shuffle=False, shards=3), build(out="gs://b/out", shuffle=False, shards=3, beam_args=flags)
    assert shard_hashes("gs://b/out") == shard_hashes("whole")
    assert not memory.children("gs://b/out/.shardwright-work")


@pytest.mark.parametrize(
    ("names", "source", "labels"),
    [
        (["cat/ann/{}.xml", "cat/img/1.jpg", "dog/ann/{}.xml", "dog/img/1.jpg"], "d/**/*.jpg", {"cat", "dog"}),
        (["a{}/1.jpg", "zebra/1.jpg", "zebu/1.jpg"], "d/z*/*.jpg", {"zebra", "zebu"}),
        (["{}.md", "cat/1.jpg", "dog/1.jpg"], "d", {"cat", "dog"}),
        (["{}/1.jpg", "other/1.jpg"], "d", {*map(str, range(30)), "other"}),
    ],
)
def test_a_long_listing_hides_no_class(memory, monkeypatch, names, source, labels):
    monkeypatch.setattr(inventory, "_REMOTE_NAMES", 20)
    memory.fill((f"gs://b/d/{name.format(number)}", b"") for name in names for number in range(30))
    assert {sample.label for sample in samples(f"gs://b/{source}")} == labels


@pytest.mark.parametrize("stem", ["{}", "cat/{}", "{}/0"])
def test_other_files_shift_no_line(memory, stem):
    memory.fill((f"gs://b/d/{stem.format(number)}.{kind}", b"") for number in range(600) for kind in ("jpg", "md"))
    assert check("gs://b/d") > 10


def test_a_tar_that_is_taken_to_be_like_the_others_is_checked_under_split_by(memory):
    put_image("d/1_a.png"), put("d/1_a.cls", "0")
    tar = Path(pack("d", "d.tar")).read_bytes()
    memory.fill((f"gs://b/tars/{number}.tar", tar) for number in range(6))
    setup = ArchiveSetup(index_folder=os.path.abspath("indexes"), build="one")
    options = ReadOptions(split_by="key:(.*)_", is_divided=True)
    sources, _ = resolve_sources(named_sources("gs://b/tars/*.tar"), options, setup=setup)
    assert [bool(source.check_description) for source in sources] == [True] * 6
