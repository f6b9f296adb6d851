"""Look for the images that some rows name."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.description import ImagePaths
from beam_pipeline.sources.detect.grid import Grid
from beam_pipeline.sources.detect.question import Ambiguous, Answer
from beam_pipeline.sources.read.paths import ANY_FOLDER, SUFFIXES, PathResolver
from beam_pipeline.sources.values import RawCell, is_blank

_PROBES = 24


class Hit(NamedTuple):
    text: str
    path: str
    suffix: str
    rival: str  # another extension that the id matches too


class Probed(NamedTuple):
    paths: ImagePaths
    hits: list[Hit]
    tried: int

    @property
    def is_mostly_found(self) -> bool:
        return len(self.hits) * 2 > self.tried

    @property
    def files(self) -> set[str]:
        return {hit.path for hit in self.hits}

    def with_suffixes(self, list_name: str) -> ImagePaths:
        """With the extensions that its ids need."""
        if hit := next((hit for hit in self.hits if hit.rival), None):
            pattern, suffixes = self.paths.pattern or "{}", (hit.suffix, hit.rival)
            raise Ambiguous(
                f"{list_name}: the id {hit.text!r} matches both {hit.text}{hit.suffix} and {hit.text}{hit.rival}",
                [Answer(f"the images are the {one} files", {"path_pattern": pattern + one}) for one in suffixes],
            )
        counts = Counter(hit.suffix for hit in self.hits)
        in_order = tuple(sorted(counts, key=lambda suffix: (-counts[suffix], SUFFIXES.index(suffix))))
        return replace(self.paths, suffixes=in_order if any(in_order) else ())

    def as_answer(self) -> Answer:
        paths = self.paths
        options: dict[str, object] = {"root": storage.shortened(paths.root)}
        if paths.pattern:
            options["path_pattern"] = paths.pattern
        if paths.prefixes:
            options["replace_prefix"] = paths.prefixes
        text, path, *_ = self.hits[0]
        return Answer(f"{text} is {storage.shortened(path)}", options)


def named_rows(grid: Grid, paths: ImagePaths) -> dict[str, list[RawCell]]:
    """One row for each image, by its text."""
    resolver = PathResolver(paths, grid.titles)
    return {resolver.text(row): row for row in grid.full_rows() if not is_blank(row[resolver.column])}


def probe(grid: Grid, paths: ImagePaths) -> Probed:
    texts, resolver = list(named_rows(grid, paths)), PathResolver(replace(paths, suffixes=()), grid.titles)
    texts = texts[:: max(1, len(texts) // _PROBES)]
    hits = storage.in_parallel(paths.root, lambda text: _look_for(text, resolver), texts)
    return Probed(paths, list(filter(None, hits)), len(texts))


def _look_for(text: str, resolver: PathResolver) -> Hit | None:
    is_whole_name = has_image_extension(text) or resolver.paths.pattern.startswith(ANY_FOLDER)
    try:
        paths = {suffix: resolver.resolve(text + suffix).path for suffix in (("",) if is_whole_name else SUFFIXES)}
    except Rejected:
        return None
    found: dict[str, str] = {}
    for suffix, path in paths.items():
        if storage.exists(path):
            found.setdefault(suffix.lower(), suffix)  # a disk that ignores letter case has both 1.jpg and 1.JPG
    if not found:
        return None
    suffix, *others = found.values()
    return Hit(text, paths[suffix], suffix, others[0] if suffix and others else "")
