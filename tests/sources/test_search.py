"""Images that do not lie beside their list are found, or the choice is put to the user."""

import os

import pytest

from beam_pipeline import DataError
from beam_pipeline.sources.detect import search
from beam_pipeline.storage.local import LocalStorage
from tests.helpers import answered, offered, put, readers, samples

ROWS = "id,label\n1,cat\n2,dog\n3,cat\n"


@pytest.fixture(autouse=True)
def _away_from_other_tests(_in_own_folder, monkeypatch):
    os.makedirs("home/set")
    monkeypatch.chdir("home/set")


def touch(*paths):
    for path in paths:
        put(path, b"")


def found(sources, **options):
    return [sample.problem or os.path.relpath(sample.path) for sample in samples(sources, **options)]


@pytest.mark.parametrize(
    "places",
    [
        ["images"] * 3,
        ["data/train_images"] * 3,
        ["../photos"] * 3,
        ["../raw/jpg"] * 3,
        [".."] * 3,
        ["cat", "dog", "cat"],
        ["train/cat", "train/dog", "train/cat"],
        ["part_1", "part_1", "part_2"],
        ["../words/a/a-1", "../words/a/a-2", "../words/b/b-1"],
    ],
    ids=lambda places: places[-1],
)
def test_the_one_place_that_has_the_images_is_used_as_its_flags_would(places):
    paths = [os.path.normpath(f"{place}/n{number}.png") for number, place in enumerate(places, 1)]
    touch(*paths)
    assert found(put("list.csv", "id,label\nn1,cat\nn2,dog\nn3,cat\n")) == paths
    (source,) = readers("list.csv")
    images = source.description.images
    assert samples("list.csv", root=images.root, path_pattern=images.pattern or None) == samples("list.csv")


def test_two_places_are_both_named_even_if_one_lacks_a_file():
    touch("images/1.png", "images/2.png", "masks/1.png", "masks/2.png", "masks/3.png")
    assert [options["root"] for options in offered(put("list.csv", ROWS))] == ["masks", "images"]


def test_the_lists_name_or_split_picks_one():
    touch(*(f"{folder}/{n}.png" for folder in ("train_images", "test", "extra") for n in (1, 2, 3)))
    put("rows.csv", ROWS)
    assert found(put("trainLabels.csv", ROWS))[0] == "train_images/1.png"
    assert found(put("extra.csv", ROWS))[0] == "extra/1.png"
    assert found("test=rows.csv")[0] == "test/1.png"


def test_a_neighbouring_dataset_is_no_rival():
    touch(*(f"{folder}/{n}.png" for folder in ("images", "../other/images") for n in (1, 2, 3)))
    assert found(put("list.csv", ROWS))[0] == "images/1.png"


def test_an_example_beside_the_list_does_not_hide_the_folder():
    touch("1.png", "images/1.png", "images/2.png", "images/3.png")
    assert found(put("list.csv", ROWS))[0] == "images/1.png"


def test_a_test_list_that_finds_only_training_images_asks():
    touch("train/1.png", "train/2.png", "train/3.png")
    assert [options["root"] for options in offered(put("test.csv", ROWS))] == ["train"]


def test_another_machines_folders_are_cut_off():
    touch("train/1.png", "train/2.png")
    assert found(put("l.txt", "/kaggle/input/x/train/1.png 0\n/kaggle/input/x/train/2.png 1\n"))[0] == "train/1.png"


def test_an_id_in_two_subfolders_is_a_reject():
    touch("a/1.png", "b/2.png", "c/3.png", "d/3.png")
    assert "matches both c/3.png and d/3.png" in found(put("list.csv", ROWS), path_pattern="**/{}")[2]


def test_the_search_is_bounded(monkeypatch):
    touch(*(f"many/{number}/x.txt" for number in range(50)))
    listed, real = [], LocalStorage.some_children
    monkeypatch.setattr(search, "_LOCAL_LISTINGS", 10)
    monkeypatch.setattr(LocalStorage, "some_children", lambda *given: listed.append(given) or real(*given))
    with pytest.raises(DataError, match="none of the sampled images exists"):
        found(put("list.csv", ROWS))
    assert len(listed) == 10 + 1  # the advice looks for an archive


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s/a.png#0\tA boat .\ns/a.png#1\tSmall boat .\n", "Remove endings such as #0"),
        ("s/,1\n", "rows name folders, which exist"),
        ("url,label\nhttps://example.invalid/a.png,1\n", "web addresses"),
        ("y,pixels\n1," + "7 " * 2304, "an image of 48x48"),
        ("1," + ",".join("7" * 784), "an image of 28x28"),
    ],
    ids=lambda text: text[:12],
)
def test_a_dead_end_is_named_briefly(text, message):
    touch("s/a.png")
    with pytest.raises(DataError, match=message) as caught:
        found(put("list.csv", text))
    assert len(str(caught.value)) < 450


