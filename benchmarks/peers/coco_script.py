"""COCO to detection records with instance masks, as it is usually done: coco_script.py JSON OUT"""

import hashlib
import io
import json
import sys
from collections import defaultdict
from pathlib import Path

import tensorflow as tf
from PIL import Image
from pycocotools import mask as coco

source, out = Path(sys.argv[1]), Path(sys.argv[2])
document, objects = json.loads(source.read_text()), defaultdict(list)
names = {one["id"]: one["name"].encode() for one in document["categories"]}
for one in document["annotations"]:
    objects[one["image_id"]].append(one)


def mask_png(polygons: list, height: int, width: int) -> bytes:
    file = io.BytesIO()
    Image.fromarray(coco.decode(coco.merge(coco.frPyObjects(polygons, height, width)))).save(file, "PNG")
    return file.getvalue()


def record(image: dict) -> bytes:
    data, own = (source.parent / image["file_name"]).read_bytes(), objects[image["id"]]
    width, height = Image.open(io.BytesIO(data)).size
    boxes = [one["bbox"] for one in own]
    texts = {
        "encoded": [data],
        "filename": [image["file_name"].encode()],
        "source_id": [str(image["id"]).encode()],
        "key/sha256": [hashlib.sha256(data).hexdigest().encode()],
        "object/class/text": [names[one["category_id"]] for one in own],
        "object/mask": [mask_png(one["segmentation"], height, width) for one in own],
    }
    floats = {
        "object/bbox/xmin": [x / width for x, _, _, _ in boxes],
        "object/bbox/xmax": [(x + w) / width for x, _, w, _ in boxes],
        "object/bbox/ymin": [y / height for _, y, _, _ in boxes],
        "object/bbox/ymax": [(y + h) / height for _, y, _, h in boxes],
        "object/area": [one["area"] for one in own],
    }
    integers = {"height": [height], "width": [width], "object/class/label": [one["category_id"] for one in own]}
    example = tf.train.Example()
    for kind, features in (("bytes_list", texts), ("float_list", floats), ("int64_list", integers)):
        for name, values in features.items():
            getattr(example.features.feature[f"image/{name}"], kind).value.extend(values)
    return example.SerializeToString()


out.mkdir()
with tf.io.TFRecordWriter(f"{out}/train-00000.tfrecord") as writer:
    for image in document["images"]:
        writer.write(record(image))
