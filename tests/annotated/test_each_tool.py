"""What is peculiar to each labelling tool's export."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from beam_pipeline import DataError, Records, UsageError
from beam_pipeline.errors import Question
from tests.annotated import exports
from tests.annotated.exports import as_cvat, as_kitti, as_label_studio, as_labelme, as_panoptic, as_via
from tests.annotated.scenes import (
    NAMES,
    SCENES,
    Scene,
    Shape,
    build_annotated,
    by_stem,
    drawn_boxes,
    mask_of,
    objects_of,
    put_json,
    read_boxes,
    stored_boxes,
)
from tests.helpers import answered, encoded, offered, put, put_image, question, readers, samples

A, B, C = SCENES


def test_labelme_groups_circles_lines_and_regions_to_ignore():
    as_labelme()
    shapes = [
        {"label": "red", "group_id": 0, "points": [[0, 0], [4, 0], [4, 4], [0, 4]]},
        {"label": "green", "group_id": 0, "shape_type": "circle", "points": [[36, 10], [39, 14]]},
        {"label": "red", "group_id": 0, "points": [[10, 10], [14, 10], [14, 14], [10, 14]]},
        {"label": "__ignore__", "shape_type": "rectangle", "points": [[0, 0], [2, 2]]},
        {"label": "red", "shape_type": "line", "points": [[0, 0], [9, 9]]},
    ]
    put_json(exports.labelme_document(C) | {"shapes": shapes}, "data/c.json")
    assert read_boxes(exports.given())["c"][:2] == [(1, 0, 0, 14, 14), (2, 31, 5, 40, 15)]
    line = objects_of()["c"][-1]
    assert line.line == 5 and "its shape is 'line'" in line.problem
    build_annotated({"sources": "data"}, schema="segmentation", classes=("none", *NAMES), max_rejects=1)
    assert [mask_of("c")[at] for at in ((1, 1), (3, 3), (7, 7), (12, 12), (10, 36), (5, 31))] == [255, 1, 0, 1, 2, 0]


def test_labelme_flags_are_classes_and_files_that_hold_their_images_keep_their_splits():
    as_labelme(holds_images=True)
    for name, folder in (("a", "train"), ("b", "train"), ("c", "val")):
        document = json.loads(Path(f"data/{name}.json").read_text()) | {"flags": {name: True, "other": False}}
        put_json(document, f"held/{folder}/{name}.json")
    assert offered("held") == [{"schema": "detection"}, {"label_type": "name"}]
    found = [(one.key, one.split, one.label) for one in samples("held", label_type="name")]
    assert found == [("train/a.png", "train", "a"), ("train/b.png", "train", "b"), ("val/c.png", "val", "c")]


def test_a_cvat_project_has_splits_declared_classes_layers_and_occlusion():
    box = '<box label="{}" xtl="0" ytl="0" xbr="8" ybr="8" occluded="{}" z_order="{}"/>'
    inner = box.format("blue", 1, 5) + box.format("red", 0, 0)
    for subset in ("Train", "Test", "default"):
        A.save(f"data/images/{subset}/a.png")
    images = [exports.cvat_image(A, inner, f'subset="{subset}"') for subset in ("Train", "Test", "default")]
    put("data/annotations.xml", exports.cvat_text(images))
    assert build_annotated({"sources": "data"}).splits == {"train": 2, "test": 1}
    assert Records("out", split="train").classes == {1: "red", 2: "green", 3: "blue"}
    assert (by_stem()["a"]["image/object/class/label"], by_stem()["a"]["image/object/occluded"]) == ([1, 3], [0, 1])


def test_cvat_tags_are_classes_and_tracks_are_refused():
    as_cvat()
    images = [exports.cvat_image(scene, f'<tag label="{name}"/>') for scene, name in zip(SCENES, NAMES, strict=True)]
    put("data/annotations.xml", exports.cvat_text(images))
    assert [one.label for one in samples("data")] == list(NAMES)
    put("data/annotations.xml", exports.cvat_text(['<track id="0" label="red"/>']))
    with pytest.raises(DataError, match=r"annotations\.xml:4: .*CVAT for images"):
        samples("data")


@pytest.mark.parametrize(
    ("start", "filler", "reason"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotations><meta>', "&b;", "DOCTYPE"),
        ("<annotations><meta>", " " * 20, "16 MiB"),
        ("<annotations><meta>", "<a>", "elements"),
        ("<annotations><meta></meta>", "<a/>", "elements"),
    ],
)
def test_xml_that_expands_without_bound_is_refused(start, filler, reason):
    with pytest.raises(DataError, match=reason):
        samples(str(put("annotations.xml.gz", gzip.compress((start + filler * 1_000_000).encode(), 1))))


def test_label_studio_turns_a_box_about_its_corner_in_pixels():
    as_label_studio()
    tasks = exports.studio_tasks()
    tasks[1]["annotations"][0]["result"][0]["value"] |= {"x": 50, "y": 10, "width": 25, "height": 20, "rotation": 90}
    put_json(tasks, "data/export.json")
    assert objects_of()["b"][0].box == (16, 2, 20, 12)


def test_label_studio_asks_of_repeated_and_missing_annotations_and_passes_over_cancelled_ones():
    as_label_studio()
    tasks = exports.studio_tasks()
    tasks[0]["annotations"] += [{"result": []}, {"result": tasks[1]["annotations"][0]["result"], "was_cancelled": True}]
    tasks[1]["annotations"][0]["was_cancelled"] = True
    tasks[2]["annotations"] = []
    put_json(tasks, "data/export.json")
    assert len(offered("data")) == 4
    assert objects_of(annotation="last", unannotated="skip") == {"a": ()}
    found = objects_of(annotation="first", unannotated="keep")
    assert {name: len(some) for name, some in found.items()} == {"a": 2, "c": 0}


def test_label_studio_finds_uploads_by_their_new_names_and_rejects_two_of_one_name():
    as_label_studio()
    tasks = exports.studio_tasks()
    put_json([*tasks, tasks[1] | {"id": 9, "data": {"image": "/data/upload/3/0000000f-a.png"}}], "data/export.json")
    assert "line 1 is about the same file" in samples("data")[-1].problem
    put_json(tasks, "data/export.json")
    for number, scene in enumerate(SCENES, 1):
        Path(f"data/images/{scene.name}.png").rename(f"data/images/{number:08x}-{scene.name}.png")
    assert list(objects_of()) == ["00000001-a", "00000002-b", "00000003-c"]


def test_label_studio_choices_are_classes_and_two_controls_are_a_question():
    exports.save_images(SCENES)
    rows = [
        {"image": f"{one.name}.png", "id": 1, "kind": one.name, "annotator": 1, "annotation_id": 1} for one in SCENES
    ]
    put_json(rows, "data/export.json")
    assert [one.label for one in samples("data")] == ["a", "b", "c"]
    put_json([row | {"weather": {"choices": ["sun", "wind"]}} for row in rows], "data/export.json")
    assert offered("data") == [{"label_column": "kind"}, {"label_column": "weather"}]
    assert answered("data", "weather")[0].label == ("sun", "wind")


@pytest.mark.parametrize("renamed", ["a", "abc"])
def test_label_studio_finds_files_whose_names_the_upload_cleaned(renamed):
    as_label_studio()
    tasks = exports.studio_tasks()
    for task, name in zip(tasks, renamed, strict=False):
        task["data"]["image"] = f"/data/upload/3/0123abcd-{name}_copy_1.png"
        Path(f"data/images/{name}.png").rename(f"data/images/{name} copy (1).png")
    put_json(tasks, "data/export.json")
    assert read_boxes(exports.given())["a copy (1)"] == drawn_boxes()["a"]
    A.save("data/images/a copy 1.png")
    assert "matches both" in samples("data/export.json", root="data/images")[0].problem


def task_of_two_images(tag="{}", sides=("left", "right")):
    """`tag` gives the name of the <Image> that shows each field."""
    exports.save_images(SCENES)
    results = [
        exports.studio_result(scene, scene.shapes[0]) | {"from_name": f"on_{side}", "to_name": tag.format(side)}
        for scene, side in ((A, "left"), (B, "right"))
        if side in sides
    ]
    return {"id": 1, "annotations": [{"result": results}], "data": {"left": "a.png", "right": "b.png"}}


def test_label_studio_keeps_the_regions_of_two_images_in_one_task_apart():
    source = put_json([task_of_two_images()], "data/export.json")
    assert offered(source) == [{"path_column": "left"}, {"path_column": "right"}]
    assert read_boxes({"sources": source}, path_column="right") == drawn_boxes([B])


@pytest.mark.parametrize("sides", [("left", "right"), ("right",)])
@pytest.mark.parametrize("is_minimal", [True, False])
def test_label_studio_asks_which_image_regions_are_on_if_the_export_does_not_say(is_minimal, sides):
    task = task_of_two_images("view-{}", sides)
    source = put_json([exports.minimal_task(task) if is_minimal else task], "data/export.json")
    assert offered(source, path_column="left") == [
        {"path_column": "left", "label_column": f"on_{one}"} for one in sides
    ]
    (found,) = answered(source, "on_right are drawn on right")
    assert (found.key, [one.box for one in found.annotation.objects]) == ("b.png", [B.shapes[0].corners])


def test_label_studio_refuses_such_regions_if_no_labels_tell_them_apart():
    task = task_of_two_images()
    for result in task["annotations"][0]["result"]:
        del result["value"]["rectanglelabels"]
    with pytest.raises(DataError, match="export as JSON"):
        samples(put_json([exports.minimal_task(task)], "data/export.json"))


def test_label_studio_predictions_alone_are_refused_with_no_command_to_try():
    as_label_studio()
    choice = {"from_name": "kind", "value": {"choices": ["cat"]}}
    to_import = [{"data": {"image": f"images/{one.name}.png"}, "predictions": [{"result": [choice]}]} for one in SCENES]
    for tasks in (to_import, [task | {"annotations": []} for task in exports.studio_tasks()]):
        with pytest.raises(DataError, match="predictions, drafts and cancelled tasks are not read") as caught:
            samples(put_json(tasks, "data/export.json"))
        assert not isinstance(caught.value, Question)
    assert objects_of(unannotated="keep") == {"a": (), "b": (), "c": ()}


@pytest.mark.parametrize(
    ("kind", "options", "names"),
    [
        ("dropdown", {"red": "cat", "green": "", "blue": "dog"}, ["cat", "green"]),
        ("radio", {"red": "cat", "green": "cat"}, ["red", "green"]),
        ("image", {"red": "red.png", "green": "green.png"}, ["red", "green"]),
    ],
)
def test_a_via_project_names_its_options(kind, options, names):
    exports.save_images(SCENES)
    entries = exports.via_entries()
    for number, entry in enumerate(entries.values()):
        entry["file_attributes"] = {"sky": {str(number % 2): True}}
    declared = {
        "region": {"colour": {"type": kind, "options": options}},
        "file": {"sky": {"type": "checkbox", "options": {"0": "clear", "1": "cloudy"}}},
    }
    put_json({"_via_img_metadata": entries, "_via_attributes": declared}, "data/via.json")
    assert [one.name for one in objects_of(label_column="colour")["a"]] == names
    assert [one.label for one in samples("data", label_column="sky")] == ["clear", "cloudy", "clear"]


def test_a_file_attribute_that_via_gave_to_all_images_is_no_class():
    as_via()
    entries = exports.via_entries()
    put_json({key: one | {"file_attributes": {"public": "no"}} for key, one in entries.items()}, "data/via.json")
    assert len(objects_of()["a"]) == 2


def test_kitti_as_its_two_downloads_unpack():
    as_kitti()
    shutil.move("data/training/label_2", "kitti/labels/training/label_2")
    for split in ("training", "testing"):
        shutil.copytree("data/training/image_2", f"kitti/pictures/{split}/image_2")
    (options,) = offered("kitti")
    assert {one.split for one in samples("kitti", **options)} == {"train"}


def test_masks_are_offered_though_a_list_of_scenes_lies_with_them():
    for number, scene in enumerate(SCENES):
        put_image(f"data/images/training/{scene.name}.jpg", number, width=40, height=20)
        put(f"data/annotations/training/{scene.name}.png", encoded(np.eye(20, 40, dtype=np.uint8)))
    put("data/sceneCategories.txt", "a abbey\nb abbey\nc alley\n")
    assert "are the masks" in question("data").choices[0].reading
    (choice,) = question("data", schema="segmentation").choices
    assert [Path(one.annotation.mask).name for one in samples(choice.sources)] == ["a.png", "b.png", "c.png"]


def test_the_size_beside_runs_is_no_class():
    A.save("data/a.png")
    put("data/masks.csv", "id,img_width,img_height,rle_mask\na.png,40,20,1 3\n")
    assert samples("data/masks.csv", run_order="columns")[0].annotation.objects[0].name == "object"


def test_via_asks_which_attribute_is_the_class():
    as_via()
    entries = exports.via_entries()
    entries["b.png1"]["regions"][0]["region_attributes"]["note"] = {"blurred": True, "dark": False}
    put_json(entries, "data/via.json")
    assert offered("data") == [{"label_column": "colour"}, {"label_column": "note"}]
    found = objects_of(label_column="note")
    assert found["b"][0].name == "blurred" and found["a"][0].problem == "it has no class"
    with pytest.raises(UsageError, match="has only colour, note"):
        samples("data", label_column="color")


def test_kitti_with_regions_to_ignore_flags_calibrations_and_lists():
    given = as_kitti()
    lines = exports.kitti_line("blue", B.shapes[0].corners, 0.3, 2) + exports.kitti_line(
        "DontCare", (1, 1, 5, 5), -1, -1
    )
    put("data/training/label_2/b.txt", lines)
    for name, stems in (("train", "a\nc"), ("val", "b"), ("test", "a\nb")):
        put(f"data/ImageSets/{name}.txt", stems)
    for scene in SCENES:
        put(f"data/training/calib/{scene.name}.txt", "P0: 7.07e+02 0 6.04e+02 0 0 7.07e+02 1.80e+02 0 0 0 1 0\n")
    (options,) = offered("data")
    result = build_annotated(given, **options)
    assert result.splits == {"train": 2, "val": 1} and result.objects["reasons"] == {"it marks a region to ignore": 1}
    assert stored_boxes() == drawn_boxes()
    assert by_stem()["b"]["image/object/truncated"] == by_stem()["b"]["image/object/occluded"] == [1]


def test_a_long_yolo_row_is_not_kitti_and_a_column_of_words_is_not_runs():
    A.save("data/a.png")
    put("data/a.txt", "0 " + " ".join(["0.1 0 0.2 0.3 0.4 0.5 0.6"] * 2))
    assert "YOLO" in " ".join(question("data").evidence)
    listed = put("data/list.csv", "file,label,annotation\na.png,cat,1 2 3 4\n")
    assert samples(str(listed))[0].label == "cat"


TALL = Shape(0, 5, 2, 15, 18)


def put_runs(width, *cells):
    """Each cell is the order of one mask's runs, and perhaps further runs."""
    scene, rows = Scene("a", (TALL,), width, 20), ["ImageId,EncodedPixels"]
    scene.save("data/a.png")
    rows += [f"a.png,{exports.runs_of(scene.area_of(TALL), cell[0])}{cell[1:]}" for cell in cells]
    return {"sources": str(put("data/masks.csv", "\n".join(rows)))}