def test_a_flat_folder_does_not_hide_a_rival_with_subfolders():
    touch(*(f"masks/{n}.png" for n in (1, 2, 3)), "images/a/1.jpg", "images/b/2.jpg", "images/a/3.jpg")
    assert [options["root"] for options in offered(put("list.csv", ROWS))] == ["masks", "images"]


def test_one_classs_folder_is_no_rival_to_the_pattern():
    touch(*(f"data/{label}/{n}.png" for label in ("cat", "dog") for n in (1, 2, 3)))
    assert found(put("list.csv", ROWS)) == ["data/cat/1.png", "data/dog/2.png", "data/cat/3.png"]


def test_val_picks_valid():
    touch(*(f"{folder}/{n}.png" for folder in ("train", "valid") for n in (1, 2, 3)))
    assert found(put("val.csv", ROWS))[0] == "valid/1.png"


DIGITS = "".join(f"{row % 3}," + ",".join("0" * 784) + "\n" for row in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s/one/,1\ns/two/,0\n", "rows name folders, which exist"),
        (
            "emotion,pixels\n" + "".join(f"{row % 3}," + f"{row} " * 2304 + "\n" for row in range(4)),
            "an image of 48x48",
        ),
        (DIGITS, "an image of 28x28"),
        ("index,label\n0,7\n1,7\n2,7\n", "none of the sampled images exists"),
        (",study,label\n0,scan_a,x\n1,scan_b,y\n2,scan_c,x\n", "names 'scan_a'"),
        ("id,filename,label\n0,scan_a,x\n1,scan_b,y\n2,scan_c,x\n", "names 'scan_a'"),
    ],
    ids=["folders", "a column of pixels", "a column for each pixel", "row numbers", "absent images", "a second id"],
)
def test_labels_and_row_numbers_do_not_name_a_neighbours_images(text, message):
    touch("s/one/a.png", "s/two/a.png", *(f"../other/{n}.png" for n in range(3)))
    with pytest.raises(DataError, match=message):
        found(put("list.csv", text))


@pytest.mark.parametrize(
    ("text", "folder", "options"),
    [
        ("1,cat\n2,dog\n3,cat\n", "photos", {}),
        ("id,label\n1,cat\n1,dog\n1,hen\n1,ox\n2,cat\n", "photos", {}),
        ("ant,1\nbee,2\ncat,3\n", "images", {}),
        ("ant,1\nbee,2\ncat,3\n", "photos", {"path_column": 2}),
        ("ant,1\nbee,2\ncat,3\n", "../photos", {"root": ".."}),
    ],
    ids=["distinct", "named", "below the list", "path column", "root"],
)
def test_numbers_name_images_where_more_speaks_for_it(text, folder, options):
    touch(*(f"{folder}/{n}.png" for n in (1, 2, 3)))
    assert found(put("list.csv", text), **options)[0] == f"{folder}/1.png"


def test_names_beside_the_list_outrank_ids_that_match_a_neighbour():
    touch(*(f"../other/{n}.png" for n in range(3)), *(f"images/scan_{n}.jpg" for n in "abc"))
    put("list.csv", "id,photo,label\n0,scan_a,x\n1,scan_b,y\n2,scan_c,x\n")
    assert found("list.csv")[0] == "images/scan_a.jpg"


def test_numbers_that_are_found_only_outside_the_lists_folder_are_only_offered():
    touch(*(f"../photos/{n}.png" for n in (1, 2, 3)))
    assert os.path.relpath(answered(put("list.csv", ROWS), "photos")[0].path) == "../photos/1.png"


def test_a_folder_that_was_passed_over_is_offered():
    touch(*(f"../photos/{n}.png" for n in range(3)))
    assert answered(put("list.csv", "index,label\n0,a\n1,b\n2,a\n"), "photos")[0].key == "0.png"


def test_a_coordinate_names_no_image():
    touch(*(f"images/{n}.png" for n in range(10)))
    put("b.csv", "frame,xmin,ymin,xmax,ymax,class\n0,5,1,20,20,a\n0,6,1,20,20,b\n1,7,1,20,20,a\n1,8,1,20,20,b\n")
    assert sorted(found("b.csv", schema="detection")) == ["images/0.png", "images/1.png"]
