"""Where an image's pixels go: it is turned upright, then cropped, scaled and padded."""

from typing import NamedTuple


class Size(NamedTuple):
    width: int
    height: int

    @property
    def area(self) -> int:
        return self.width * self.height


class Shape(NamedTuple):
    """In the order of NumPy's axes."""

    height: int
    width: int
    channels: int


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


class Orientation(NamedTuple):
    """What makes an image upright, in the order in which it is done."""

    swaps_axes: bool = False
    mirrors: bool = False  # left to right
    flips: bool = False  # top to bottom

    def upright_size(self, stored: Size) -> Size:
        if self.swaps_axes:
            return Size(stored.height, stored.width)
        return stored

    def undone(self) -> "Orientation":
        if self.swaps_axes:
            return self._replace(mirrors=self.flips, flips=self.mirrors)
        return self


UPRIGHT = Orientation()
EXIF_ORIENTATIONS = {
    2: Orientation(mirrors=True),
    3: Orientation(mirrors=True, flips=True),
    4: Orientation(flips=True),
    5: Orientation(swaps_axes=True),
    6: Orientation(swaps_axes=True, mirrors=True),
    7: Orientation(swaps_axes=True, mirrors=True, flips=True),
    8: Orientation(swaps_axes=True, flips=True),
}


class Geometry(NamedTuple):
    """From the upright image to the stored one. Whatever is drawn on the first follows the same way."""

    upright: Size
    crop: Box  # the part of the upright image that is kept
    scaled: Size  # what that part is resized to
    stored: Size  # the canvas that it is centred on

    @classmethod
    def of(cls, upright: Size, target: Size | None, fit: str) -> "Geometry":
        whole = Box(0, 0, upright.width, upright.height)
        if target is None:
            return cls(upright, whole, upright, upright)
        if fit == "stretch":
            return cls(upright, whole, target, target)
        if fit == "crop":
            return cls(upright, _central_part(upright, target), target, target)
        scaled = _with_same_aspect(upright, target, fills=fit == "cover")
        if fit == "pad":
            return cls(upright, whole, scaled, target)
        return cls(upright, whole, scaled, scaled)

    @property
    def resizes(self) -> bool:
        return not self.upright == self.scaled == (self.crop.width, self.crop.height)

    @property
    def crops(self) -> bool:
        return self.upright != (self.crop.width, self.crop.height)

    def on_stored(self, x: float, y: float) -> tuple[float, float]:
        """Where a point of the crop lies, from 0 to 1 of the stored image."""
        across = self.left_margin + (x - self.crop.left) * self.scaled.width / self.crop.width
        down = self.top_margin + (y - self.crop.top) * self.scaled.height / self.crop.height
        return min(1, across / self.stored.width), min(1, down / self.stored.height)

    @property
    def shrinkage(self) -> float:
        """How many upright pixels go to one stored pixel, along the side that shrinks less."""
        return min(self.crop.width / self.scaled.width, self.crop.height / self.scaled.height)

    @property
    def left_margin(self) -> int:
        return (self.stored.width - self.scaled.width) // 2

    @property
    def top_margin(self) -> int:
        return (self.stored.height - self.scaled.height) // 2


def _is_wider(size: Size, other: Size) -> bool:
    return size.width * other.height > size.height * other.width


def _central_part(source: Size, target: Size) -> Box:
    width: float = source.width
    height: float = source.height
    if _is_wider(source, target):
        width = source.height * target.width / target.height
    else:
        height = source.width * target.height / target.width
    return Box((source.width - width) / 2, (source.height - height) / 2, width, height)


def _with_same_aspect(source: Size, target: Size, fills: bool) -> Size:
    """The largest inside the target, or the smallest that fills it."""
    if _is_wider(source, target) != fills:
        return Size(target.width, max(1, round(source.height * target.width / source.width)))
    return Size(max(1, round(source.width * target.height / source.height)), target.height)
