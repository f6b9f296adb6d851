"""The drawn scenes, as labelling tools save them."""

import base64
import csv
import io
import itertools
import json
from pathlib import Path

import numpy as np

from tests.annotated.scenes import NAMES, SCENES, coco_document, put_json
from tests.helpers import encoded, put


def save_images(scenes, folder="data/images"):
    for scene in scenes:
        scene.save(f"{folder}/{scene.name}.png")


def given(source="data", **options):
    return {"sources": source, "classes": NAMES, "instance_masks": True, **options}


def points_of(shape):
    return np.reshape(shape.polygon, (-1, 2)).tolist()


def _labelme_shape(scene, one, kind):
    shape = {"label": NAMES[one.channel], "group_id": None, "shape_type": kind, "points": points_of(one)}
    if kind == "rectangle":
        return shape | {"points": [[one.right, one.top], [one.left, one.bottom]]}
    if kind == "mask":
        patch = 255 * scene.area_of(one)[one.top : one.bottom, one.left : one.right]
        corners = [[one.left, one.top], [one.right - 1, one.bottom - 1]]
        return shape | {"points": corners, "mask": base64.b64encode(encoded(patch)).decode()}
    return shape


def labelme_document(scene, kind="polygon"):
    return {
        "flags": {},
        "shapes": [_labelme_shape(scene, one, kind) for one in scene.shapes],
        "imagePath": f"..\\images\\{scene.name}.png",
        "imageData": None,
        "imageHeight": scene.height,
        "imageWidth": scene.width,
    }


def as_labelme(scenes=SCENES, kind="polygon", holds_images=False):
    save_images(scenes, "data")
    for scene in scenes:
        document, image = labelme_document(scene, kind), Path(f"data/{scene.name}.png")
        if holds_images:
            document["imageData"] = base64.b64encode(image.read_bytes()).decode()
            image.unlink()
        put_json(document, f"data/{scene.name}.json")
    return given()


def _cvat_shape(one, kind):
    (x, y), width, height = one.centre, one.right - one.left, one.bottom - one.top
    turned = f'xtl="{x - height / 2}" ytl="{y - width / 2}" xbr="{x + height / 2}" ybr="{y + width / 2}" rotation="90"'
    element = {
        "box": 'box xtl="{}" ytl="{}" xbr="{}" ybr="{}"'.format(*one.corners),
        "rotated": f"box {turned}",
        "polygon": 'polygon points="{},{};{},{};{},{};{},{}"'.format(*one.polygon),
        "mask": f'mask rle="{width}, {width * height}" left="{one.left}" top="{one.top - 1}" '
        f'width="{width}" height="{height + 1}"',
    }[kind]
    return f'<{element} label="{NAMES[one.channel]}" occluded="0"/>'


def cvat_text(images):
    labels = "".join(f"<label><name>{name}</name></label>" for name in NAMES)
    meta = f"<meta><task><name>my annotation task</name><size>3</size><labels>{labels}</labels></task></meta>"
    return "\n".join(['<?xml version="1.0" encoding="utf-8"?>', "<annotations>", meta, *images, "</annotations>"])


def cvat_image(scene, inner, more=""):
    return f'<image name="{scene.name}.png" width="{scene.width}" height="{scene.height}" {more}>{inner}</image>'


def as_cvat(scenes=SCENES, kind="box"):
    save_images(scenes)
    images = [cvat_image(scene, "".join(_cvat_shape(one, kind) for one in scene.shapes)) for scene in scenes]
    put("data/annotations.xml", cvat_text(images))
    return given(classes=None)


