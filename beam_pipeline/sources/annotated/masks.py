"""Give the images of a folder or a list their class masks, from a folder, a pattern or a column."""

import dataclasses
import itertools
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from beam_pipeline import storage
from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.annotation import SEGMENTATION, Annotation
from beam_pipeline.model.sample import ObjectReject, PassedOver, Sample
from beam_pipeline.sources.lists.draft import Draft
from beam_pipeline.sources.lists.paths import PathColumn, PathRule
from beam_pipeline.sources.lists.probe import probe
from beam_pipeline.sources.source import WHOLE, Part, Source
from beam_pipeline.sources.values import cell_text

_MASK_HEADERS = ("mask", "masks", "mask_path", "mask_file", "segmentation", "seg", "seg_path")
_ENDINGS = (".png", ".PNG", ".tif", ".tiff", ".bmp", ".gif")
_SUFFIXES = ("", "_mask", "_seg", "_segmentation", "_label")


class MaskColumn(NamedTuple):
    title: str
    rule: PathRule


class MaskPattern(NamedTuple):
    before: str
    after: str
    keeps_folders: bool  # the mask lies in the same subfolders as its image

    def path_of(self, key: str) -> str:
        stem = posixpath.splitext(key)[0]
        return self.before + (stem if self.keeps_folders else posixpath.basename(stem)) + self.after

    def could_give(self, path: str) -> bool:
        return path.startswith(self.before) and path.endswith(self.after)


@dataclass(kw_only=True)
class MaskedSource(Source):
    images: Source
    masks: MaskColumn | MaskPattern
    holds_masks: bool = False  # they lie among the images

    def layouts(self) -> dict[str, object]:
        return self.images.layouts()

    def places(self) -> list[str]:
        return [
            *self.images.places(),
            self.masks.before if isinstance(self.masks, MaskPattern) else self.masks.rule.root,
        ]

    def parts(self, is_parallel: bool = False) -> list[Part]:
        return self.images.parts(is_parallel)

    def refine(self, part: Part, may_divide: bool) -> Iterator[Part]:
        return self.images.refine(part, may_divide)

    def read(self, part: Part = WHOLE) -> Iterator[Sample | PassedOver | ObjectReject]:
        for item in dataclasses.replace(self.images, split=self.split, number=self.number).read(part):
            if not isinstance(item, Sample) or item.problem:
                yield item
            elif isinstance(self.masks, MaskColumn):
                yield self._by_column(item, self.masks)
            elif not (self.holds_masks and self.masks.could_give(item.path)):
                yield item._replace(annotation=Annotation(mask=self.masks.path_of(item.key)))

    def _by_column(self, sample: Sample, column: MaskColumn) -> Sample:
        features = dict(sample.features or {})
        try:
            if not (text := cell_text(features.pop(column.title, None))):
                raise Rejected("the row names no mask")
            return sample._replace(
                features=features or None, annotation=Annotation(mask=column.rule.resolve(text).path)
            )
        except Rejected as reason:
            return sample._replace(problem=str(reason))


def mask_column(draft: Draft) -> MaskColumn | None:
    """The one that is named, or one called `mask` or the like whose files exist and that is all there is to learn."""
    grid, paths, options = draft.grid, draft.paths, draft.argument.options
    if not paths or options.masks is not None:
        return None
    others = [index for index in range(grid.width) if index != paths.column]
    columns = grid.named(_MASK_HEADERS, others)
    if options.mask_column is not None:
        columns = [grid.find("--mask-column", options.mask_column)]
    elif options.schema == SEGMENTATION:
        columns = columns or others
    elif options.label_type != "auto" or options.label_column is not None or len(others) > 1:
        return None
    for column in columns:
        for root in dict.fromkeys([paths.rule.root, storage.parent(draft.file.path) + "/"]):
            found = probe(grid, PathColumn(column, dataclasses.replace(paths.rule, root=root, is_spread=False)))
            if found.hits:
                return MaskColumn(grid.title(column), found.with_suffixes(grid.name).rule)
    if options.mask_column is not None:
        raise DataError(f"{grid.name}: none of the sampled masks in the column {options.mask_column} exists")
    return None


def mask_pattern(source: Source, given: str) -> MaskPattern:
    """`given` is a folder, or a pattern with {} for the image's name without its extension."""
    before, has_gap, after = given.partition("{}")
    endings = [after]
    if not has_gap:
        before, endings = given + "/", [suffix + ending for suffix in _SUFFIXES for ending in _ENDINGS]
    samples = (item for part in source.parts() for item in source.read(part) if isinstance(item, Sample) and item.key)
    first = list(itertools.islice(samples, 2000))
    some = first[:: len(first) // 12 | 1]  # an odd step, since images and masks may alternate
    patterns = [MaskPattern(before, ending, keeps) for ending in endings for keeps in (True, False)]
    for pattern in patterns:
        paths = [path for sample in some if (path := pattern.path_of(sample.key)) != sample.path]
        if any(storage.in_parallel(before, storage.exists, paths)):
            source.warnings += _sharing_warnings(first, pattern)
            return pattern
    example = patterns[0].path_of(some[0].key) if some else given
    raise DataError(
        f"--masks: no mask was found, such as {example}; give their folder, or a pattern as in 'm/{{}}_gt.png'"
    )


def _sharing_warnings(samples: list[Sample], pattern: MaskPattern) -> list[str]:
    owners: dict[str, str] = {}
    for sample in samples:
        mask = pattern.path_of(sample.key)
        if mask != sample.path and owners.setdefault(mask, sample.key) != sample.key:
            return [
                f"{owners[mask]} and {sample.key} get the same mask, {storage.shortened(mask)}. If each has its own, "
                "put the masks in subfolders like those of the images, or build from a list of both paths"
            ]
    return []


def with_masks(source: Source, masks: MaskColumn | MaskPattern) -> MaskedSource:
    where, holds_masks = f"the column {masks.title}" if isinstance(masks, MaskColumn) else "", False
    if isinstance(masks, MaskPattern):
        where = storage.shortened(f"{masks.before}{{}}{masks.after}")
        holds_masks = masks.before.startswith(source.path + "/")
    return MaskedSource(
        name=source.name,
        path=source.path,
        layout=f"{source.layout.replace('; no labels', '')}; masks: {where}",
        split=source.split,
        schema=SEGMENTATION,
        rounds=source.rounds,
        has_parts=source.has_parts,
        warnings=source.warnings,
        images=source,
        masks=masks,
        holds_masks=holds_masks,
    )
