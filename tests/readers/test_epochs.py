import gc

import pytest
import tensorflow as tf

from beam_pipeline import UsageError, load
from tests.helpers import build, labelled_images, put
from tests.services import upload


def numbers(out="out", **options):
    batches = load(out, shuffle=True, shuffle_buffer=10, batch_size=7, **options)
    gc.collect()
    first, second = ([int(n) for batch in batches.as_numpy_iterator() for n in batch["n"]] for _ in range(2))
    assert first == second and len(batches) == -(-len(first) // 7)
    return first


@pytest.mark.parametrize("options", [{"shards": 5}, {"shards": 3, "compression": "gzip"}, {"shard_by": "day"}], ids=str)
def test_an_epoch_resumes_exactly_and_has_every_record_once(options):
    build(put("t.csv", "n,day\n" + "".join(f"{n},{n % 3}\n" for n in range(61))), image=False, header=True, **options)
    parts = [numbers(seed=1, epoch=2, shard=(index, 2)) for index in range(2)]
    assert sorted(parts[0] + parts[1]) == list(range(61))
    assert parts[1] != numbers(seed=2, epoch=1, shard=(1, 2)) and parts[1] != numbers(seed=1, epoch=3, shard=(1, 2))
    tf.random.set_seed(5)  # as a trainer may, and differently after a restart
    try:
        for skip in (13, len(parts[1])):
            assert numbers(seed=1, epoch=2, shard=(1, 2), skip=skip) == parts[1][skip:]
    finally:
        tf.random.set_seed(None)


def test_an_epoch_resumes_from_a_bucket(bucket):
    build(put("t.csv", "n\n" + "".join(f"{n}\n" for n in range(30))), image=False, header=True, shards=3)
    upload("out", f"{bucket}/out")
    assert numbers(f"{bucket}/out", seed=0, epoch=1, skip=4) == numbers(seed=0, epoch=1)[4:]


def test_what_is_skipped_is_not_decoded(monkeypatch):
    labelled_images(9), build(encoding="png")
    decoded, decode = [], tf.io.decode_png

    def counting(stored, channels):
        with tf.control_dependencies([tf.py_function(lambda: decoded.append(1) or 0, [], tf.int32)]):
            return decode(stored, channels)

    monkeypatch.setattr(tf.io, "decode_png", counting)
    assert len(list(load("out", shuffle=True, seed=0, epoch=0, skip=7))) == len(decoded) == 2


def test_a_position_that_cannot_be_found_again_is_refused():
    labelled_images(3), build()
    for options, words in [
        ({"epoch": 1}, "needs seed="),
        ({"seed": 0, "skip": 1}, "needs seed= and epoch="),
        ({"seed": 0, "epoch": 0, "skip": 4}, "from 0 to 3"),
        ({"seed": 0, "epoch": 0, "skip": -1}, "from 0 to 3"),
        ({"seed": 0, "epoch": -1}, "0 or more"),
    ]:
        with pytest.raises(UsageError, match=words):
            load("out", shuffle=True, **options)
