"""How well readers mix the values of --shard-by: python -m benchmarks.mixing"""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import shardwright

ROWS_A_DAY, BATCH, BUFFER = 2000, 64, 1700  # that is load's buffer for 224x224 raw records


def days_in_a_batch(batches: tf.data.Dataset) -> str:
    return f"{np.mean([len(set(batch['day'])) for batch in batches.as_numpy_iterator()]):.1f}"


def with_load(out: Path) -> tf.data.Dataset:
    return shardwright.load(out, shuffle=True, seed=0, shuffle_buffer=BUFFER, batch_size=BATCH)


def file_after_file(out: Path) -> tf.data.Dataset:
    records = tf.data.TFRecordDataset(tf.data.Dataset.list_files(f"{out}/latest/train-*", seed=0))
    spec = {"day": tf.io.FixedLenFeature((), tf.string)}
    return records.shuffle(BUFFER, 0).batch(BATCH).map(lambda batch: tf.io.parse_example(batch, spec))


with tempfile.TemporaryDirectory() as scratch:
    days, table = 60, Path(scratch, "rows.csv")
    table.write_text("n,day\n" + "".join(f"{n},{n // ROWS_A_DAY}\n" for n in range(days * ROWS_A_DAY)))
    plain, gzipped = Path(scratch, "none"), Path(scratch, "gzip")
    for out in (plain, gzipped):
        shardwright.build(table, out, image=False, header=True, shard_by="day", compression=out.name)
    print(f"a perfect shuffle: {days * (1 - (1 - 1 / days) ** BATCH):.1f}")
    print("load:", days_in_a_batch(with_load(plain)))
    print("load, gzip:", days_in_a_batch(with_load(gzipped)))
    print("one file after another:", days_in_a_batch(file_after_file(plain)))
