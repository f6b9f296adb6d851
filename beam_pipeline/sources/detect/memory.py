"""How the current version of a dataset read its sources."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from beam_pipeline import storage
from beam_pipeline.dataset.manifest import SourceInfo
from beam_pipeline.model.sample import DEFAULT_SPLIT
from beam_pipeline.sources.arguments import READING_OPTIONS
from beam_pipeline.sources.description import AnyDescription, Description, FolderDescription, Frozen
from beam_pipeline.sources.options import ReadOptions, is_mask_suffix


class Recorded(Frozen, frozen=True):
    source: str  # the file, folder or glob that the user named
    flags: dict[str, str]
    description: AnyDescription
    ignore: tuple[str, ...] = ()
    split: str | None = None  # if the user gave one
    keeps_train: bool = False  # an earlier release put its rows there


def flags_of(options: ReadOptions) -> dict[str, str]:
    """The reading options that were given, but for --ignore, which changes no file's reading."""
    given = {name: getattr(options, name) for name in ("root", "masks")}
    paths = {name: storage.absolute(path) for name, path in given.items() if path and not is_mask_suffix(path)}
    spelled, usual = (
        {name: json.dumps(value, default=str, sort_keys=True) for name, value in vars(some).items()}
        for some in (dataclasses.replace(options, **paths), ReadOptions())  # type: ignore[arg-type]
    )
    names = {*READING_OPTIONS, *(["shard_by"] if options.shard_column else [])} - {"ignore"}
    return {name: value for name, value in spelled.items() if value != usual[name] and name in names}


@dataclass(frozen=True)
class Memory:
    recorded: list[Recorded] = field(default_factory=list)
    # Releases before 1.2 recorded only the readings of lists, and of other sources a line of words.
    summaries: Mapping[str, SourceInfo] = field(default_factory=dict)  # by path

    @property
    def is_empty(self) -> bool:
        return not self.recorded and not self.summaries

    def kept_split(self, path: str) -> str | None:
        """Rows that an earlier release put in train stay there, whatever their names now say."""
        is_kept = any(one.keeps_train and one.source == path for one in self.recorded)
        return (
            DEFAULT_SPLIT
            if is_kept or (path in self.summaries and self.summaries[path].split == DEFAULT_SPLIT)
            else None
        )

    def description_of(self, path: str, options: ReadOptions) -> Description | None:
        """Unless the flags have changed since."""
        flags = flags_of(options)
        return next((one.description for one in self._with_lists(path) if one.flags == flags), None)

    def _with_lists(self, path: str) -> Iterator[Recorded]:
        for one in self.recorded:
            if one.description.path == path:
                yield one
            elif isinstance(one.description, FolderDescription):
                flags = {name: value for name, value in one.flags.items() if name != "root"}
                yield from (Recorded(one.source, flags, own) for own in one.description.lists if own.path == path)
