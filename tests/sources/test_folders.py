import os

import pytest

from beam_pipeline import DataError
from tests.helpers import build, doubts, encoded, pixels, put, put_image, samples, shard_hashes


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
    with pytest.raises(DataError, match="train=data/train"):
        found()


def test_a_stray_image_and_a_broken_link_are_rejects():
    make("cat/1.png", "preview.png")
    os.symlink("nowhere", "data/cat/2.png")
    reasons = [reject.reason for reject in build("data", max_rejects=2).rejects]
    assert reasons == ["no such file", "the image lies outside the class folders; move it into one"]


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


@pytest.mark.parametrize("wrapper", ["pets", "images"])
def test_a_wrapper_folder_is_named(wrapper):
    make(f"{wrapper}/cats/1.png", f"{wrapper}/dogs/2.png")
    assert f"build from data/{wrapper}" in doubts("data")
    assert not doubts(f"data/{wrapper}")


def test_metadata_in_split_folders():
    make("train/a.png", "train/b.png", "train/unlisted.png", "test/c.png")
    put("data/train/metadata.csv", "file_name,label\na.png,cat\nb.png,dog\ngone.png,cat\n")
    put("data/test/metadata.jsonl", '{"file_name": "c.png", "label": "cat"}\n')
    *good, unlisted, gone = found()
    assert good == [("test/c.png", "cat", "test"), ("train/a.png", "cat", "train"), ("train/b.png", "dog", "train")]
    assert "has no readable row" in unlisted[1] and "no such image" in gone[1]


def test_class_folders_outrank_metadata_with_a_warning():
    make("cat/a.png", "dog/b.png")
    put("data/metadata.csv", "file_name,label\ncat/a.png,x\ndog/b.png,y\n")
    assert [label for _, label, _ in found()] == ["cat", "dog"]
    assert "data/metadata.csv is not read" in doubts("data")


def test_a_list_in_an_unlabelled_split_is_named_in_a_command_that_works():
    make("train/cat/1.png", "train/dog/2.png", "val/images/3.png")
    put("data/val/val_annotations.txt", "3.png\tdog\n"), put("data/README.txt", "Hello\n")
    sources = doubts("data").split("`")[1].split()
    assert [(label, split) for _, label, split in found(sources)] == [
        ("cat", "train"),
        ("dog", "train"),
        ("dog", "val"),
    ]


def test_metadata_of_captions_or_without_a_label():
    make("train/a.png")
    put("data/train/metadata.csv", "file_name,about\na.png,A boat\n")
    assert found(label_type="text") == [("train/a.png", b"A boat", "train")]
    assert "'about' is taken for the label" in doubts("data")
    put("data/train/metadata.csv", "file_name,width,height\na.png,3,4\n")
    assert found() == [("train/a.png", None, "train")] and "--label-column" in doubts("data")


def test_the_advice_covers_every_split_and_the_label(cli):
    make("train/a.png", "test/b.png")
    put("data/train/l.txt", "a.png\tcat\t3\t4\n"), put("data/test/l.txt", "b.png\tdog\t5\t6\n")
    words = doubts("data").split("`")[1].split()
    assert cli("build", *words, "-o", "out", "--json").json["splits"] == {"test": 1, "train": 1}
