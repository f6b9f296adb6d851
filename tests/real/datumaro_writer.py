"""datumaro_writer.py SCENES.json FORMAT SHAPE FOLDER: save scenes through Datumaro, in its own environment."""

import json
import sys
from pathlib import Path

import datumaro
import numpy as np

listing, export_format, kind, folder = sys.argv[1:]
given = json.loads(Path(listing).read_text())


def annotation(number, scene, label, left, top, right, bottom):
    if kind == "box":
        return datumaro.Bbox(left, top, right - left, bottom - top, label=label, attributes={"occluded": label == 1})
    if kind == "polygon":
        return datumaro.Polygon([left, top, right, top, right, bottom, left, bottom], label=label)
    mask = np.zeros((scene["height"], scene["width"]), bool)
    mask[top:bottom, left:right] = True
    return datumaro.Mask(mask, label=label, id=number * 70_001)


items = [
    datumaro.DatasetItem(
        scene["name"],
        subset=scene["split"],
        media=datumaro.Image.from_file(scene["path"]),
        annotations=[annotation(number, scene, *shape) for number, shape in enumerate(scene["shapes"], 1)],
    )
    for scene in given["scenes"]
]
datumaro.Dataset.from_iterable(items, categories=given["names"]).export(folder, export_format, save_media=True)
