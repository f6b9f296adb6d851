"""Whatever is drawn on an image lies on the same pixels after the build."""

import functools
import random

import numpy as np
import pytest

from beam_pipeline import DataError, ShardwrightError
from tests.annotated import scenes
from tests.annotated.scenes import Scene, Shape, as_coco, boxes_of, build_annotated, by_stem, picture, stored_boxes

FORMATS = {
    "coco": functools.partial(as_coco, kind="mixed"),
    **{f"yolo {kind}": functools.partial(scenes.as_yolo, kind=kind) for kind in ("boxes", "polygons", "poses")},
    "voc": scenes.as_voc,
    "csv": scenes.as_csv,
    "lines": scenes.as_lines,
}
FITS = ("stretch", "crop", "pad", "inside", "cover", None)


def random_scenes(dice, most_shapes):
    def span(side):
        start = dice.randint(0, side - 12)
        return start, dice.randint(start + 12, side)

    for number in range(16):
        width, height, shapes = dice.randint(30, 90), dice.randint(30, 90), []
        for channel in dice.sample(range(3), dice.randint(1, most_shapes)):
            (left, right), (top, bottom) = span(width), span(height)
            shapes.append(Shape(channel, left, top, right, bottom))
        yield Scene(f"s{number}", tuple(shapes), width, height, orientation=number % 8 + 1)


def sizing(dice, fit):
    return {"fit": fit, "size": (dice.randint(24, 120), dice.randint(24, 120))} if fit else {}


def extent(filled):
    rows, columns = np.nonzero(filled)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


def assert_same_area(mask, painted):
    assert set(np.unique(mask)) <= {0, 1} and mask.shape == painted.shape
    if min(mask.sum(), painted.sum()) == 0:  # a sliver at the edge of a crop
        assert (mask | painted)[1:-1, 1:-1].sum() == 0
    else:
        assert np.allclose(extent(mask), extent(painted), atol=1)
        assert mask.sum() == np.prod(np.diff(np.reshape(extent(mask), (2, 2)), axis=0))


@pytest.mark.parametrize(
    ("kind", "fit"),
    [
        *(("coco", fit) for fit in FITS),  # in pixels, with keypoints and each kind of outline
        *[("yolo polygons", "pad"), ("yolo polygons", "crop"), ("yolo poses", "cover"), ("yolo boxes", "stretch")],
        *[("voc", "crop"), ("csv", "pad"), ("lines", "inside")],
    ],
)
def test_boxes_keypoints_and_masks_lie_on_their_shapes(kind, fit):
    dice = random.Random(f"{kind} {fit}")
    drawn = list(random_scenes(dice, 3))
    result = build_annotated(FORMATS[kind](drawn), encoding="png", **sizing(dice, fit))
    assert result.objects["listed"] == sum(len(scene.shapes) for scene in drawn)
    assert set(result.objects["reasons"]) <= ({"it lies outside the crop"} if fit == "crop" else set())
    records = by_stem()
    assert len(records) == len(drawn)
    for record in records.values():
        painted, boxes = picture(record["image/encoded"][0]) > 127, boxes_of(record)
        assert {channel + 1 for channel in range(3) if painted[..., channel].any()} <= {box[0] for box in boxes}
        for place, (label, left, top, right, bottom) in enumerate(boxes):
            own = painted[..., label - 1]
            if min(right - left, bottom - top) > 1:
                assert np.allclose((left, top, right, bottom), extent(own), atol=1)
            if kind in ("coco", "yolo polygons"):
                assert_same_area(picture(record["image/object/mask"][place]), own)
            if kind in ("coco", "yolo poses"):
                x, y, seen = (record[f"image/object/keypoint/{name}"][place] for name in ("x", "y", "visibility"))
                if fit == "crop" and (min(left, top) == 0 or right == own.shape[1] or bottom == own.shape[0]):
                    continue  # its centre has moved
                middle = np.reshape(extent(own), (2, 2)).mean(axis=0)
                assert seen == 2 and np.allclose((x * own.shape[1], y * own.shape[0]), middle, atol=1)


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad", None])
def test_class_masks_lie_on_their_shapes(fit):
    dice = random.Random(f"masks {fit}")
    drawn = list(random_scenes(dice, 1))
    build_annotated(scenes.as_masks(drawn), encoding="png", pad_color="white", **sizing(dice, fit))
    records = by_stem()
    for scene in drawn:
        image = picture(records[scene.name]["image/encoded"][0])
        mask, (shape,) = picture(records[scene.name]["image/segmentation/class/encoded"][0]), scene.shapes
        is_border = (image == 255).all(axis=2)
        assert np.array_equal(mask == 255, is_border) and set(np.unique(mask)) <= {0, shape.channel + 1, 255}
        assert_same_area((mask == shape.channel + 1).astype(np.uint8), (image[..., shape.channel] > 127) & ~is_border)


def test_a_crop_clips_boxes_hides_keypoints_and_counts_what_it_drops(cli):
    shapes = Shape(0, 2, 4, 8, 12), Shape(1, 4, 2, 14, 18), Shape(2, 12, 0, 20, 10)
    source = as_coco([Scene("a", shapes)])["sources"]
    printed = cli("build", source, "-o", "out", "--size", 20, "--fit", "crop", "--workers", 1).out
    assert "3 objects listed, 2 written, 1 left out" in printed and "1 left out: it lies outside the crop" in printed
    record = by_stem()["a"]
    assert boxes_of(record) == [(2, 0, 2, 4, 18), (3, 2, 0, 10, 10)] and record["image/object/area"] == [64, 80]
    assert record["image/object/keypoint/visibility"] == [0, 2] and record["image/object/keypoint/num"] == [0, 1]
    assert record["image/object/keypoint/x"] == pytest.approx([0, 0.3])
    with open("out/latest/objects_left_out.jsonl") as file:
        assert '"line": 1' in file.read()


def test_annotations_of_the_unturned_image_are_reported_and_never_switched_to():
    given = as_coco([Scene("a", (Shape(0, 2, 4, 8, 12),), orientation=6)])
    document = scenes.coco_document([Scene("a", (Shape(0, 2, 4, 8, 12),), 20, 40)])
    scenes.put_json(document)
    with pytest.raises(DataError) as refusal:
        build_annotated(given)
    result = refusal.value.result
    assert "use --no-exif" in result.rejects[0].reason and result.objects["reasons"] == {"its image was rejected": 1}
    build_annotated(given, exif=False)
    assert stored_boxes() == {"a": [(1, 2, 4, 8, 12)]}


@pytest.mark.parametrize("make", [as_coco, scenes.as_masks])
def test_a_step_of_ones_own_must_keep_the_size(make):
    assert build_annotated(make(), preprocess=lambda image, _: image.convert("L")).written == 3
    with pytest.raises(ShardwrightError, match="size"):
        build_annotated(make(), preprocess=lambda image, _: image.reduce(2))
