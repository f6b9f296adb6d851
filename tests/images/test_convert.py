import io
import random
import struct
import zlib

import numpy as np
import pytest
from cykooz_resizer import CpuExtensions, Resizer
from PIL import Image, ImageCms, ImageFile, ImageOps, TiffImagePlugin

from beam_pipeline import DataError, Spec, prepare_image
from beam_pipeline.images import simd
from beam_pipeline.images.convert import convert_file, convert_pixels
from beam_pipeline.images.decode import plain_jpeg
from beam_pipeline.images.small_png import plain_png
from beam_pipeline.model.geometry import Shape
from beam_pipeline.model.refs import ArraySpec
from tests.helpers import encoded, pixels, psnr

PICTURE = pixels(1, 96, 64)
FORMATS = ["JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "PPM"]


def native(data, **options):
    return prepare_image(data, size="native", **options)


def oriented(array, orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(array, kind, exif=exif, **({} if kind == "TIFF" else {"quality": 100}))


def png(width, height, depth, colour_type, rows, **chunks):
    chunks = {"IHDR": struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0), **chunks}
    chunks |= {"IDAT": zlib.compress(b"".join(b"\0" + row for row in rows)), "IEND": b""}
    parts = ((kind.encode() + body, len(body)) for kind, body in chunks.items())
    return b"\x89PNG\r\n\x1a\n" + b"".join(n.to_bytes(4) + part + zlib.crc32(part).to_bytes(4) for part, n in parts)


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_decodes_as_pillow_does(kind):
    data = encoded(PICTURE, kind)
    assert np.array_equal(native(data), Image.open(io.BytesIO(data)).convert("RGB"))
    assert np.array_equal(native(data, channels=1)[..., 0], Image.open(io.BytesIO(data)).convert("RGB").convert("L"))


@pytest.mark.parametrize("mode", ["L", "CMYK", "RGB"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_kinds_with_trailing_bytes(mode, progressive):
    image = Image.fromarray(PICTURE).convert(mode)
    data = encoded(image, "JPEG", progressive=progressive, quality=98, subsampling=0) + b"trailing"
    assert psnr(native(data), image.convert("RGB")) > 40
    assert psnr(prepare_image(data, size=8), image.convert("RGB").resize((8, 8))) > 38


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_orientation(kind, orientation):
    data = oriented(PICTURE, orientation, kind)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(oriented(PICTURE, orientation, "PNG"))))
    assert psnr(native(data), upright) > 33
    assert psnr(native(data, exif=False), PICTURE) > 33


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_reduced_jpeg_stays_aligned_whichever_way_it_turns(orientation):
    detailed = np.asarray(
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 24, 3), np.uint8)).resize((601, 441))
    )
    data = oriented(detailed, orientation, "JPEG")
    reference = ImageOps.fit(ImageOps.exif_transpose(Image.open(io.BytesIO(data))), (24, 20))
    assert psnr(prepare_image(data, size="24x20", fit="crop"), reference) > 44


@pytest.mark.parametrize("name", ["bicubic", "bilinear", "lanczos", "box", "nearest"])
@pytest.mark.parametrize("size", [(32, 16), (192, 128)])
def test_filters_match_pillow(name, size):
    noise = np.random.default_rng(0).integers(60, 200, (48, 96, 3), np.uint8)
    results = {
        f.name: psnr(prepare_image(encoded(noise), size=size, filter=name), Image.fromarray(noise).resize(size, f))
        for f in Image.Resampling
    }
    assert results[name.upper()] == max(results.values()) > 45


def test_fits():
    data, image = encoded(PICTURE), Image.fromarray(PICTURE)
    assert psnr(prepare_image(data, size=30, fit="crop"), ImageOps.fit(image, (30, 30))) > 50
    assert psnr(prepare_image(data, size=30, fit="pad"), ImageOps.pad(image, (30, 30))) > 50
    assert psnr(prepare_image(data, size=30, fit="inside"), ImageOps.contain(image, (30, 30))) > 50
    assert prepare_image(data, size=30, fit="pad", pad_color="#102030")[0, 0].tolist() == [16, 32, 48]
    assert prepare_image(data, size=30, fit="pad", channels=4)[[0, 15], 0, 3].tolist() == [0, 255]
    for name in ("stretch", "crop", "pad"):
        assert prepare_image(encoded(pixels(0, 3000, 1), "JPEG"), size="7x5", fit=name).shape == (5, 7, 3)


def test_resizing_gives_the_same_bytes_without_simd(monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (61, 83, 4), np.uint8)
    cases = [(encoded(noise), {"channels": count}) for count in (1, 3, 4)]
    cases += [(encoded(noise[..., 0]), {}), (encoded(noise[..., 0].astype(np.uint16) * 251), {"encoding": "float32"})]
    fast = [prepare_image(data, size=29, **options) for data, options in cases]
    plain = Resizer()
    plain.cpu_extensions = CpuExtensions.none
    monkeypatch.setattr(simd._per_thread, "resizer", plain)
    assert all(np.array_equal(a, prepare_image(data, size=29, **o)) for a, (data, o) in zip(fast, cases, strict=True))


