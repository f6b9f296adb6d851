import gzip
import io
import json
import os
import struct
import tarfile
import zipfile
import zlib
from collections import Counter
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from beam_pipeline import DataError, Records, UsageError, storage
from beam_pipeline.errors import Rejected
from beam_pipeline.sources.arguments import named_sources
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.resolve import resolve_sources
from beam_pipeline.storage import archives, members
from tests.helpers import (
    build,
    encoded,
    flip_byte,
    labelled_images,
    manifest,
    offered,
    pack,
    pixels,
    put,
    put_image,
    put_list,
    question,
    samples,
    shard_hashes,
)
from tests.services import upload

PETS = "train/cat/1.jpg", "train/cat/é.png", "train/dog/1.jpg", "val/dog/bare"


@pytest.fixture
def pets():
    for number, name in enumerate(PETS):
        put_image(f"d/{name}", number)
    (
        put("d/__MACOSX/train/._1.jpg", b"junk"),
        put("d/all.csv", "path,label\n" + "".join(f"{name},{name.split('/')[1]}\n" for name in PETS)),
    )


def contents(source, **options):
    return [(one.key, one.label, one.split, storage.at(one.path).read(one.path)) for one in samples(source, **options)]


@pytest.fixture
def member_reads(monkeypatch):
    """In this process, which does the decoding with one worker."""
    reads, scans, read, scan = [], [], archives.ArchiveFile.read, archives.ArchiveFile.scan
    monkeypatch.setattr(archives.ArchiveFile, "read", lambda *given: reads.append(given) or read(*given))
    monkeypatch.setattr(archives.ArchiveFile, "scan", lambda file: scans.append(file) or scan(file))
    return reads, scans


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.zip", {}),
        ("a.zip", {"method": zipfile.ZIP_STORED, "force_zip64": True}),
        *((f"a.{ending}", {}) for ending in ("tar", "tar.gz", "tar.bz2", "tar.xz")),
    ],
)
def test_an_archive_reads_as_its_folder(pets, name, options):
    pack("d", name, **options)
    put("outside.txt", "train/dog/1.jpg 3\n")

    def read(root):
        found = [contents(source) for source in (root, f"{root}/all.csv", f"{root}/train/*/*.jpg")]
        return [*found, contents("outside.txt", root=root)]

    assert read(name) == read("d")


@pytest.mark.parametrize("is_remote", [False, True])
def test_one_build_reads_every_kind(request, is_remote):
    rows = []
    for number, name in enumerate(("a.zip", "b.tar", "c.tar.gz", "d.tar.bz2", "e.tar.xz")):
        put_image(f"{number}/x.png", number), put(f"up/{name}", Path(pack(str(number), name)).read_bytes())
        rows.append((f"{name}/x.png", number))
    put_list(rows, "up/list.txt")
    if is_remote:
        upload("up", place := request.getfixturevalue("bucket"))
    else:
        place = os.path.abspath("up")
    build(f"{place}/list.txt", out := f"{place}/out", size="native", workers=1 if is_remote else 2)
    assert [np.array_equal(image, pixels(label)) for image, label in Records(out)] == [True] * 5
    assert ".shardwright-work/" not in storage.at(out).children(out)


@pytest.fixture(scope="module")
def edited_folders_shards(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("plain")):
        labelled_images(6), put_image("data/2.png", 99), build(shards=3)
        return shard_hashes()


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz"])
def test_a_rebuild_follows_the_change(edited_folders_shards, name, member_reads):
    reads, scans = member_reads
    labelled_images(6)
    source, is_compressed = pack("data", name) + "/list.txt", name.endswith("gz")
    first_size = 4 if is_compressed else 8
    build(source, shards=3, size=first_size)
    assert len(scans) == (name != "a.zip")
    reads.clear(), scans.clear()
    assert not build(source, shards=3, size=first_size).changed and not scans
    assert all(start == reads[0][1] for _, start, _ in reads)  # only the list, which a zip does not keep aside
    if is_compressed:  # its index is kept, but its plain copy is gone
        assert build(source, shards=3).encoded == 6 and len(scans) == 1
    put_image("data/2.png", 99), pack("data", name)
    assert build(source, shards=3).encoded == 1
    assert shard_hashes() == edited_folders_shards


def test_tars_in_a_tar_are_class_folders_and_a_third_level_is_refused(pets):
    os.mkdir("inner"), pack("d/train/cat", "inner/cat.tar"), pack("d/train/dog", "inner/dog.tar")
    for name in ("train.tar", "train.tar.gz"):
        assert contents(pack("inner", name)) == contents("d/train")
    put("outer/a.tar", Path("train.tar").read_bytes())
    with pytest.raises(DataError, match="over 2 tars deep"):
        samples(pack("outer", "b.tar"))


def test_the_folder_that_was_packed_is_entered():
    put_image("d/pets/cat/1.png"), put_image("d/pets/dog/2.png")
    assert [(one.key, one.label) for one in samples(pack("d", "a.zip"))] == [("cat/1.png", "cat"), ("dog/2.png", "dog")]


