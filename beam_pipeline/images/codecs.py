"""The libraries whose output ends up in shards: their versions, and which records each has touched."""

import functools
import importlib.util
import zlib
from contextlib import suppress
from importlib import metadata

from beam_pipeline.model.entry import Entry
from beam_pipeline.model.geometry import Size
from beam_pipeline.model.recipe import Recipe
from beam_pipeline.model.refs import Form

# Raise this when a change to this package alters stored pixels, so that rebuilds redo them.
PIXEL_RULES = "1"
PACKAGES = ("pillow", "simplejpeg", "cykooz-resizer", "pillow-heif")


@functools.cache
def codec_versions() -> dict[str, str]:
    versions = {"pixel-rules": PIXEL_RULES}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    if not has_simd_resizer():
        versions.pop("cykooz-resizer", None)
        versions["resizer"] = "pillow"
    return versions


def has_simd_resizer() -> bool:
    return importlib.util.find_spec("cykooz_resizer") is not None


@functools.cache
def deflate_flavour() -> str:
    """Tell zlib from zlib-ng and the like by what they write: their version numbers say little about that."""
    probe = b"".join(b"%d," % (n * n % 9973) for n in range(20_000))
    return f"{zlib.crc32(zlib.compress(probe, 6)):08x}"


def codecs_behind(entry: Entry, recipe: Recipe) -> set[str]:
    """The libraries that may have shaped a record. Another version of any of them redoes it."""
    if entry.form is Form.NONE:
        return set()
    codecs = {"pixel-rules"}
    if entry.form is Form.ENCODED or not recipe.only_copies:
        codecs.add("pillow")
    if "JPEG" in (entry.source_format, entry.format):
        codecs.add("simplejpeg")
    if entry.source_format == "HEIF":
        codecs.add("pillow-heif")
    if recipe.geometry(Size(entry.source_width, entry.source_height)).resizes:
        codecs.add("cykooz-resizer")
    return codecs
