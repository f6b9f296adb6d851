"""libspng decodes small PNGs, and must give the pixels and the verdicts that Pillow gives."""

import random
import struct
import zlib
from collections import Counter

import pytest

from beam_pipeline import Spec
from beam_pipeline.errors import Rejected
from beam_pipeline.images import convert
from beam_pipeline.images.small_png import plain_png

RECIPES = [Spec(size=size, channels=channels).recipe() for size in ("native", 9) for channels in (1, 3, 4)]
EXTRAS = [
    (b"gAMA", struct.pack(">I", 20000)),
    (b"sRGB", b"\0"),
    (b"pHYs", bytes(9)),
    (b"bKGD", bytes(2)),
    (b"tRNS", bytes(2)),
    (b"tRNS", bytes(6)),
    (b"tEXt", b"note\0text"),
]


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def perhaps_damaged(data, dice):
    if dice.random() < 0.75:
        return data
    place = dice.choice([dice.randrange(len(data)), max(0, len(data) - dice.randint(1, 20))])
    flipped = data[:place] + bytes([data[place] ^ 1 << dice.randrange(8)]) + data[place + 1 :]
    return dice.choice([flipped, flipped, data[:place], data + dice.randbytes(dice.randint(1, 40))])


def random_png(dice):
    """Damage may come before the compression, before the checksums, or after both."""
    width, height = dice.randint(1, 20), dice.randint(1, 20)
    kind, channels = dice.choice([(0, 1), (2, 3), (6, 4)])
    values = dice.choice([range(256), (0, 0, 0, 255)])
    rows = b"".join(bytes([dice.randrange(5), *dice.choices(values, k=width * channels)]) for _ in range(height))
    packed = perhaps_damaged(zlib.compress(perhaps_damaged(rows, dice), dice.choice([0, 1, 9])), dice)
    cut = dice.choice([0, 0, dice.randint(0, len(packed)), max(0, len(packed) - dice.randint(1, 6))])
    chunks = [chunk(b"IDAT", part) for part in ([packed[:cut], packed[cut:]] if cut else [packed])]
    if dice.random() < 0.3:
        chunks.insert(dice.choice([0, 0, 1]), chunk(*dice.choice(EXTRAS)))
    header = chunk(b"IHDR", struct.pack(">IIBB3x", width, height, 8, kind))
    return perhaps_damaged(b"".join([b"\x89PNG\r\n\x1a\n", header, *chunks, chunk(b"IEND", b"")]), dice)


def outcome(data, recipe):
    try:
        return convert.convert_file(data, recipe)
    except Rejected as reason:
        return str(reason)


def test_sound_and_damaged_files_fare_as_with_pillow(monkeypatch):
    dice = random.Random(0)
    cases = [(random_png(dice), dice.choice(RECIPES)) for _ in range(3000)]
    ours = [outcome(*case) for case in cases]
    monkeypatch.setattr(convert, "plain_png", lambda data: None)
    ways = Counter()
    for (data, recipe), our in zip(cases, ours, strict=True):
        assert our == outcome(data, recipe), data
        ways["rejected" if isinstance(our, str) else "libspng" if plain_png(data) else "Pillow"] += 1
    assert len(ways) == 3 and min(ways.values()) > 200


@pytest.mark.parametrize("trailer", [b"", bytes(4)], ids=["missing", "wrong"])
def test_a_stream_that_is_damaged_only_after_its_last_pixel_is_left_to_pillow(trailer):
    packed = zlib.compress(bytes(20 * 21))
    start = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBB3x", 20, 20, 8, 0)) + chunk(b"IDAT", packed[:-4])
    assert plain_png(start + chunk(b"IDAT", packed[-4:]) + chunk(b"IEND", b""))
    assert not plain_png(start + chunk(b"IDAT", trailer) + chunk(b"IEND", b""))


@pytest.mark.parametrize("side", [20, 700])
@pytest.mark.parametrize(("depth", "kind", "bits"), [(8, 2, 24), (1, 0, 1), (16, 0, 16)])
def test_a_png_whose_rows_end_early_is_rejected_and_one_that_ends_in_black_is_not(side, depth, kind, bits):
    row = 1 + (side * bits + 7) // 8
    rows = (b"\0" + b"\xff" * (row - 1)) * 10 + bytes(row * (side - 10))

    def png(rows):
        header = chunk(b"IHDR", struct.pack(">IIBB3x", side, side, depth, kind))
        return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")

    assert convert.convert_file(png(rows), RECIPES[0]).shape == (side, side, 1)
    with pytest.raises(Rejected, match="truncated"):
        convert.convert_file(png(rows[:-row]), RECIPES[0])


@pytest.mark.parametrize(("width", "height"), [(1, 1), (3, 9), (13, 5), (17, 17)])
def test_an_interlaced_png_needs_the_rows_of_all_seven_passes(width, height):
    passes = ["16462646", "77777777", "56565656", "77777777", "36463646", "77777777", "56565656", "77777777"]
    lines = Counter((passes[y % 8][x % 8], y) for y in range(height) for x in range(width))
    rows = [b"\0" + b"\xff" * lines[line] for line in sorted(lines)]
    start = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBB2xB", width, height, 8, 0, 1))
    whole, cut = (
        start + chunk(b"IDAT", zlib.compress(b"".join(some))) + chunk(b"IEND", b"") for some in (rows, rows[:-1])
    )
    assert set(convert.convert_file(whole, RECIPES[0]).data) == {255}
    with pytest.raises(Rejected, match="truncated"):
        convert.convert_file(cut, RECIPES[0])
