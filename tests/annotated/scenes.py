"""Drawn scenes, saved in every format of annotations."""

import io
import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from pycocotools import mask as coco

from tests.helpers import build, encoded, put, samples, tf_records

MASK = "image/segmentation/class/encoded"
NAMES = ("red", "green", "blue")  # a shape fills the channel of its class
_UNDO = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_90"}
_UNDO |= {7: "TRANSVERSE", 8: "ROTATE_270"}


class Shape(NamedTuple):
    channel: int
    left: int
    top: int
    right: int
    bottom: int

    @property
    def corners(self):
        return self[1:]

    @property
    def polygon(self):
        return [self.left, self.top, self.right, self.top, self.right, self.bottom, self.left, self.bottom]

    @property
    def centre(self):
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2


class Scene(NamedTuple):
    name: str
    shapes: tuple
    width: int = 40
    height: int = 20
    orientation: int = 1

    def area_of(self, shape):
        filled = np.zeros((self.height, self.width), np.uint8)
        filled[shape.top : shape.bottom, shape.left : shape.right] = 1
        return filled

    def save(self, path):
        pixels = np.zeros((self.height, self.width, 3), np.uint8)
        for shape in self.shapes:
            pixels[..., shape.channel] |= 255 * self.area_of(shape)
        image, exif = Image.fromarray(pixels), Image.Exif()
        if self.orientation > 1:
            image, exif[0x0112] = image.transpose(Image.Transpose[_UNDO[self.orientation]]), self.orientation
        put(path, encoded(image, exif=exif))


SCENES = (
    Scene("a", (Shape(0, 2, 4, 8, 12), Shape(1, 14, 2, 26, 18))),
    Scene("b", (Shape(2, 8, 5, 20, 15),)),
    Scene("c", ()),
)


def _segmentation(scene, shape, kind):
    if kind == "mixed":
        kind = ("polygons", "runs", "packed")[shape.channel]
    if kind == "polygons":
        return [shape.polygon]
    if kind == "packed":
        packed = coco.encode(np.asfortranarray(scene.area_of(shape)))
        return packed | {"counts": packed["counts"].decode()}
    flat = scene.area_of(shape).ravel("F")
    ends = np.flatnonzero(np.diff(flat, prepend=0, append=2))
    return {"size": [scene.height, scene.width], "counts": np.diff(ends, prepend=0).tolist()}


def coco_document(scenes=SCENES, kind="polygons"):
    objects = [(number, scene, shape) for number, scene in enumerate(scenes, 1) for shape in scene.shapes]
    return {
        "images": [
            {"id": number, "file_name": f"{scene.name}.png", "width": scene.width, "height": scene.height}
            for number, scene in enumerate(scenes, 1)
        ],
        "annotations": [
            {
                "id": place,
                "image_id": number,
                "category_id": shape.channel + 1,
                "bbox": [shape.left, shape.top, shape.right - shape.left, shape.bottom - shape.top],
                "segmentation": _segmentation(scene, shape, kind),
                "keypoints": [*shape.centre, 2],
                "iscrowd": 0,
            }
            for place, (number, scene, shape) in enumerate(objects, 1)
        ],
        "categories": [{"id": n, "name": name, "keypoints": ["centre"]} for n, name in enumerate(NAMES, 1)],
    }


def put_json(document, path="data/instances.json"):
    return str(put(path, json.dumps(document)))


def _images(scenes, folder):
    for scene in scenes:
        scene.save(f"{folder}/{scene.name}.png")


def as_coco(scenes=SCENES, kind="polygons"):
    _images(scenes, "data/images")
    return {"sources": put_json(coco_document(scenes, kind)), "instance_masks": True}


def voc_text(scene):
    box = "<bndbox><ymax>{3}</ymax><xmin>{0}</xmin><ymin>{1}</ymin><xmax>{2}</xmax></bndbox>"
    objects = [f"<object><name>{NAMES[one.channel]}</name>{box.format(*one.corners)}</object>" for one in scene.shapes]
    size = f"<size><width>{scene.width}</width><height>{scene.height}</height></size>"
    return "\n".join(["<annotation>", size, *objects, "</annotation>"])


def as_voc(scenes=SCENES):
    _images(scenes, "data/JPEGImages")
    for scene in scenes:
        put(f"data/Annotations/{scene.name}.xml", voc_text(scene))
    return {"sources": "data", "classes": NAMES}