def test_transparency():
    data = encoded(np.array([[[255, 0, 0, 0], [0, 0, 255, 255]]], np.uint8))
    assert native(data).tolist() == [[[255, 255, 255], [0, 0, 255]]]
    assert native(data, background="0,128,0")[0, 0].tolist() == [0, 128, 0]
    assert native(data, channels=4).tolist() == [[[255, 0, 0, 0], [0, 0, 255, 255]]]
    assert prepare_image(data, size=1, channels=4).tolist() == [[[0, 0, 255, 128]]]  # no red bleeds in


@pytest.mark.parametrize(
    ("data", "opaque"),
    [
        (png(2, 1, 4, 0, [b"\x5a"], tRNS=b"\0\x05"), [170] * 3),
        (png(2, 1, 1, 0, [b"\x80"], tRNS=b"\0\x01"), [0] * 3),
        (png(2, 1, 8, 0, [b"\x05\x09"], tRNS=b"\0\x05"), [9] * 3),
        (png(2, 1, 16, 0, [b"\x12\x34\x80\x80"], tRNS=b"\x12\x34"), [128] * 3),
        (png(2, 1, 16, 2, [b"\x12\x34" * 3 + b"\x80\x80" * 3], tRNS=b"\x12\x34" * 3), [128] * 3),
        (png(2, 1, 8, 3, [b"\0\1"], PLTE=b"\1\2\3\4\5\6", tRNS=b"\0"), [4, 5, 6]),
    ],
)
def test_a_transparent_colour_at_every_depth(data, opaque):
    assert native(data, background="red").tolist() == [[[255, 0, 0], opaque]]


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_and_float32_keeps_them(kind):
    values = np.array([[0, 1, 257, 32896, 65535]], np.uint16)
    data = encoded(values, kind)
    assert native(data, channels=1).ravel().tolist() == [0, 0, 1, 128, 255]
    assert np.array_equal(np.rint(native(data, channels=1, encoding="float32") * 65535).ravel(), values[0])
    assert native(data, channels=1, value_range="0,257").ravel().tolist() == [0, 1, 255, 255, 255]


def test_floats_must_lie_in_a_stated_range():
    assert native(encoded(np.array([[0, 0.2, 1]], np.float32), "TIFF"), channels=1).ravel().tolist() == [0, 51, 255]
    wide = encoded(np.array([[-2, 2]], np.float32), "TIFF")
    with pytest.raises(DataError, match=r"from -2 to 2.*--value-range"):
        native(wide)
    assert native(wide, channels=1, value_range=(-2, 2)).ravel().tolist() == [0, 255]
    with pytest.raises(DataError, match="NaN"):
        native(encoded(np.array([[np.nan]], np.float32), "TIFF"))


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG", "MPO"])
def test_the_first_frame_is_taken(kind):
    red, blue = (Image.new("RGB", (16, 16), colour) for colour in ("red", "blue"))
    assert psnr(native(encoded(red, kind, save_all=True, append_images=[blue])), red) > 35


def test_rgb_profiles_are_ignored_unless_asked_for():
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, green = profile.index(b"rXYZ"), profile.index(b"gXYZ")
    profile[red : red + 1], profile[green : green + 1] = b"g", b"r"
    for kind in ("PNG", "JPEG"):
        data = encoded(Image.new("RGB", (16, 16), "red"), kind, icc_profile=bytes(profile))
        assert native(data)[0, 0].argmax() == 0
        assert native(data, icc="srgb")[0, 0].argmax() == 1


