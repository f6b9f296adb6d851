import gc
from contextlib import chdir

import numpy as np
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
def test_an_epoch_resumes_exactly_and_has_every_record_once(request, options):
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
    if options == {"shards": 5}:
        upload("out", out := request.getfixturevalue("bucket") + "/out")
        assert numbers(out, seed=1, epoch=2, shard=(1, 2), skip=4) == parts[1][4:]


@pytest.fixture(scope="module")
def nine_pngs(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("nine")):
        labelled_images(9)
        return build(encoding="png").path


def test_what_is_skipped_is_not_decoded(nine_pngs, monkeypatch):
    decoded, decode = [], tf.io.decode_png

    def counting(stored, channels):
        with tf.control_dependencies([tf.py_function(lambda: decoded.append(1) or 0, [], tf.int32)]):
            return decode(stored, channels)

    monkeypatch.setattr(tf.io, "decode_png", counting)
    assert len(list(load(nine_pngs, shuffle=True, seed=0, epoch=np.int64(0), skip=7))) == len(decoded) == 2


def test_a_position_that_cannot_be_found_again_is_refused(nine_pngs):
    for options, words in [
        ({"epoch": 1}, "needs seed="),
        ({"seed": 0, "skip": 1}, "needs seed= and epoch="),
        ({"seed": 0, "epoch": 0, "skip": 10}, "from 0 to 9"),
        ({"seed": 0, "epoch": 0, "skip": -1}, "from 0 to 9"),
        ({"seed": 0, "epoch": -1}, "0 or more"),
        ({"seed": 0, "epoch": 1.0}, "epoch=1.0 must be an integer"),
        ({"seed": 0, "epoch": 0, "skip": 2.5}, "skip=2.5 must be an integer"),
    ]:
        with pytest.raises(UsageError, match=words):
            load(nine_pngs, shuffle=True, **options)


def test_the_short_batch_of_a_shuffled_epoch_comes_last():
    labelled_images(33)
    build(size=128)
    batches = load("out", batch_size=32, shuffle=True)
    assert [len(labels) for _, labels in batches.repeat(40)] == [32, 1] * 40