def as_yolo(scenes=SCENES, kind="boxes"):
    _images(scenes, "data/images/train")
    for scene in scenes:
        rows = []
        for one in scene.shapes:
            box = [*one.centre, one.right - one.left, one.bottom - one.top]
            pairs = {"boxes": box, "polygons": one.polygon, "poses": [*box, *one.centre]}[kind]
            numbers = np.reshape(pairs, (-1, 2)) / (scene.width, scene.height)
            rows.append(" ".join(map(str, [one.channel, *numbers.ravel()])) + "\n")
        put(f"data/labels/train/{scene.name}.txt", "".join(rows))
    put(
        "data/data.yaml",
        f"train: images/train\nnames: [{', '.join(NAMES)}]\n" + "kpt_shape: [1, 2]" * (kind == "poses"),
    )
    return {"sources": "data/data.yaml", "instance_masks": kind == "polygons"}


def as_csv(scenes=SCENES):
    _images(scenes, "data/images")
    rows = [
        f"{scene.name}.png,{scene.width},{scene.height},{cells}\n"
        for scene in scenes
        for cells in [",".join(map(str, [NAMES[one.channel], *one.corners])) for one in scene.shapes] or [",,,,"]
    ]
    put("data/boxes.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\n" + "".join(rows))
    return {"sources": "data/boxes.csv", "schema": "detection", "classes": NAMES}


def as_lines(scenes=SCENES):
    _images(scenes, "data")
    groups = [[",".join(map(str, [*one.corners, one.channel + 1])) for one in scene.shapes] for scene in scenes]
    put("data/boxes.txt", "".join(" ".join([f"{s.name}.png", *g]) + "\n" for s, g in zip(scenes, groups, strict=True)))
    return {"sources": "data/boxes.txt", "box_format": "xyxy"}


def as_masks(scenes=SCENES):
    """Where shapes overlap, the last one has the pixel."""
    _images(scenes, "data/images")
    for scene in scenes:
        mask = np.zeros((scene.height, scene.width), np.uint8)
        for shape in scene.shapes:
            mask[scene.area_of(shape) > 0] = shape.channel + 1
        put(f"data/masks/{scene.name}.png", encoded(Image.fromarray(mask)))
    return {"sources": "data/images", "masks": "data/masks"}


def build_annotated(given, **options):
    return build(**{"size": None, **given, **options})


def picture(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def by_stem(out="out"):
    records = tf_records(out)
    return {record["image/filename"][0].decode().rpartition("/")[2].partition(".")[0]: record for record in records}


def boxes_of(record):
    """Each as its class and its corners in stored pixels, by TensorFlow's reading."""
    sides = [record["image/width"][0], record["image/height"][0]] * 2
    corners = zip(*(record[f"image/object/bbox/{side}"] for side in ("xmin", "ymin", "xmax", "ymax")), strict=True)
    labels = record["image/object/class/label"]
    return [(label, *np.multiply(box, sides).round(2).tolist()) for label, box in zip(labels, corners, strict=True)]


def stored_boxes(out="out"):
    return {name: boxes_of(record) for name, record in by_stem(out).items()}


def read_samples(given, **options):
    """What `build_annotated` would read."""
    options = {**given, **options}
    return samples(options.pop("sources"), given_classes=tuple(options.pop("classes", None) or ()), **options)


def read_boxes(given, **options):
    """As `stored_boxes` gives them for the usual scenes, without a build."""
    found = {}
    for sample in read_samples(given, **options):
        sides = (40, 20, 40, 20) if sample.annotation.is_relative else 1
        found[Path(sample.key).stem] = [
            one.problem or (one.number or NAMES.index(one.name) + 1, *np.multiply(one.box, sides).round(2).tolist())
            for one in sample.annotation.objects
        ]
    return found


def read_splits(given, **options):
    return Counter(sample.split for sample in read_samples(given, **options))


def drawn_boxes(scenes=SCENES):
    return {scene.name: [(shape.channel + 1, *shape.corners) for shape in scene.shapes] for scene in scenes}


def objects_of(source="data", **options):
    found = read_samples({"sources": source}, **options)
    return {Path(one.key).stem: one.annotation.objects for one in found}


def mask_of(name):
    return picture(by_stem()[name][MASK][0])
