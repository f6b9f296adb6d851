"""Depth, bands and pages: what is stored of one file, and what stops a dataset."""

import functools
import io
import random
import shutil
from pathlib import Path

import numpy as np
import pyarrow
import pytest
import tifffile
from PIL import Image
from pyarrow import parquet

from beam_pipeline import DataError, Records, ShardwrightError, Spec, UsageError, load, prepare_image
from beam_pipeline.dataset.manifest import Shard
from beam_pipeline.dataset.names import STAMPS
from beam_pipeline.images import bands, convert
from beam_pipeline.images.convert import convert_file
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.recipe import Recipe
from beam_pipeline.steps.commit.pixel_checks import PixelTally, pixel_problem
from beam_pipeline.steps.write import shard
from tests.helpers import build, encoded, manifest, pixels, put, put_list, shard_hashes
from tests.images.test_convert import native, png

RANDOM = np.random.default_rng(0)
TWELVE = RANDOM.integers(0, 4096, (6, 8, 3), np.uint16)
FULL = TWELVE * 16
SIX = RANDOM.integers(0, 256, (6, 8, 6), np.uint8)
STACK = RANDOM.integers(0, 256, (5, 6, 8), np.uint8)


def tiff(values, photometric="rgb", **options):
    if options.get("planarconfig") == "separate":
        values = np.moveaxis(values, 2, 0)
    tifffile.imwrite(file := io.BytesIO(), values, photometric=photometric, **options)
    return file.getvalue()


def deep_png(values, **chunks):
    height, width, channels = values.shape
    rows = [row.astype(">u2").tobytes() for row in values]
    return png(width, height, 16, {2: 4, 3: 2, 4: 6}[channels], rows, **chunks)


def infrared(values=SIX[..., :4], **options):
    return tiff(values, extrasamples=["unspecified"], **options)


def put_files(*files):
    for number, data in enumerate(files):
        put(f"data/{number}.tif", data)
    put_list((f"{number}.tif", 0) for number in range(len(files)))


def problem(*files, **options):
    spec, tally = Spec(**options), PixelTally()
    for number, data in enumerate(files):
        part, stored = PixelTally(), convert_file(data, spec.recipe())
        part.add([Entry(f"{number}.tif", "", 0, 0, 0, "", 0, "", channels=stored.shape.channels, facts=stored.facts)])
        tally.merge(part)
    return pixel_problem(tally, spec, None)


DEEP_COLOUR = {
    "png": deep_png,
    "tiff": tiff,
    "lzw tiles": lambda values: tiff(values, compression="lzw", predictor=True, tile=(16, 16), byteorder=">"),
    "planes": lambda values: tiff(values, planarconfig="separate"),
    "three greys": lambda values: tiff(values, "minisblack", planarconfig="contig"),
    "ppm": lambda values: b"P6 8 6 65535\n" + values.astype(">u2").tobytes(),
    "plain ppm": lambda values: b"P3 8 6 65535\n# a remark\n" + " ".join(map(str, values.ravel())).encode(),
}


@pytest.mark.parametrize("write", DEEP_COLOUR.values(), ids=DEEP_COLOUR)
def test_deep_colour_keeps_its_depth_for_a_range_and_for_floats(write):
    assert np.array_equal(native(write(TWELVE), value_range="0,4095"), np.rint(TWELVE / 4095 * 255))
    assert np.array_equal(np.rint(native(write(TWELVE), encoding="float32") * 65535), TWELVE)
    assert np.abs(native(write(FULL)) - FULL / 257).max() <= 1
    assert "--value-range 0,4095," in problem(write(TWELVE)) and not problem(write(FULL))


@pytest.mark.parametrize("write", [deep_png, tiff])
def test_an_ordinary_deep_photo_is_still_its_top_eight_bits(write):
    assert np.array_equal(native(write(FULL)), FULL >> 8)