def _brush(area):
    bits = f"{area.size * 4:032b}{7:05b}" + "1111" * 4
    for value, run in itertools.groupby(np.repeat(area.ravel() * 255, 4).tolist()):
        bits += f"100{len(list(run)) - 1:016b}{value:08b}"
    bits += "0" * (-len(bits) % 8)
    return list(int(bits, 2).to_bytes(len(bits) // 8))


def studio_result(scene, one, kind="rectangle", control="label"):
    points = (np.array(points_of(one)) * 100 / (scene.width, scene.height)).tolist()
    (left, top), (right, bottom) = points[0], points[2]
    if kind == "rectangle":
        value = {"x": left, "y": top, "width": right - left, "height": bottom - top, "rotation": 0}
    else:
        value = {"points": points} if kind == "polygon" else {"format": "rle", "rle": _brush(scene.area_of(one))}
    value[f"{kind}labels"] = [NAMES[one.channel]]
    return {"from_name": control, "value": value, "original_width": scene.width, "original_height": scene.height}


def studio_tasks(scenes=SCENES, kind="rectangle"):
    return [
        {
            "id": number,
            "annotations": [{"result": [studio_result(scene, one, kind) for one in scene.shapes]}],
            "predictions": [{"result": [studio_result(SCENES[1], SCENES[1].shapes[0])]}],
            "data": {"image": f"/data/upload/3/{number:08x}-{scene.name}.png"},
        }
        for number, scene in enumerate(scenes, 1)
    ]


def minimal_task(task):
    results = task["annotations"][0]["result"]
    controls = {}
    for one in results:
        size = {name: one[name] for name in ("original_width", "original_height")}
        controls.setdefault(one["from_name"], []).append(one["value"] | size)
    return task["data"] | {"id": task["id"], **controls, "annotator": 1, "annotation_id": task["id"]}


def as_label_studio(scenes=SCENES, kind="rectangle", is_minimal=False):
    save_images(scenes)
    tasks = studio_tasks(scenes, kind)
    put_json(list(map(minimal_task, tasks)) if is_minimal else tasks, "data/export.json")
    return given()


def via_entries(scenes=SCENES, version=2):
    def region(one):
        xs, ys = zip(*points_of(one), strict=True)
        box = {"name": "rect", "x": one.left, "y": one.top, "width": xs[1] - xs[0], "height": ys[2] - ys[0]}
        shape = box if version == 2 else {"name": "polygon", "all_points_x": xs, "all_points_y": ys}
        return {"shape_attributes": shape, "region_attributes": {"colour": NAMES[one.channel], "note": ""}}

    return {
        f"{scene.name}.png1": {
            "filename": f"{scene.name}.png",
            "regions": list(map(region, scene.shapes)) if version == 2 else dict(enumerate(map(region, scene.shapes))),
            "file_attributes": {},
        }
        for scene in scenes
    }


def as_via(scenes=SCENES, kind="export"):
    save_images(scenes)
    entries = via_entries(scenes, 1 if kind == "first" else 2)
    if kind != "csv":
        put_json({"_via_settings": {}, "_via_img_metadata": entries} if kind == "project" else entries, "data/via.json")
        return given()
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["filename", "file_attributes", "region_shape_attributes", "region_attributes"])
    for entry in entries.values():
        for region in entry["regions"] or [{"shape": {}, "attributes": {}}]:
            writer.writerow([entry["filename"], "{}", *map(json.dumps, region.values())])
    put("data/via.csv", text.getvalue())
    return given()


def kitti_line(name, corners, truncated=0, occluded=0):
    return f"{name} {truncated} {occluded} -1.5 {' '.join(map(str, corners))} 1.6 1.6 3.6 -0.6 1.7 46.7 -1.5\n"


def as_kitti(scenes=SCENES):
    save_images(scenes, "data/training/image_2")
    for scene in scenes:
        lines = [kitti_line(NAMES[one.channel], one.corners) for one in scene.shapes]
        put(f"data/training/label_2/{scene.name}.txt", "".join(lines))
    return given()


def runs_of(area, order="F"):
    edges = np.flatnonzero(np.diff(area.ravel(order), prepend=0, append=0)).reshape(-1, 2)
    return " ".join(f"{start + 1} {stop - start}" for start, stop in edges)


def as_run_lengths(scenes=SCENES, is_joined=False):
    """The rows of an image lie far apart."""
    save_images(scenes)
    rows = ["ImageId_ClassId,EncodedPixels" if is_joined else "ImageId,ClassId,EncodedPixels"]
    for place, scene in itertools.product(range(3), scenes):
        one = scene.shapes[place] if place < len(scene.shapes) else None
        name, runs = (NAMES[one.channel], runs_of(scene.area_of(one))) if one else ("red", "")
        rows.append(f"{scene.name}.png{'_' if is_joined else ','}{name},{runs}")
    put("data/masks.csv", "\n".join(rows))
    return given(run_order="columns")


def as_panoptic(scenes=SCENES):
    """Where shapes overlap, the last one has the pixel."""
    save_images(scenes)
    annotations = []
    for number, scene in enumerate(scenes, 1):
        colours, segments = np.zeros((scene.height, scene.width, 3), np.uint8), []
        for place, one in enumerate(scene.shapes, 1):
            colours[scene.area_of(one) > 0] = place, 2, 3
            segments.append({"id": place + 2 * 256 + 3 * 256**2, "category_id": one.channel + 1, "iscrowd": 0})
        put(f"data/panoptic/{scene.name}.png", encoded(colours))
        annotations.append({"image_id": number, "file_name": f"{scene.name}.png", "segments_info": segments})
    put_json(coco_document(scenes) | {"annotations": annotations}, "data/panoptic.json")
    return given(classes=None)
