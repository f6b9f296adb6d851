"""The settings that decide an image's stored bytes, and what comes of them."""

import dataclasses
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from beam_pipeline.errors import UsageError
from beam_pipeline.model.entry import PixelFacts
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.geometry import Geometry, Shape, Size
from beam_pipeline.model.objects import StoredAnnotations
from beam_pipeline.model.preprocess import Preprocess
from beam_pipeline.model.settings import Rule, setting

CHANNELS = (3, 1, 4)
FITS = ("stretch", "crop", "pad", "inside", "cover")
FILTERS = ("bicubic", "bilinear", "lanczos", "box", "nearest")
ENCODINGS = ("raw", "float32", "float-list", "jpeg", "png", "original")
FLOAT_ENCODINGS = ("float32", "float-list")
FILE_ENCODINGS = ("jpeg", "png", "original")
NATIVE = "native"

MAX_PIXELS = 300_000_000
MAX_SIDE = 1_000_000  # the resizer's tables take about 250 bytes for each pixel of a side
SMALL_IMAGE = 16_000_000  # pixels that a decoder may hold without asking
MAX_FILE_BYTES = 1 << 30

# Format 1's pixel settings, in the order of its fingerprints. Never add to this.
FORMAT_1_PIXEL_SETTINGS = (
    *("size", "fit", "filter", "channels", "encoding", "quality"),
    *("background", "pad_color", "exif", "icc", "value_range"),
)

Colour = tuple[int, int, int]


def _parse_size(flag: str, given: int | str | Sequence[int]) -> Size | str:
    if given == NATIVE:
        return NATIVE
    text = "x".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
    found = re.fullmatch(r"(?P<width>[1-9][0-9]*)(?:[xX](?P<height>[1-9][0-9]*))?", text)
    if not found:
        raise UsageError(f"{flag} {text} must be N, WIDTHxHEIGHT or native, such as 224 or 320x240")
    size = Size(int(found["width"]), int(found["height"] or found["width"]))
    if size.area > MAX_PIXELS or max(size) > MAX_SIDE:
        raise UsageError(
            f"{flag} {text} is over the limit of {MAX_PIXELS // 10**6} megapixels or {MAX_SIDE:,} pixels a side"
        )
    return size


def _parse_colour(flag: str, given: str | Colour) -> Colour:
    from PIL import ImageColor

    if not isinstance(given, str | tuple | list):
        raise UsageError(f"{flag} must be a colour, such as white or (128, 128, 128), not {given!r}")
    text = given if isinstance(given, str) else ",".join(map(str, given))
    try:
        red, green, blue = ImageColor.getrgb(f"rgb({text})" if text[:1].isdigit() else text)[:3]
        bytes((red, green, blue))  # refuses values over 255
    except (ValueError, TypeError):
        raise UsageError(f"{flag} {text} must be a colour, such as white, '#808080' or 128,128,128") from None
    return red, green, blue


def _parse_mask_values(flag: str, given: str | Mapping[int | str, int]) -> str:
    text = given if isinstance(given, str) else ",".join(f"{old}={new}" for old, new in given.items())
    pairs = [
        re.fullmatch(r"\s*([0-9]{1,5}|#[0-9a-f]{6})\s*=\s*([0-9]{1,3})\s*", part) for part in text.lower().split(",")
    ]
    ids = {pair[1]: int(pair[2]) for pair in pairs if pair}
    if len(ids) < len(pairs) or max(ids.values()) > 255:
        raise UsageError(f"{flag} {text} must map each value once to an id up to 255, as in 0=0,255=1 or '#ff0000=1'")
    return ",".join(f"{old}={new}" for old, new in sorted(ids.items()))


def mask_ids(mask_values: str | None) -> dict[str, int]:
    """The id of each value or colour, from the parsed setting."""
    pairs = (pair.split("=") for pair in mask_values.split(",")) if mask_values else ()
    return {old: int(new) for old, new in pairs}


def parse_range(flag: str, given: str | Sequence[float]) -> tuple[float, float]:
    try:
        low, high = map(float, given.split(",") if isinstance(given, str) else given)
        if low < high and math.isfinite(high - low):
            return low, high
    except (ValueError, TypeError):
        pass
    raise UsageError(f"{flag} {given} must be LOW,HIGH, such as 0,4095 or -1,1")


def _parse_bands(flag: str, given: int | str | Sequence[int]) -> tuple[int, ...]:
    text = ",".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
    numbers = text.replace(" ", "").split(",")
    if len(numbers) not in CHANNELS or not all(re.fullmatch(r"[1-9][0-9]{0,4}", number) for number in numbers):
        raise UsageError(f"{flag} {text} must name one, three or four bands, counted from 1, such as 4,3,2")
    return tuple(map(int, numbers))


