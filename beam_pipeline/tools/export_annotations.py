"""Objects as COCO's JSON, for `export`."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from pycocotools import mask as coco

from beam_pipeline.images.masks import from_png
from beam_pipeline.model.annotation import Instance
from beam_pipeline.model.geometry import Size

_Json = dict[str, object]


class CocoFiles:
    """One for each split."""

    def __init__(self, names: Mapping[int, str], keypoints: Sequence[str]) -> None:
        self._names, self._keypoints = dict(names), list(keypoints)
        self._images: dict[str, list[_Json]] = defaultdict(list)
        self._objects: dict[str, list[_Json]] = defaultdict(list)
        self._image_count = self._object_count = 0
        self.has_masks = False

    def add(self, split: str, file_name: str, size: Size, objects: list[Instance]) -> None:
        self._image_count += 1
        self._images[split].append({"id": self._image_count, "file_name": file_name, **size._asdict()})
        for one in objects:
            self._object_count += 1
            self._objects[split].append(
                {"id": self._object_count, "image_id": self._image_count, **self._item(one, size)}
            )

    def _item(self, one: Instance, size: Size) -> _Json:
        left, right = one.box.xmin * size.width, one.box.xmax * size.width
        top, bottom = one.box.ymin * size.height, one.box.ymax * size.height
        item: _Json = {
            "category_id": self._class_id(one),
            "bbox": [round(number, 3) for number in (left, top, right - left, bottom - top)],
            "area": round(one.area or (right - left) * (bottom - top), 3),
            "iscrowd": dict(one.flags).get("is_crowd", 0),
        }
        if one.outline:
            packed = coco.encode(np.asfortranarray(from_png(one.outline.pieces[0]) > 0, np.uint8))
            item["segmentation"], self.has_masks = packed | {"counts": packed["counts"].decode()}, True
        if one.keypoints:
            points = [(round(x * size.width, 3), round(y * size.height, 3), seen) for x, y, seen in one.keypoints]
            item["keypoints"] = [number for point in points for number in point]
            item["num_keypoints"] = sum(point.visibility > 0 for point in one.keypoints)
        return item

    def _class_id(self, one: Instance) -> int:
        number = one.number
        if number is None:
            known = (number for number, name in self._names.items() if name == one.name)
            number = next(known, max(self._names, default=0) + 1)
        self._names[number] = self._names.get(number) or one.name
        return number

    def files(self) -> dict[str, bytes]:
        """By split."""
        more = {"keypoints": self._keypoints} if self._keypoints else {}
        categories = [
            {"id": number, "name": name or str(number), **more} for number, name in sorted(self._names.items())
        ]
        return {
            split: json.dumps(
                {"images": images, "annotations": self._objects[split], "categories": categories}
            ).encode()
            for split, images in self._images.items()
        }
