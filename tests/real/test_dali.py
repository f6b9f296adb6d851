import json

from tests.helpers import REPOSITORY, build, labelled_images, pixels, put, put_list, spawn

SCRIPT = """
import glob, json
from nvidia.dali import fn, pipeline_def, tfrecord

@pipeline_def(batch_size=30, num_threads=1, device_id=None)
def read():
    record = fn.readers.tfrecord(
        path=sorted(glob.glob("out/latest/train-*")),
        index_path=sorted(glob.glob("out/latest/index/train-*.idx")),
        features={
            "image_raw": tfrecord.FixedLenFeature((), tfrecord.string, ""),
            "label": tfrecord.FixedLenFeature((), tfrecord.int64, -1),
        },
    )
    return fn.decoders.image(record["image_raw"], device="cpu"), record["label"]

images, labels = (batch.as_array() for batch in read().run())
print(json.dumps(sorted([label.item(), image.sum().item()] for image, label in zip(images, labels))))
"""


def read_with_dali(**options):
    put_list((name, number) for number, (name, _) in enumerate(labelled_images(30)))
    build(size="native", shards=3, encoding="png", **options)
    return spawn(put("reader.py", SCRIPT), command=[REPOSITORY / ".venv-dali/bin/python"])


def test_dali_reads_the_shards_through_their_indexes():
    outcome = read_with_dali()
    assert outcome.status == 0, outcome.err
    assert json.loads(outcome.out) == [[number, int(pixels(number).sum())] for number in range(30)]


def test_dali_cannot_read_gzip():
    outcome = read_with_dali(compression="gzip")
    assert outcome.status != 0 and "Error reading from a file" in outcome.err, outcome.err