@pytest.mark.parametrize("kind", FORMATS)
def test_a_truncated_file_is_refused_even_if_the_host_allows_them(kind, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    data = encoded(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8), kind)
    with pytest.raises(DataError, match=r"truncated|damaged"):
        native(data[: len(data) * 2 // 3])
    assert ImageFile.LOAD_TRUNCATED_IMAGES


def test_a_jpeg_is_never_stored_half_grey():
    data = encoded(PICTURE, "JPEG", quality=95)
    padded = data[:20] + b"\1\2\3" + data[20:]  # harmless, but the strict decoder stops there
    assert np.array_equal(native(padded), native(data))
    for whole in (data, padded):
        with pytest.raises(DataError, match="truncated"):
            native(whole[: len(whole) * 2 // 3] + b"\xff\xd9")


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html>", "web page"),
        (b"version https://git-lfs", "git lfs pull"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "PostScript"),
        (b"BMW parts list, 2024 edition", "not an image"),
        (png(20000, 20000, 8, 0, []), "300 megapixels"),
        (png(90000, 90000, 8, 0, []), "300 megapixels"),
    ],
)
def test_reasons(data, reason):
    with pytest.raises(DataError, match=reason):
        native(data)


def test_a_200_megapixel_photo_passes():
    data = encoded(Image.new("L", (16320, 12240), 90), "JPEG")
    assert prepare_image(data, size=32).tolist() == np.full((32, 32, 3), 90).tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", FORMATS)
def test_mutated_files_give_an_image_or_a_reason(kind):
    dice, original, refused = random.Random(0), encoded(pixels(0), kind), 0
    for _ in range(80):
        data = bytearray(original)
        data[dice.randrange(len(data))] ^= dice.choice([0, 1, 2, 4, 8])
        try:
            assert prepare_image(bytes(data[: dice.choice([None, len(data) // 2])]), size=8).shape == (8, 8, 3)
        except DataError:
            refused += 1
    assert 0 < refused < 80


def test_original_keeps_only_files_that_tensorflow_would_decode_right():
    def stored(data, **options):
        result = convert_file(data, Spec(encoding="original", **options).recipe())
        return result.data == data, result.format, result.shape

    grey = encoded(PICTURE[..., 0], "JPEG")
    assert stored(encoded(PICTURE, "JPEG")) == (True, "JPEG", (64, 96, 3))
    assert stored(grey) == (True, "JPEG", (64, 96, 1))
    assert stored(grey, channels=3) == (False, "PNG", (64, 96, 3))
    assert stored(oriented(PICTURE, 6, "JPEG")) == (False, "PNG", (96, 64, 3))
    assert stored(encoded(PICTURE, "TIFF")) == (False, "PNG", (64, 96, 3))
    assert stored(encoded(Image.fromarray(PICTURE).convert("CMYK"), "JPEG")) == (False, "PNG", (64, 96, 3))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("options", [{"size": 48, "fit": "crop"}, {"size": "native"}], ids=str)
def test_a_jpeg_gives_the_same_pixels_with_metadata_as_by_the_short_way_without(channels, options):
    exif = Image.Exif()
    exif[0x0112] = 1
    bare, tagged = (encoded(pixels(0, 803, 601, channels), "JPEG", **more) for more in ({}, {"exif": exif}))
    recipe = Spec(**options).recipe()
    assert plain_jpeg(bare, recipe) and not plain_jpeg(tagged, recipe)
    assert np.array_equal(prepare_image(bare, **options), prepare_image(tagged, **options))


def grey_tiff(row, photometric=1):
    """Pillow writes neither unsigned 32 bits nor deep WhiteIsZero."""
    tags = {256: row.size, 257: 1, 258: row.itemsize * 8, 259: 1, 262: photometric, 273: 8, 279: row.nbytes}
    tags[339] = 3 if row.dtype.kind == "f" else 1
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + row.nbytes) + row.tobytes() + struct.pack("<H", 8) + entries + bytes(4)


@pytest.mark.parametrize(
    ("data", "value_range"),
    [
        (grey_tiff(np.array([255, 204, 0], "u1"), photometric=0), None),
        (grey_tiff(np.array([65535, 52428, 0], "<u2"), photometric=0), None),
        (grey_tiff(np.array([1, 0.8, 0], "<f4"), photometric=0), None),
        (grey_tiff(np.array([0, 2**32 // 5, 2**32 - 1], "<u4")), (0, 2**32 - 1)),
        (b"P5 3 1 # 12 bits\n4095\n" + np.array([0, 819, 4095], ">u2").tobytes(), (0, 4095)),
    ],
    ids=["8 inverted", "16 inverted", "float inverted", "uint32", "pgm"],
)
def test_deep_grey_runs_from_black_to_white(data, value_range):
    assert native(data, channels=1, value_range=value_range).ravel().tolist() == [0, 51, 255]


def test_a_profile_that_is_no_profile_is_passed_over():
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags[34675], tags.tagtype[34675] = 1.5, 11  # the profile's tag, as a float
    inks = Image.fromarray(PICTURE).convert("CMYK")
    assert np.array_equal(prepare_image(encoded(inks, "TIFF", tiffinfo=tags)), prepare_image(encoded(inks, "TIFF")))


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_the_short_way_for_plain_pngs_agrees_with_pillow_and_leaves_the_rest_to_it(channels):
    original = pixels(3, channels=channels)
    data = encoded(original)
    assert np.array_equal(plain_png(data).pixels, original)
    for place in range(8, len(data)):
        assert plain_png(data[:place]) is None
        assert plain_png(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]) is None
    turned = Image.Exif()
    turned[0x0112] = 6
    assert plain_png(encoded(original, exif=turned)) is None


@pytest.mark.parametrize(
    "change", [{}, {"size": 5}, {"channels": 3}, {"value_range": (0, 99)}, {"encoding": "png"}, {"bands": "3,2,1"}]
)
def test_an_array_row_is_stored_as_it_is_only_if_no_setting_changes_it(change):
    channels = 3 if "bands" in change else 1
    row, recipe = pixels(1, 8, 8, channels), Spec(**{"size": 8, "channels": channels, **change}).recipe()
    layout = ArraySpec("|u1", Shape(8, 8, channels), "", row.size)
    assert (convert_pixels(row.tobytes(), layout, recipe).data == row.tobytes()) == (not change)


def test_a_crop_that_starts_on_a_pixels_centre_can_be_enlarged():
    image = pixels(2, 74, 41)
    stored = prepare_image(encoded(image), size="91x90", fit="crop")
    assert psnr(stored, np.asarray(ImageOps.fit(Image.fromarray(image), (91, 90), Image.Resampling.BICUBIC))) > 40
