"""The settings of a dataset, checked once."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from fractions import Fraction
from typing import Any

from beam_pipeline.dataset.manifest import open_version
from beam_pipeline.errors import UsageError, check_choice
from beam_pipeline.model.recipe import CHANNELS, ENCODINGS, FILTERS, FITS, MAX_PIXELS, Colour, Recipe
from beam_pipeline.model.sample import check_split_name
from beam_pipeline.model.schemas import SCHEMAS, feature_names

MAX_SHARDS = 99_999  # shard names hold five digits
_TYPES = {"exif": bool, "stratify": bool, "shuffle": bool, "background": str, "pad_color": str, "rename": Mapping}


@dataclass(frozen=True, kw_only=True)
class Spec:
    """How samples become records. Each field is the `build` flag of the same name."""

    size: int | str | tuple[int, int] | None = None
    fit: str = "stretch"
    filter: str = "bicubic"
    channels: int | None = None
    encoding: str | None = None
    quality: int = 95
    background: str = "white"
    pad_color: str = "black"
    exif: bool = True
    icc: str = "ignore"
    value_range: str | tuple[float, float] | None = None
    schema: str = "standard"
    rename: Mapping[str, str] = field(default_factory=dict)
    classes: Sequence[str] | None = None
    label_offset: int = 0
    split: str | Mapping[str, float] | None = None
    stratify: bool = False
    seed: int = 0
    shuffle: bool = True
    shards: int | None = None
    compression: str = "none"
    max_rejects: int | str = 0

    def __post_init__(self) -> None:
        for name, kind in _TYPES.items():
            if not isinstance(getattr(self, name), kind):
                raise UsageError(f"{name} must be a {kind.__name__}, not {getattr(self, name)!r}")
        check_choice("--schema", self.schema, SCHEMAS)
        check_choice("--encoding", self.stored_encoding, ENCODINGS)
        check_choice("--fit", self.fit, FITS)
        check_choice("--filter", self.filter, FILTERS)
        check_choice("--channels", 3 if self.channels is None else self.channels, CHANNELS)
        check_choice("--icc", self.icc, ("ignore", "srgb"))
        check_choice("--compression", self.compression, ("none", "gzip"))
        check_whole("--quality", self.quality, 1, 100)
        check_whole("--seed", self.seed, -(2**63), 2**63 - 1)
        check_whole("--label-offset", self.label_offset, -(2**31), 2**31)
        if self.shards is not None:
            check_whole("--shards", self.shards, 1, MAX_SHARDS)
        self._check_combinations()
        self.reject_limit(0)
        feature_names(self.schema, self.rename, "train")

    def _check_combinations(self) -> None:
        recipe = self.recipe(for_arrays=False)
        if recipe.encoding == "original" and recipe.size:
            raise UsageError("--encoding original stores files as they are; drop --size, or use --encoding jpeg or png")
        if recipe.encoding == "jpeg" and self.channels == 4:
            raise UsageError("JPEG cannot hold four channels; use --encoding png or raw")
        if recipe.size is None and self.fit != "stretch":
            raise UsageError(f"--fit {self.fit} needs a --size to fit to")
        if not self.shares() and self.stratify:
            raise UsageError("--stratify needs --split, such as --split train=0.9,val=0.1")
        if self.classes is not None:
            is_list = isinstance(self.classes, Sequence) and not isinstance(self.classes, str)  # a set has no order
            if not is_list or not self.classes or not all(isinstance(name, str) for name in self.classes):
                raise UsageError("classes must be a list of one or more names")
            if len(set(self.classes)) < len(self.classes):
                twice = next(name for name in self.classes if self.classes.count(name) > 1)
                raise UsageError(f"--classes names {twice!r} twice; give each class its own name")

    @classmethod
    def of(cls, out: str | os.PathLike[str], version: int | str | None = None) -> "Spec":
        """The settings that a dataset was built with, and its class list."""
        manifest = open_version(out, version).manifest
        settings = {field.name: manifest["settings"].get(field.name) for field in fields(cls)}
        settings |= {name: ",".join(map(str, settings[name])) for name in ("background", "pad_color")}
        settings |= {name: settings[name] or None for name in ("quality", "split")}
        settings["classes"] = manifest["classes"] or None
        if manifest["image"] and settings["channels"] is None and settings["encoding"] != "original":
            # Arrays kept their own shape, which an image file must be brought to.
            height, width, settings["channels"] = manifest["image"]["shape"]
            settings["size"] = (
                (width, height) if settings["size"] == "native" and height and width else settings["size"]
            )
        return cls(**{name: value for name, value in settings.items() if value is not None})

    @property
    def stored_encoding(self) -> str:
        return self.encoding or ("jpeg" if self.schema in ("imagenet", "tfds") else "raw")

    def recipe(self, for_arrays: bool) -> Recipe:
        """Arrays, and files that are stored as they are, keep their own size and channels unless told otherwise."""
        keeps_own = for_arrays or self.stored_encoding == "original"
        return Recipe(
            size=_parse_size(("native" if keeps_own else 224) if self.size is None else self.size),
            fit=self.fit,
            filter=self.filter,
            channels=self.channels or (None if keeps_own else 3),
            encoding=self.stored_encoding,
            quality=self.quality if self.stored_encoding == "jpeg" else 0,
            background=_parse_colour("--background", self.background),
            pad_color=_parse_colour("--pad-color", self.pad_color),
            exif=self.exif,
            icc=self.icc,
            value_range=None if self.value_range is None else parse_range(self.value_range),
        )

    def shares(self) -> dict[str, float]:
        """The splits that training rows are divided into, by name, so that the order they are given in is moot."""
        if self.split is None:
            return {}
        problem = UsageError(f"--split {self.split} must give shares that add up to 1, as in train=0.9,val=0.1")
        try:
            text = self.split
            pairs: Any = [part.split("=") for part in text.split(",")] if isinstance(text, str) else text.items()
            shares = {name.strip(): Fraction(str(share).strip().removesuffix("%")) for name, share in pairs}
        except (ValueError, ZeroDivisionError, AttributeError):
            raise problem from None
        total = sum(shares.values())
        is_whole = any(math.isclose(total, whole, rel_tol=1e-3) for whole in (1, 100))
        if len(shares) < len(pairs) or not is_whole or min(shares.values()) <= 0:
            raise problem
        return {check_split_name(name): float(shares[name] / total) for name in sorted(shares)}

    def reject_limit(self, listed: int) -> int:
        text = str(self.max_rejects)
        if re.fullmatch(r"[0-9]+", text):
            return int(text)
        if not text.endswith("%"):
            raise UsageError(f"--max-rejects {text} must be a count or a percentage, such as 10 or 0.5%")
        return math.floor(parse_percentage("--max-rejects", text) * listed)

    def settings(self, for_arrays: bool) -> dict[str, Any]:
        """What a manifest records: every setting that shapes the shards."""
        recipe = self.recipe(for_arrays)
        return {
            **{name: list(value) if isinstance(value, tuple) else value for name, value in recipe._asdict().items()},
            "size": "x".join(map(str, recipe.size)) if recipe.size else "native",
            "schema": self.schema,
            "rename": dict(self.rename),
            "label_offset": self.label_offset,
            "split": self.shares(),
            "stratify": self.stratify,
            "seed": self.seed,
            "shuffle": self.shuffle,
            "shards": self.shards,
            "compression": self.compression,
        }


def check_whole(flag: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or not least <= value <= most:
        raise UsageError(f"{flag} must be a whole number from {least:,} to {most:,}, not {value!r}")


def parse_percentage(flag: str, text: str) -> Fraction:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+%", str(text)) or Fraction(text[:-1]) > 100:
        raise UsageError(f"{flag} {text} must be a percentage from 0% to 100%")
    return Fraction(text[:-1]) / 100


def _parse_size(size: int | str | Sequence[int]) -> tuple[int, int] | None:
    if size == "native":
        return None
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    found = re.fullmatch(r"([1-9][0-9]*)(?:[xX]([1-9][0-9]*))?", text)
    if not found:
        raise UsageError(f"--size {text} must be N, WIDTHxHEIGHT or native, such as 224 or 320x240")
    width, height = int(found[1]), int(found[2] or found[1])
    if width * height > MAX_PIXELS:
        raise UsageError(f"--size {text} is over the limit of {MAX_PIXELS // 10**6} megapixels")
    return width, height


def _parse_colour(flag: str, text: str) -> Colour:
    from PIL import ImageColor

    try:
        red, green, blue = ImageColor.getrgb(f"rgb({text})" if text[:1].isdigit() else text)[:3]
        bytes((red, green, blue))
    except (ValueError, TypeError):
        raise UsageError(f"{flag} {text} must be a colour, such as white, '#808080' or 128,128,128") from None
    return red, green, blue


def parse_range(given: str | Sequence[float]) -> tuple[float, float]:
    try:
        low, high = map(float, given.split(",") if isinstance(given, str) else given)
        if low < high and math.isfinite(high - low):
            return low, high
    except (ValueError, TypeError):
        pass
    raise UsageError(f"--value-range {given} must be LOW,HIGH, such as 0,4095 or --value-range=-1,1")
