"""A file with every pixel is accepted; one that lacks any is not."""

import re
import struct
import zlib

import pytest

from beam_pipeline import Spec
from beam_pipeline.errors import Rejected
from beam_pipeline.images import convert
from beam_pipeline.images.convert import convert_file
from beam_pipeline.steps.run import Run
from tests.helpers import build, encoded, pixels, put

RECIPE = Spec(size="native").recipe()
PNG = encoded(pixels(1))


def chunk(kind, body, crc=None):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", crc or zlib.crc32(kind + body))


@pytest.mark.parametrize("place", [33, len(PNG) - 12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize(
    "extra",
    [
        chunk(b"iCCP", b"screen\0\0" + zlib.compress(bytes(2 << 20))),
        chunk(b"zTXt", b"note\0\0" + zlib.compress(bytes(20 << 20))),
        chunk(b"tEXt", b"note\0text", crc=1),
        chunk(b"pHYs", b"\0"),
        chunk(b"iCCP", b"screen\0\x07junk"),
    ],
    ids=["large profile", "huge text", "bad checksum", "short", "unknown compression"],
)
def test_a_png_with_an_odd_ancillary_chunk(extra, place):
    assert convert_file(PNG[:place] + extra + PNG[place:], RECIPE).data == pixels(1).tobytes()


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 2}])
def test_a_jpeg_may_lack_its_end_marker_and_nothing_else(options):
    jpeg = encoded(pixels(1, 64, 48), "JPEG", **options)
    assert convert_file(jpeg[:-2], RECIPE).data == convert_file(jpeg, RECIPE).data
    assert convert_file(jpeg[:-2], Spec(encoding="original").recipe()).data == jpeg
    scans = [found.start() for found in re.finditer(rb"\xff\xda", jpeg)]
    for end in range(scans[0], len(jpeg) - 2):
        with pytest.raises(Rejected):
            convert_file(jpeg[:end], RECIPE)
    with pytest.raises(Rejected):
        convert_file(jpeg[:-20] + bytes(4000), RECIPE)


def test_what_the_first_release_rejected_is_tried_again(monkeypatch):
    put("a.png", PNG), put("b.jpg", encoded(pixels(2), "JPEG")[:-2]), put("list.txt", "a.png 0\nb.jpg 1\n")
    with monkeypatch.context() as patch:
        patch.setattr(convert, "repaired", lambda data, reason: None)
        patch.setattr(Run, "verdicts", "of another release")
        assert build("list.txt", max_rejects=1).rejected == 1
    assert build("list.txt").written == 2