def test_the_order_of_runs_is_asked_on_a_square_image_and_the_answer_is_recorded(cli):
    given = put_runs(20, "F")
    assert offered(**given) == [{"run_order": "columns"}, {"run_order": "rows"}]
    assert cli("build", given["sources"], "-o", "out", "--run-order", "columns", "--workers", 1).status == 0
    assert stored_boxes() == {"a": [(1, *TALL.corners)]} and not build_annotated(given).changed


def test_runs_along_the_rows_lie_on_their_shape():
    build_annotated(put_runs(20, "C"), run_order="rows", schema="segmentation")
    assert np.array_equal(mask_of("a"), Scene("a", (), 20, 20).area_of(TALL))


@pytest.mark.parametrize(("cell", "order"), [("F", "columns"), ("C", "rows")])
def test_the_shape_of_a_mask_settles_the_order_of_runs_unless_another_contradicts_it(cell, order):
    (source,) = readers(**put_runs(50, cell))
    assert source.description.rules.choices["run_order"] == order
    Scene("b", (), 50, 20).save("data/b.png")
    other = exports.runs_of(Scene("b", (), 50, 20).area_of(TALL), "FC".replace(cell, ""))
    assert len(offered(put("data/masks.csv", Path("data/masks.csv").read_text() + f"\nb.png,{other}"))) == 2


def test_runs_against_the_given_order_or_past_the_end_are_rejected():
    result = build_annotated(put_runs(50, "F", "C", "F 995 9"), run_order="columns", max_rejects=2)
    along_rows, too_long = sorted(result.objects["reasons"], reverse=True)
    assert "only along the rows" in along_rows and "do not fit" in too_long


def test_panoptic_keeps_the_class_id_0_in_a_mask_and_rejects_an_unlisted_segment():
    as_panoptic()
    document = json.loads(Path("data/panoptic.json").read_text())
    document["categories"][0]["id"] = document["annotations"][0]["segments_info"][0]["category_id"] = 0
    put_json(document, "data/panoptic.json")
    build_annotated({"sources": "data/panoptic.json"}, schema="segmentation")
    assert set(np.unique(mask_of("a"))) == {0, 2, 255} and Records("out").classes[0] == "red"
    document["annotations"][1]["segments_info"] = []
    with pytest.raises(DataError, match="segments_info lacks"):
        build_annotated({"sources": put_json(document, "data/panoptic.json")}, schema="segmentation")
