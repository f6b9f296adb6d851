"""Race load() against a hand-tuned pipeline on the same shards, in one process: tuned_tf_data.py OUT ROUNDS"""

import json
import statistics
import sys
import time

import tensorflow as tf

from beam_pipeline import Spec, load

out, rounds = sys.argv[1], int(sys.argv[2])
spec, fast = Spec.of(out), {"num_parallel_calls": tf.data.AUTOTUNE, "deterministic": False}
shape = [*map(int, spec.size.split("x")), 3]
features = {"image_raw": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64)}


def parse_raw(batch):
    parsed = tf.io.parse_example(batch, features)
    return tf.reshape(tf.io.decode_raw(parsed["image_raw"], tf.uint8), [-1, *shape]), parsed["label"]


def parse_jpeg(record):
    parsed = tf.io.parse_single_example(record, features)
    image = tf.io.decode_jpeg(parsed["image_raw"], 3, dct_method="INTEGER_ACCURATE")
    return tf.ensure_shape(image, shape), parsed["label"]


def tuned():
    files = tf.data.Dataset.list_files(f"{out}/latest/train-*")
    records = files.interleave(tf.data.TFRecordDataset, **fast).shuffle(1000)
    is_raw = spec.encoding == "raw"
    batches = records.batch(64).map(parse_raw, **fast) if is_raw else records.map(parse_jpeg, **fast).batch(64)
    return batches.prefetch(tf.data.AUTOTUNE)


shuffled = {"batch_size": 64, "shuffle": True, "shuffle_buffer": 1000}
datasets = {"tuned": tuned(), "load": load(out, **shuffled), "epoch": load(out, seed=0, epoch=1, **shuffled)}
seconds = {name: [] for name in datasets}
for _ in range(rounds):
    for name, dataset in datasets.items():
        started = time.perf_counter()
        for _ in dataset:
            ended = time.perf_counter()  # not after the loop, whose end may wait seconds for the autotuner
        seconds[name].append(ended - started)
print(json.dumps({name: statistics.median(times[1:]) for name, times in seconds.items()}))