@pytest.mark.parametrize(("encoding", "options"), [("utf-8", {}), ("gbk", {"list_encoding": "gbk"}), ("cp437", {})])
def test_names_in_a_legacy_encoding(encoding, options):
    label = "é" if encoding == "cp437" else "猫"
    name = label.encode(encoding)
    put_image(f"d/{'Q' * len(name)}/1.png")
    put("a.zip", Path(pack("d", "a.zip")).read_bytes().replace(b"Q" * len(name) + b"/", name + b"/"))
    assert samples("a.zip", **options)[0].label == label


def test_each_name_in_a_zip_has_its_own_encoding():
    put_image("d/QQ/1.png"), put_image("d/dog/ZZ.png")
    data = Path(pack("d", "a.zip")).read_bytes().replace(b"QQ/", "é/".encode()).replace(b"ZZ.", "éé.".encode("cp437"))
    assert {one.key for one in samples(put("a.zip", data))} == {"é/1.png", "dog/éé.png"}


@pytest.mark.parametrize(("named", "label"), [(b"QQ/1.png", "猫"), (b"renamed since", "QQ")])
def test_the_unicode_path_field(named, label):
    member, field = zipfile.ZipInfo("QQ/1.png"), struct.pack("<BI", 1, zlib.crc32(named)) + "猫/1.png".encode()
    member.extra = struct.pack("<HHx", 0x5455, 1) + struct.pack("<HH", 0x7075, len(field)) + field
    with zipfile.ZipFile("a.zip", "w") as file:
        file.writestr(member, encoded(pixels(1)))
    assert samples("a.zip")[0].label == label


@pytest.mark.parametrize("room", [archives.HELD_BYTES, 0])
def test_a_shuffled_list_over_many_archives_loads_each_index_a_few_times(monkeypatch, room):
    image, loads, load = encoded(pixels(1)), Counter(), members.zip_contents
    for number in range(300):
        with zipfile.ZipFile(f"{number}.zip", "w") as file:
            for name in range(10):
                file.writestr(f"{name}.png", image)
    rows = "".join(f"{number}.zip/{name}.png,{name % 2}\n" for name in range(10) for number in range(300))
    monkeypatch.setattr(archives, "HELD_BYTES", room)
    monkeypatch.setattr(members, "zip_contents", lambda *given: loads.update([given[1]]) or load(*given))
    assert sum(bool(one.array_row) for one in samples(put("list.csv", "path,label\n" + rows))) == 3000
    assert len(loads) == 300 and max(loads.values()) == (1 if room else 5)


def test_indexes_that_are_read_in_turn_do_not_pile_up(monkeypatch):
    put_image("d/cat/1.png"), put_image("d/dog/2.png")
    monkeypatch.setattr(archives, "HELD_BYTES", 0)
    assert len(samples([pack("d", f"{number}.zip") for number in range(6)])) == 12
    assert len(archives._held.indexes) == 1


def webdataset_in(bucket, odd_one=None):
    os.mkdir("up")
    for number in range(9):
        for key in (2 * number, 2 * number + 1):
            put_image(f"d{number}/{key}.png", key)
            put(f"d{number}/{key}.cls", str(key % 2))
            if number == odd_one:
                put(f"d{number}/{key}.json", '{"weight": 3}')
        pack(f"d{number}", f"up/part-{number}.tar")
    upload("up", f"{bucket}/tars")


def test_the_launcher_reads_only_a_few_of_many_tars_in_a_bucket(bucket, member_reads):
    webdataset_in(bucket)
    _, scans = member_reads
    for number, source in enumerate((f"{bucket}/tars", f"{bucket}/tars/*.tar")):
        setup = archives.ArchiveSetup(index_folder=os.path.abspath(f"indexes{number}"), build="one")
        resolve_sources(named_sources(source), ReadOptions(), setup=setup)
        assert len(scans) == 4
        scans.clear()
    assert build(source).written == 18 and len(scans) == 9
    assert not build(source).changed and len(scans) == 9


def test_a_tar_that_is_unlike_the_sampled_ones_stops_the_build_once(bucket):
    webdataset_in(bucket, odd_one=3)
    with pytest.raises(DataError, match=r"part-3\.tar is not laid out like"):
        build(f"{bucket}/tars/*.tar")
    build(f"{bucket}/tars/*.tar")
    assert list(manifest()["features"]) == ["weight"]


