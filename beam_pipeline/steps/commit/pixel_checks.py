"""Add up what the decoders noted of each image, and stop a dataset that would lack what its files hold."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.dataset.spec import Spec
from beam_pipeline.images.convert import lost_bands, lost_pages
from beam_pipeline.model.entry import Entry
from beam_pipeline.model.recipe import FLOAT_ENCODINGS

_DARK_BITS = 14  # a sensor of this depth reaches a quarter of white


class Affected(NamedTuple):
    """Some images, with the one that has the highest number as their example."""

    images: int = 0
    number: int = 0
    key: str = ""

    def plus(self, other: "Affected") -> "Affected":
        return Affected(self.images + other.images, *max((self.number, self.key), (other.number, other.key)))

    def __str__(self) -> str:
        return self.key if self.images == 1 else f"{self.key} (one of {self.images:,} such images)"


@dataclass
class PixelTally:
    images: int = 0
    deep_grey: int = 0
    bright: int = 0
    has_fewer_channels: bool = False  # some image has not four
    transparent: Affected = field(default_factory=Affected)
    dark: Affected = field(default_factory=Affected)
    banded: Affected = field(default_factory=Affected)
    stacks: Affected = field(default_factory=Affected)

    def add(self, entries: list[Entry]) -> None:
        self.images += len(entries)
        self.has_fewer_channels |= any(entry.channels != 4 for entry in entries)
        for entry, facts in [(entry, entry.facts) for entry in entries if entry.facts]:
            self.deep_grey += facts.is_deep_grey
            if facts.peak >> _DARK_BITS:
                self.bright += 1
            elif facts.peak:
                self.dark = self.dark.plus(Affected(1, facts.peak, entry.key))
            if facts.is_transparent:
                self.transparent = self.transparent.plus(Affected(1, 0, entry.key))
            if facts.bands:
                self.banded = self.banded.plus(Affected(1, facts.bands, entry.key))
            if facts.pages:
                self.stacks = self.stacks.plus(Affected(1, facts.pages, entry.key))

    def merge(self, other: Self) -> None:
        self.images += other.images
        self.deep_grey += other.deep_grey
        self.bright += other.bright
        self.has_fewer_channels |= other.has_fewer_channels
        self.transparent = self.transparent.plus(other.transparent)
        self.dark = self.dark.plus(other.dark)
        self.banded = self.banded.plus(other.banded)
        self.stacks = self.stacks.plus(other.stacks)

    @property
    def is_all_deep_grey(self) -> bool:
        return 0 < self.deep_grey == self.images


def pixel_problem(tally: PixelTally, spec: Spec, parent: Manifest | None) -> str | None:
    """Every flag that is needed, at once: each try decodes the images again."""
    problems = []
    if tally.stacks.images:
        problems.append(f"{tally.stacks} {lost_pages(tally.stacks.number)}")
    if tally.banded.images:
        problems.append(f"{tally.banded} {lost_bands(tally.banded.number)}")
    if tally.transparent.images and tally.has_fewer_channels:
        problems.append(
            f"{tally.transparent} is transparent among images without alpha, so readers would show the colours that "
            "it hides; lay it on the background with --channels 3, or give every image alpha with --channels 4"
        )
    keeps_depth = spec.encoding in FLOAT_ENCODINGS or (spec.encoding == "original" and tally.is_all_deep_grey)
    if tally.dark.images > tally.bright and not keeps_depth:
        bits = max(8, (tally.dark.number.bit_length() + 1) // 2 * 2)
        problems.append(
            f"{tally.dark} has 16 bits but uses only {bits}, so it would be nearly black; say what is white with "
            f"--value-range 0,{2**bits - 1}, or with --value-range 0,65535 if it is meant to be dark"
        )
    was_deep_grey = parent and parent.image and parent.image.is_deep_grey
    if was_deep_grey and spec.recipe().keeps_deep_grey and not tally.is_all_deep_grey:
        problems.append(
            f"the dataset is read as uint16, but {tally.images - tally.deep_grey:,} of its images would not be 16-bit "
            "grey; leave those out, or store 8 bits of every image with --value-range 0,65535"
        )
    return ". Also, ".join(problems) or None
