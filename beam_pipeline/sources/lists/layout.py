"""How a list was read, which the next build of the dataset takes over."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.sources.arguments import OF_THE_SPEC
from beam_pipeline.sources.lists.grid import Grid
from beam_pipeline.sources.lists.paths import PathColumn
from beam_pipeline.sources.lists.pixels import PixelColumns
from beam_pipeline.sources.lists.roles import Roles
from beam_pipeline.sources.lists.rows import ListFile
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.values import RawCell, is_number


@dataclass(frozen=True, kw_only=True)
class ImagePlace:
    """Where a source's images were found."""

    flags: dict[str, str]  # the reading options that were given
    paths: PathColumn | None = None

    def recorded(self, source_path: str) -> dict[str, object]:
        return {source_path: msgspec.to_builtins(self)}


@dataclass(frozen=True, kw_only=True)
class ListLayout(ImagePlace):
    file: ListFile
    pixels: PixelColumns | None = None
    joined_header: tuple[str, ...] | None = None  # of --labels
    roles: Roles

    def fits(self, grid: Grid) -> bool:
        """A list that has grown still has rows that read. One that has none is another list under the old name."""
        label, rows = self.roles.label, grid.full_rows()
        if label and label.kind == "blank":
            return False
        if label and label.is_guess and all(is_number(self.roles.label_cell(row)) for row in rows):
            return False
        return any(map(self._reads, rows))

    def _reads(self, row: list[RawCell]) -> bool:
        try:
            if self.roles.label and self.roles.labels:
                self.roles.label.parse(self.roles.label_cell(row))
            for rule in self.roles.features:
                rule.parse(row[rule.column])
        except (Rejected, IndexError):
            return False
        return True


def flags_of(options: ReadOptions) -> dict[str, str]:
    if options.root is not None:
        options = dataclasses.replace(options, root=storage.absolute(options.root))
    if options.masks is not None:
        options = dataclasses.replace(options, masks=storage.absolute(options.masks))
    spelled, usual = (
        {name: json.dumps(value, default=str, sort_keys=True) for name, value in vars(some).items()}
        for some in (options, ReadOptions())
    )
    ignored = set(OF_THE_SPEC)
    if options.shard_column:  # it gives that column a role
        ignored.remove("shard_by")
    return {name: value for name, value in spelled.items() if value != usual[name] and name not in ignored}


@dataclass(frozen=True)
class Memory:
    """What the current version of a dataset knows of its lists."""

    layouts: Mapping[str, object] = field(default_factory=dict)  # by each list's path, as JSON gives them
    had_single_names: bool = False

    def layout_of(self, path: str) -> ListLayout | None:
        try:
            return msgspec.convert(self.layouts[path], ListLayout)
        except (KeyError, msgspec.ValidationError):
            return None

    def root_of(self, path: str, options: ReadOptions) -> str | None:
        """The folder that had a source's images, unless the flags have changed since."""
        try:
            place = msgspec.convert(self.layouts[path], ImagePlace)
        except (KeyError, msgspec.ValidationError):
            return None
        if place.paths and place.flags == flags_of(options):
            return place.paths.rule.root
        return None