def test_a_range_spares_alpha():
    values = np.array([[[4095, 0, 0, 65535], [0, 4095, 0, 13107]]], np.uint16)
    weighed = np.array([[[4095, 0, 0, 65535], [0, 819, 0, 13107]]], np.uint16)
    for data in (deep_png(values), tiff(values), tiff(weighed, extrasamples=["assocalpha"])):
        assert native(data, value_range="0,4095", channels=4).tolist() == [[[255, 0, 0, 255], [0, 255, 0, 51]]]
        assert problem(data)
    grey = native(deep_png(values[..., [0, 3]]), value_range="0,4095", channels=4)
    assert grey.tolist() == [[[255, 255, 255, 255], [0, 0, 0, 51]]]
    keyed = deep_png(values[..., :3], tRNS=b"\x0f\xff\0\0\0\0")
    assert native(keyed, value_range="0,4095", background="blue").tolist() == [[[0, 0, 255], [0, 255, 0]]]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_bands_are_turned_as_pillow_turns_colours(orientation):
    tag = {"extratags": [(274, "H", 1, orientation)]}
    assert np.array_equal(native(infrared(**tag), bands="1,2,3"), native(tiff(SIX[..., :3], **tag)))
    assert np.array_equal(native(infrared(**tag), bands="1,2,3", exif=False), SIX[..., :3])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "i1"])
def test_floats_and_signed_numbers_of_any_band_count(dtype):
    values = np.array([[[-100, -60, 100]]], dtype)
    for data in (tiff(values), tiff(values[0], "minisblack")):
        assert np.unique(native(data, value_range="-100,100")).tolist() == [0, 51, 255]
        with pytest.raises(DataError, match="--value-range"):
            native(data)


@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_chosen_bands(planes):
    data = tiff(SIX, "minisblack", planarconfig=planes)
    assert np.array_equal(native(data, bands="4,3,2"), SIX[..., [3, 2, 1]])
    assert np.array_equal(native(data, bands=6), SIX[..., 5:])
    assert np.array_equal(native(data, bands=[6, 1, 2, 5], encoding="original"), SIX[..., [5, 0, 1, 4]])
    assert np.array_equal(native(infrared(planarconfig=planes), channels=4), SIX[..., :4])
    with pytest.raises(DataError, match="no band 7, only 6"):
        native(data, bands=7)
    for lossy in (data, infrared(planarconfig=planes)):
        with pytest.raises(DataError, match="--bands 1,2,3"):
            native(lossy)


def test_a_fourth_band_does_not_weigh_the_others_when_resized():
    values = pixels(0, channels=4)
    values[:, ::2, 3] = 0
    apart = [prepare_image(encoded(values[..., band]), size=7, channels=1) for band in range(4)]
    for data, options in ((infrared(values), {"channels": 4}), (encoded(values), {"bands": "1,2,3,4"})):
        assert np.array_equal(prepare_image(data, size=7, **options), np.concatenate(apart, axis=2))


def test_a_function_gets_the_chosen_bands_within_the_range():
    stored = native(tiff(TWELVE), bands="3,2,1", value_range="0,4095", preprocess=lambda image, _: image)
    assert np.array_equal(stored, np.rint(TWELVE[..., ::-1] / 4095 * 255))


@pytest.mark.parametrize(
    "options",
    [{"bands": "0,1,2"}, {"bands": "1,2"}, {"bands": "1,2,3,4", "channels": 3}, {"bands": "1,2,3,4", "schema": "tfds"}],
)
def test_bands_that_cannot_be_stored(options):
    with pytest.raises(UsageError, match=r"bands|four channels"):
        Spec(**options)


@pytest.mark.parametrize("options", [{}, {"volumetric": True, "tile": (16, 16)}])
def test_a_page_of_a_stack(options):
    data = tiff(STACK, "minisblack", **options)
    assert np.array_equal(native(data, page=4, channels=1)[..., 0], STACK[3])
    assert "0.tif has 5 pages" in problem(data) and not problem(data, page=1)
    for short, reason in ((data, "only 5"), (encoded(pixels(0), "JPEG"), "only 1")):
        with pytest.raises(DataError, match=f"no page 6, {reason}"):
            native(short, page=6)