@dataclass(frozen=True, kw_only=True, eq=False)
class PixelSettings:
    """As the user gives them. A new one is a line here; if it is parsed, `Recipe` gives its parsed type."""

    size: int | str | tuple[int, int] | None = setting(
        None,
        Rule(
            help="N, WIDTHxHEIGHT or native (default 224; native for arrays, annotations and originals)",
            parse=_parse_size,
        ),
    )
    fit: str = setting(
        "stretch",
        Rule(
            help="for images of another shape: stretch (default), crop to the centre, pad with a border, or keep the "
            "shape and fit the long side (inside) or the short side (cover)",
            choices=FITS,
        ),
    )
    filter: str = setting(
        "bicubic", Rule(help="the resizing filter (default bicubic); all but nearest antialias", choices=FILTERS)
    )
    channels: int | None = setting(
        None,
        Rule(
            help="3 for colour (default), 1 for grey, 4 with transparency; arrays and originals keep their own",
            kind=int,
            choices=CHANNELS,
        ),
    )
    encoding: str | None = setting(
        None,
        Rule(
            help="store each image as uint8 pixels (raw, the default), as floats from 0 to 1 in bytes or a list, "
            "as a JPEG (the default for the imagenet and tfds schemas), as a PNG, or as its original file (the "
            "default for annotated images, unless they are resized)",
            group="records",
            choices=ENCODINGS,
        ),
    )
    quality: int = setting(
        95,
        Rule(
            help="the quality of --encoding jpeg, up to 100 (default 95)",
            group="records",
            metavar="N",
            kind=int,
            limits=(1, 100),
        ),
    )
    background: str | Colour = setting(
        "white",
        Rule(help="what shows through transparency (default white)", metavar="COLOUR", parse=_parse_colour),
    )
    pad_color: str | Colour = setting(
        "black", Rule(help="the border of --fit pad (default black)", metavar="COLOUR", parse=_parse_colour)
    )
    exif: bool = setting(True, Rule(help="turn images upright by their EXIF orientation (default on)", kind=bool))
    icc: str = setting(
        "ignore", Rule(help="ignore RGB colour profiles (default), or convert to sRGB", choices=("ignore", "srgb"))
    )
    value_range: str | tuple[float, float] | None = setting(
        None,
        Rule(
            help="the values that are black and white in 16-bit images, float images and arrays",
            metavar="LOW,HIGH",
            parse=parse_range,
        ),
    )
    bands: int | str | Sequence[int] | None = setting(
        None,
        Rule(help="which one, three or four bands are stored, counted from 1", metavar="4,3,2", parse=_parse_bands),
    )
    page: int | None = setting(
        None,
        Rule(help="which page of each TIFF is stored, counted from 1", metavar="N", kind=int, limits=(1, 1_000_000)),
    )
    mask_values: str | Mapping[int | str, int] | None = setting(
        None,
        Rule(
            help="map a mask's values, or its #rrggbb colours, to class ids",
            metavar="0=0,255=1",
            parse=_parse_mask_values,
        ),
    )
    preprocess: str | Callable[..., Any] | Preprocess | None = setting(
        None,
        Rule(
            help="your function f(image, sample), applied before resizing",
            metavar="FILE.py:NAME",
            parse=lambda _, given: Preprocess.of(given),
        ),
    )


@dataclass(frozen=True, kw_only=True)
class Recipe(PixelSettings):
    """The pixel settings, parsed. Where `size` or `channels` is None, each image keeps its own."""

    size: Size | None
    encoding: str
    background: Colour
    pad_color: Colour
    value_range: tuple[float, float] | None
    bands: tuple[int, ...] | None = None
    mask_values: str | None = None
    preprocess: Preprocess | None = None

    @property
    def only_copies(self) -> bool:
        """Whether uint8 pixels are stored just as they come."""
        changes = self.size or self.channels or self.value_range or self.bands or self.preprocess
        return self.encoding == "raw" and not changes

    @property
    def wants_depth(self) -> bool:
        """Whether more than a colour's top 8 bits can show in what is stored."""
        return bool(self.value_range) or self.encoding in FLOAT_ENCODINGS

    @property
    def keeps_deep_grey(self) -> bool:
        """Whether a file of 16-bit grey is stored as a PNG of 16 bits."""
        return self.encoding == "original" and self.channels in (None, 1) and not (self.value_range or self.preprocess)

    def geometry(self, upright: Size) -> Geometry:
        return Geometry.of(upright, self.size, self.fit)

    def recorded(self) -> dict[str, object]:
        """Format 1's settings, and later ones that are not at their default. So a new setting redoes nothing."""
        values = {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)
            if field.name in FORMAT_1_PIXEL_SETTINGS or getattr(self, field.name) != field.default
        }
        if self.preprocess:
            values["preprocess"] = self.preprocess.recorded()
        return values

    def fingerprint(self, codecs: Mapping[str, str]) -> str:
        values = self.recorded() | {"size": self.size and tuple(self.size)}
        original = tuple(values.pop(name) for name in FORMAT_1_PIXEL_SETTINGS)
        image_codecs = sorted((name, version) for name, version in codecs.items() if name != "deflate")
        return fingerprint(original, image_codecs, *sorted(values.items()))


class Encoded(Struct, frozen=True, gc=False):
    """A stored image, and what it was made from."""

    data: bytes | memoryview
    shape: Shape
    format: str  # of `data`: RAW, FLOAT32, JPEG or PNG
    content: str  # identifies the source's bytes
    source_format: str
    source_size: Size  # upright
    facts: PixelFacts | None = None
    annotations: StoredAnnotations | None = None
    payload: bytes = b""  # of the old record that it was copied from, if any
    framed: bytes | memoryview = b""  # the whole of that record