def test_members_that_cannot_be_read_are_rejects_and_nothing_is_written_by_name():
    image = encoded(pixels(1))
    with zipfile.ZipFile("a.zip", "w") as file:
        for name in ("damaged", "good", "secret", "link", "../../escape"):
            file.writestr(f"{name}.png", image)
        file.writestr("bzip.png", image, zipfile.ZIP_BZIP2)
        file.getinfo("secret.png").flag_bits |= 1
        file.getinfo("link.png").external_attr = 0o120777 << 16
        file.writestr("huge.png", image)
        file.getinfo("huge.png").file_size = 1 << 31
    flip_byte("a.zip", 100)
    result = build("a.zip", max_rejects=5)
    reasons = {Path(reject.path).stem: reject.reason for reject in result.rejects}
    expected = {
        "damaged": "CRC",
        "secret": "encrypted",
        "link": "a link",
        "bzip": "method 12",
        "huge": "over the limit",
    }
    assert result.written == 1 and all(word in reasons[name] for name, word in expected.items())
    assert not list(Path().rglob("*.png")) and not os.path.exists("../../escape.png")
    put_image("d/a.png"), os.symlink("a.png", "d/b.png")
    with pytest.raises(Rejected, match="a link"):
        storage.at(tar := os.path.abspath(pack("d", "a.tar"))).read(f"{tar}/b.png")


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz"])
@pytest.mark.parametrize("keep", [0.2, 0.5, 0.6])
def test_a_cut_archive_is_an_error(name, keep):
    labelled_images(20)
    data = Path(pack("data", name)).read_bytes()
    put(name, data[: int(len(data) * keep) // 512 * 512])
    with pytest.raises(DataError, match="cut short"):
        build(name)
    assert not list(Path().rglob("*spool*")) and not list(Path().rglob(".partial*"))


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.XHDTYPE])
def test_a_huge_member_of_a_compressed_tar_is_refused_at_its_header(kind):
    header = tarfile.TarInfo("a.png")
    header.size, header.type = 4 << 30, kind
    with pytest.raises(DataError, match="over the limit"):
        members.tar_contents(io.BytesIO(gzip.compress(header.tobuf(tarfile.GNU_FORMAT))), "a.tgz", io.BytesIO())


def test_webdataset():
    for number in range(3):
        put_image(f"d/{number}.jpg", number)
        put(f"d/{number}.txt", f"caption {number}\n"), put(f"d/{number}.json", json.dumps({"at": {"x": number}}))
    assert [(one.label, one.features) for one in samples(pack("d", "a.tar"))][1] == (b"caption 1", {"at/x": 1})
    put("d/0.cls", "7"), put("d/1.cls", "9\n")
    first, second, third = samples(pack("d", "b.tar"))
    assert (first.label, second.label, second.features["txt"]) == (7, 9, "caption 1") and "no label" in third.problem


def test_a_tars_split_with_no_files_beside_its_images_hides_none_of_another_split():
    for number in range(4):
        put_image(f"d/test/{number}.png", number)
        put_image(f"d/train/{number}.png", number + 4), put(f"d/train/{number}.cls", str(number))
    found = samples(pack("d", "a.tar"))
    assert [(one.split, one.label, one.problem) for one in found] == [
        *[("test", None, None)] * 4,
        *(("train", number, None) for number in range(4)),
    ]


def test_an_archive_is_no_output(pets):
    with pytest.raises(UsageError, match="archive is only read"):
        build("d", pack("d", "a.zip") + "/out")


def test_a_folder_of_tars(pets):
    os.mkdir("inner"), pack("d/train/cat", "inner/cat.tar"), pack("d/train/dog", "inner/dog.tar")
    assert offered("inner") == [{"label_type": "folder"}, {"label_type": "none"}]
    assert [one.label for one in samples("inner", label_type="folder")] == ["cat", "cat", "dog"]


def test_a_glob_does_not_drop_the_folders_beside_its_archives(pets):
    pack("d/val", "d/more.zip"), os.remove("d/all.csv")
    with pytest.raises(UsageError, match=r"both the archive d/more\.zip and the folder d/train"):
        build("d/*")
    assert len(samples("d/*.zip")) == 1


def test_a_glob_of_archives_passes_over_empty_folders_and_its_own_output(pets):
    os.makedirs("zips/empty"), pack("d/train", "zips/a.zip")
    assert build("zips/*", "zips/out").written == 3
    assert not build("zips/*", "zips/out").changed


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    ("ending", "text"), [("json", '{"version": "5"}'), ("json", '{"label": "ox"}'), ("txt", "a caption")]
)
def test_a_list_and_files_beside_the_images_are_a_question(ending, text, is_packed):
    for number in range(3):
        put_image(f"d/{number}.png", number), put(f"d/{number}.{ending}", text)
    put("d/metadata.csv", "file_name,label\n0.png,cat\n1.png,dog\n2.png,cat\n")
    source = pack("d", "a.tar") if is_packed else "d"
    assert {"ignore": [f"*.{ending}"]} in offered(source)
    assert [one.label for one in samples(source, ignore=f"*.{ending}")] == ["cat", "dog", "cat"]


def test_yolo_files_beside_a_tars_images_are_no_captions():
    for number in range(3):
        put_image(f"d/{number}.png", number), put(f"d/{number}.txt", "0 0.5 0.5 0.2 0.2\n")
    assert "data.yaml" in str(question("d")) and "data.yaml" in str(question(pack("d", "a.tar")))
