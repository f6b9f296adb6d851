import base64
import json
import os
import random
import shutil
import struct
import tracemalloc
from pathlib import Path

import pytest
import tensorflow as tf

from beam_pipeline import make_example
from beam_pipeline.dataset.index import read_offsets
from beam_pipeline.tfrecord.framing import masked_crc
from tests.helpers import encoded, flip_byte, pixels, put, shard_paths


@pytest.fixture
def shard(six_images):
    return shard_paths()[0]


def faults(cli, target="out"):
    outcome = cli("verify", target, "--json")
    assert outcome.status == (1 if outcome.json["faults"] else 0)
    return [(Path(f["file"]).name, f["record"], f["offset"], f["problem"]) for f in outcome.json["faults"]]


def test_each_damaged_record_is_named(cli, shard):
    assert cli("verify", "out").out == "OK: 6 records in 1 file\n"
    offsets = [offset for offset, _ in read_offsets("out/latest/index/train-00000-of-00001.idx")]
    flip_byte(shard, offsets[1] + 40), flip_byte(shard, offsets[4] + 40)
    assert [fault[:3] for fault in faults(cli)] == [
        (shard.name, 1, offsets[1]),
        (shard.name, 4, offsets[4]),
        (shard.name, None, None),
    ]
    assert f"{shard.name}: record 4 at offset {offsets[4]}: the record fails its checksum" in cli("verify", "out").out


def edit_manifest(change):
    document = json.loads(Path("out/latest/manifest.json").read_text())
    change(document)
    put("out/latest/manifest.json", json.dumps(document))


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda shard: os.truncate(shard, shard.stat().st_size // 2), "3 records can be read"),
        (lambda shard: shard.unlink(), "missing"),
        (lambda shard: put("out/latest/index/train-00000-of-00001.idx", "0 1\n"), "the index does not say"),
        (lambda shard: shutil.copy(shard, f"{shard}.bak"), "not in the manifest"),
        (lambda shard: put("out/latest/rejects.jsonl", "{}\n"), "should list 0 rejects"),
        (lambda shard: edit_manifest(lambda m: m["image"].update(shape=[8, 9, 3])), "the width is 8"),
        (lambda shard: edit_manifest(lambda m: m["settings"].update(encoding="float32")), "its shape needs 768"),
        (lambda shard: edit_manifest(lambda m: m["settings"].update(encoding="png")), "not stored as png"),
        (lambda shard: edit_manifest(lambda m: m["label"].update(kind="float")), "the manifest says float"),
        (lambda shard: edit_manifest(lambda m: m["counts"].update(listed=7)), "listed is not"),
    ],
)
def test_other_faults(cli, shard, damage, problem):
    damage(shard)
    assert any(problem in fault[3] for fault in faults(cli))


def test_types_and_shapes_in_foreign_files(cli, foreign):
    good = {"image_raw": bytes(48), "height": 4, "width": 4, "label": 1}
    foreign("a.tfrecord", [good, good | {"image_raw": bytes(47)}, good | {"image_raw": encoded(pixels(0))}])
    foreign("b.tfrecord", [good | {"label": b"cat"}], "GZIP")
    found = faults(cli, "*.tfrecord")
    assert [fault[:2] for fault in found] == [("b.tfrecord", 0)] and "'label' is bytes here, but int64" in found[0][3]
    guessed = cli("verify", "a.tfrecord", "--json").json
    assert guessed["ok"] and [note["record"] for note in guessed["notes"]] == [1, 2]


def test_foreign_pixels_in_base64_are_no_fault(cli, foreign):
    record = {"image": base64.b64encode(encoded(pixels(0))), "height": 16, "width": 20}
    status, out, _ = cli("verify", foreign("theirs", [record]))
    assert status == 0 and out.startswith("note: ")


def framed(payload, length=None):
    header = struct.pack("<Q", len(payload) if length is None else length)
    return header + struct.pack("<I", masked_crc(header)) + payload + struct.pack("<I", masked_crc(payload))


@pytest.mark.parametrize("length", [2**31 - 1, 2**62])
def test_a_false_length_allocates_little_even_with_a_right_checksum(cli, length):
    put("huge.tfrecord", framed(b"tiny", length))
    cli("verify", "huge.tfrecord")
    tracemalloc.start()
    assert len(faults(cli, "huge.tfrecord")) == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000_000


def test_a_length_that_looks_like_gzip_is_still_plain(cli):
    payload = next(p for size in range(559_850, 559_900) if len(p := make_example({"x": bytes(size)})) == 0x088B1F)
    assert faults(cli, put("plain.tfrecord", framed(payload))) == []


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_mutated_files_give_only_clear_errors(cli, foreign, compression):
    original = Path(
        foreign("good", [{"label": n, "x": pixels(n).tobytes()[:99]} for n in range(4)], compression)
    ).read_bytes()
    dice, caught = random.Random(compression), 0
    for _ in range(40):
        data, place = bytearray(original), dice.randrange(len(original))
        data[place : place + dice.choice([0, 1, 9, 999])] = dice.randbytes(dice.choice([1, 8]))
        outcome = cli("inspect", put("bad", bytes(data)))
        assert bool(faults(cli, "bad")) == (outcome.status == 1) == ("record " in outcome.err)
        caught += outcome.status
    assert caught > 35


def test_sound_frames_with_mutated_examples(cli):
    dice, payload, statuses = (
        random.Random(0),
        make_example({"image": bytes(48), "height": 4, "width": [4], "label": 0.5}),
        set(),
    )
    for number in range(70):
        data = bytearray(payload)
        data[dice.randrange(len(data))] = dice.randrange(256)
        put("odd", framed(bytes(data)))
        statuses |= {
            cli(*words).status for words in (("verify", "odd"), ("inspect", "odd"), ("export", "odd", "-o", number))
        }
    assert statuses == {0, 1, 2}


def test_a_serialised_tensor_is_no_wrong_shape(cli, foreign):
    image = tf.io.serialize_tensor(tf.zeros((10, 12, 3), tf.uint8)).numpy()
    found = cli("verify", foreign("theirs", [{"image": image, "height": 10, "width": 12, "depth": 3}]), "--json").json
    assert found["ok"] and not found["notes"]
