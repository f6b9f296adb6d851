import os

import pytest

from beam_pipeline import DataError
from tests.helpers import answered, build, encoded, pixels, put, put_image, question, samples, shard_hashes


def make(*names):
    for number, name in enumerate(names):
        put_image(f"data/{name}", number)


def found(source="data", **options):
    return [(sample.key, sample.problem or sample.label, sample.split) for sample in samples(source, **options)]


def test_class_folders_and_what_is_passed_over():
    make("cat/1.png", "cat/more/2.JPG", "train/3.png", "cat/.hidden.png", "__MACOSX/cat/._1.png", ".git/x.png")
    put("data/cat/Thumbs.db", b"x"), put("data/README.txt", b"x"), put("data/cat/bare", encoded(pixels(9)))
    os.symlink("..", "data/cat/loop")
    assert found() == [(f"cat/{name}", "cat", "train") for name in ("1.png", "bare", "more/2.JPG")] + [
        ("train/3.png", "train", "train")
    ]
    assert build("data").passed_over == 5


def test_folders_named_by_numbers_give_those_numbers():
    make("10/a.png", "2/b.png")
    assert [label for _, label, _ in found()] == [10, 2]
    make("other/c.png")
    assert [label for _, label, _ in found()] == ["10", "2", "other"]


def test_split_folders_one_of_them_unlabelled():
    make("train/cat/1.png", "Val/dog/2.png", "test/3.png")
    assert found() == [
        ("Val/dog/2.png", "dog", "val"),
        ("test/3.png", None, "test"),
        ("train/cat/1.png", "cat", "train"),
    ]
    assert found("data/Val") == [("dog/2.png", "dog", "val")]
    make("extra/cat/4.png")
    assert {one.split for one in answered("data", "each folder is a split")} == {"train", "val", "test", "extra"}


def test_a_stray_image_and_a_broken_link_are_rejects():
    make("cat/1.png", "preview.png")
    os.symlink("nowhere", "data/cat/2.png")
    reasons = [reject.reason for reject in build("data", max_rejects=2).rejects]
    assert reasons == ["no such file", "the image lies outside the class folders; move it into one, or use --ignore"]


def test_globs_quoted_or_expanded_by_the_shell():
    make("cat/1.png", "cat/2.jpg", "dog/3.png")
    expected = [("cat/1.png", "cat", "train"), ("dog/3.png", "dog", "train")]
    assert found("data/*/*.png") == found(["data/cat/1.png", "data/dog/3.png"]) == expected
    assert found("data/cat/*") == [("1.png", None, "train"), ("2.jpg", None, "train")]
    assert found("data/dog/*", label_type="folder") == [("3.png", "dog", "train")]
    with pytest.raises(DataError, match="no images"):
        found("data/*.gif")


def test_an_output_inside_the_source_is_no_class():
    make("1/a.png", "2/b.png")
    assert build("data", "data/out").written == 2
    assert not build("data", "data/out").changed


def test_the_list_of_a_folder_builds_the_same_bytes(cli):
    make("train/sea lion/a,b.png", "train/cat/#1.png", 'val/cat/"q".png')
    build("data", "direct")
    assert cli("list", "data", "-o", "data/all.csv").status == 0
    assert cli("list", "data").out == open("data/all.csv").read()  # noqa: SIM115
    build("data/all.csv")
    assert shard_hashes() == shard_hashes("direct")
    assert cli("list", "data", "-o", "data/all.csv").status == 2


@pytest.mark.parametrize("stray", ["empty/", "docs/notes.txt", "lost+found/", "test/"])
def test_a_folder_without_images_changes_no_id(stray):
    make("10/a.png", "2/b.png")
    os.makedirs(os.path.dirname(f"data/{stray}"))
    if not stray.endswith("/"):
        put(f"data/{stray}", "x")
    assert [label for _, label, _ in found()] == [10, 2]


def test_metadata_in_split_folders():
    make("train/a.png", "train/b.png", "train/unlisted.png", "test/c.png")
    put("data/train/metadata.csv", "file_name,label\na.png,cat\nb.png,dog\ngone.png,cat\n")
    put("data/test/metadata.jsonl", '{"file_name": "c.png", "label": "cat"}\n')
    assert "does not name 1 image, such as train/unlisted.png" in str(question("data"))
    *good, gone = found(ignore="unlisted.png")
    assert good == [("test/c.png", "cat", "test"), ("train/a.png", "cat", "train"), ("train/b.png", "dog", "train")]
    assert "no such image" in gone[1]


@pytest.mark.parametrize("wrapper", ["pets", "images", "pets/v2"])
def test_a_wrapper_folder_is_entered(wrapper):
    make(f"{wrapper}/cats/1.png", f"{wrapper}/dogs/2.png"), put("data/README.md", "Pets")
    assert found() == [("cats/1.png", "cats", "train"), ("dogs/2.png", "dogs", "train")]


def test_a_wrapper_in_each_split():
    make(
        "seg_train/seg_train/cat/1.png",
        "seg_train/seg_train/dog/2.png",
        "seg_test/seg_test/dog/3.png",
        "seg_test/seg_test/cat/4.png",
    )
    assert [(label, split) for _, label, split in found()] == [
        ("cat", "test"),
        ("dog", "test"),
        ("cat", "train"),
        ("dog", "train"),
    ]


def test_class_folders_and_a_list_that_disagree_are_a_question():
    make("cat/a.png", "dog/b.png")
    put("data/metadata.csv", "file_name,label\ncat/a.png,x\ndog/b.png,y\n")
    assert [one.label for one in answered("data", "gives the labels")] == ["x", "y"]
    assert [one.label for one in answered("data", "is not read")] == ["cat", "dog"]
    put("data/metadata.csv", "file_name,label\ncat/a.png,cat\ndog/b.png,dog\n")
    assert [label for _, label, _ in found()] == ["cat", "dog"]


def test_each_split_has_its_own_kind_of_labels():
    make("train/cat/1.png", "train/dog/2.png", "val/images/3.png", "test/images/4.png")
    put("data/val/val_annotations.txt", "3.png\tdog\n"), put("data/README.txt", "Hello\n")
    assert [(label, split) for _, label, split in found()] == [
        (None, "test"),
        ("cat", "train"),
        ("dog", "train"),
        ("dog", "val"),
    ]


def test_metadata_of_captions_or_without_a_label():
    make("train/a.png")
    put("data/train/metadata.csv", "file_name,about\na.png,A boat\n")
    assert found(label_type="text") == [("train/a.png", b"A boat", "train")]
    put("data/train/metadata.csv", "file_name,width,height\na.png,3,4\n")
    assert [(one.label, one.features) for one in answered("data", "no label")] == [(None, {"width": 3, "height": 4})]