def test_thumbnails_are_no_pages():
    first, second = (Image.fromarray(pixels(seed)) for seed in (0, 1))
    assert not problem(encoded(first, "TIFF", save_all=True, append_images=[first.resize((10, 8))]))
    data = encoded(first, "TIFF", save_all=True, append_images=[first.resize((10, 8)), second])
    assert np.array_equal(native(data, page=2), second)


@pytest.mark.filterwarnings("ignore")
def test_damaged_bands_give_an_image_or_a_reason():
    dice = random.Random(0)
    for original in (infrared(), infrared(compression="lzw", rowsperstrip=2)):
        with pytest.raises(DataError, match="truncated"):
            native(original[:-9], channels=4)
        for _ in range(150):
            data = bytearray(original)
            data[dice.randrange(len(data))] ^= 1 << dice.randrange(8)
            try:
                assert prepare_image(bytes(data), size=4, channels=4).shape == (4, 4, 4)
            except DataError as reason:
                assert str(reason)


def test_darkness_is_judged_by_most_of_the_deep_images():
    dark, bright, plain = encoded(TWELVE[..., 0]), encoded(FULL[..., 0]), encoded(pixels(0))
    assert not problem(dark, bright) and not problem(plain, encoded(TWELVE[..., 0] * 0))
    assert "(one of 2 such images) has 16 bits but uses only 12" in problem(dark, bright, dark, plain, plain)
    assert "0,16383," in problem(encoded(TWELVE[..., 0] * 4)) and "0,255," in problem(encoded(TWELVE[..., 0] >> 6))
    for options in ({"value_range": "0,65535"}, {"encoding": "float32"}, {"encoding": "original"}):
        assert not problem(dark, **options)
    assert problem(dark, plain, encoding="original") and problem(dark, schema="detection")
    assert not problem(b"P5 1 1 4095\n\x0f\xff")  # it says what white is


def test_transparent_originals_do_not_lose_their_alpha_among_opaque_ones():
    clear, plain = encoded(pixels(0, channels=4)), encoded(pixels(0))
    assert "0.tif is transparent" in problem(clear, plain, encoding="original")
    assert not problem(clear, clear, encoding="original") and not problem(clear, plain, encoding="original", channels=3)
    assert not problem(encoded(Image.fromarray(pixels(0)).convert("RGBA")), plain, encoding="original")


def test_the_stop_holds_for_reused_records_and_names_every_flag(cli):
    dark, bright = tiff(TWELVE), tiff(FULL)
    put_files(dark, bright)
    build()
    put_list([("0.tif", 0)])
    with pytest.raises(ShardwrightError, match=r"0\.tif has 16 bits") as caught:
        build(max_shrink="100%")
    assert caught.value.result.encoded == 0 and manifest()["version"] == 1
    put_files(dark, infrared(), tiff(STACK, "minisblack"))
    words = ["build", "data/list.txt", "-o", "out", "--size", "native", "--workers", 1]
    stopped = cli(*words)
    assert stopped.status == 1 and all(flag in stopped.err for flag in ("--page 1", "--bands 1,2,3", "0,4095"))
    put("flags.toml", "bands = [1]\npage = 1\n")
    assert cli(*words, "--config", "flags.toml", "--value-range", "-4095,4095").status == 0
    assert cli("rebuild", "out", "--json", "--workers", 1).json["changed"] is False
    stored = sorted(image.tolist() for image, _ in Records("out"))
    assert stored == sorted(prepare_image(f"data/{number}.tif", Spec.of("out")).tolist() for number in range(3))
    assert STACK[0, ..., None].tolist() in stored


def build_as_release_1_1(monkeypatch, *sources, **options):
    """It left every file to Pillow, and kept neither facts nor stamps."""
    with monkeypatch.context() as patch:
        patch.setattr(bands, "header_of", lambda *_: bands.Header())
        patch.setattr(convert, "PixelFacts", lambda *_, **__: None)
        patch.setattr(shard, "Shard", functools.partial(Shard, lacks_facts=True))
        build(*sources, **options)
    shutil.rmtree(Path("out", STAMPS))


@pytest.mark.parametrize("source", ["data/list.txt", "held.parquet"])
def test_an_upgrade_redoes_only_what_was_stored_in_part(monkeypatch, source):
    files = [deep_png(TWELVE), encoded(TWELVE[..., 0]), tiff(SIX[..., :3])]
    put_files(*files)
    parquet.write_table(pyarrow.table({"image": files, "label": [0, 1, 0]}), "held.parquet")
    build_as_release_1_1(monkeypatch, source, value_range="0,4095")
    assert [build(source, value_range="0,4095").encoded for _ in range(2)] == [1, 0]
    build(source, "fresh", value_range="0,4095")
    assert shard_hashes() == shard_hashes("fresh")


def test_an_upgrade_redoes_a_turned_deep_png_that_was_stored_in_8_bits(monkeypatch):
    upright = Image.Exif()
    upright[0x0112] = 6
    put_files(encoded(TWELVE[..., 0] * 16, exif=upright))
    with monkeypatch.context() as patch:
        patch.setattr(Recipe, "keeps_deep_grey", False)
        build_as_release_1_1(monkeypatch, size=None, encoding="original")
    assert build(size=None, encoding="original").encoded == 1
    assert Records("out")[0][0].max() == TWELVE[..., 0].max() * 16


def test_an_upgrade_stops_at_a_stack_every_time(monkeypatch):
    put_files(tiff(STACK, "minisblack"), tiff(SIX[..., :3]))
    build_as_release_1_1(monkeypatch)
    for _ in range(2):
        with pytest.raises(ShardwrightError, match="has 5 pages"):
            build()


def test_an_upgrade_judges_darkness_as_a_fresh_build_does(monkeypatch):
    bright, dark = encoded(TWELVE[..., 0] * 16), encoded(TWELVE[..., 0])
    put_files(bright, bright + b" ", dark)
    build_as_release_1_1(monkeypatch)
    assert [(result.encoded, result.changed) for result in (build(), build())] == [(0, True), (0, False)]
    shutil.rmtree("out"), put_files(dark), build_as_release_1_1(monkeypatch)
    with pytest.raises(ShardwrightError, match="nearly black"):
        build()


def test_a_hot_pixel_does_not_hide_darkness():
    values = TWELVE[..., 0].copy()
    values[0, 0] = 65535
    assert "0,4095" in problem(encoded(values))


def test_an_imagej_stack_with_one_page():
    data = tiff(STACK, "minisblack", imagej=True, truncate=True)
    assert "has 5 pages" in problem(data)
    assert np.array_equal(native(data, page=3, channels=1)[..., 0], STACK[2])


def test_arrays_of_twelve_bits_stop_too():
    with pytest.raises(ShardwrightError, match="--value-range 0,4095"):
        build(TWELVE[None], size=None)
    build(TWELVE[None], size=None, value_range=(0, 4095), bands=2)
    assert np.array_equal(Records("out")[0], np.rint(TWELVE[..., 1:2] / 4095 * 255))


def test_deep_grey_originals_are_read_as_uint16(cli):
    import tensorflow_datasets as tfds

    grey = TWELVE[..., :1]
    files = [encoded(grey), tiff(grey[..., 0], "minisblack")]
    put_files(*files)
    build(size=None, encoding="original")
    from_tfds = tfds.builder_from_directory("out/latest").as_dataset(split="train", as_supervised=True)
    images = [image for reader in (Records("out"), load("out"), from_tfds) for image, _ in reader]
    for image in map(np.asarray, [*images, prepare_image(files[1], Spec.of("out"))]):
        assert image.dtype == np.uint16 and np.array_equal(image, grey)
    for reader in (Records, load):
        np.testing.assert_allclose(next(iter(reader("out", scale="unit")))[0], grey / 65535, atol=1e-7)
    assert cli("verify", "out").status == cli("report", "out", "-o", "report.html").status == 0
    put_files(encoded(FULL[..., 0]), encoded(pixels(0)))
    with pytest.raises(ShardwrightError, match="is read as uint16, but 1 of"):
        build(size=None, encoding="original")
