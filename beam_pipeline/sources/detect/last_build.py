"""How the current version of a dataset read its sources."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from beam_pipeline import storage
from beam_pipeline.dataset.manifest import SourceInfo
from beam_pipeline.sources.arguments import READING_OPTIONS
from beam_pipeline.sources.description import AnyDescription, Description, FolderDescription, Frozen
from beam_pipeline.sources.options import ReadOptions, is_mask_suffix


class Recorded(Frozen, frozen=True):
    source: str  # the file, folder or glob that the user named
    flags: dict[str, str]
    description: AnyDescription
    ignore: tuple[str, ...] = ()
    split: str | None = None  # if the user gave one
    keeps_train: bool = False  # although its names say otherwise; see `upgrade.py`

    @property
    def what_was_said(self) -> object:
        return self.source, self.flags, self.ignore, self.split


def flags_of(options: ReadOptions) -> dict[str, str]:
    """The reading options that were given, but for --ignore, which changes no file's reading."""
    usual, flags = ReadOptions(), {}
    for name in (*READING_OPTIONS, "shard_by") if options.shard_column else READING_OPTIONS:
        value = getattr(options, name)
        if name in ("root", "masks") and value and not is_mask_suffix(value):
            value = storage.absolute(value)
        if name != "ignore" and _spelled(value) != _spelled(getattr(usual, name)):
            flags[name] = _spelled(value)
    return flags


def _spelled(value: object) -> str:
    return json.dumps(value, default=str, sort_keys=True)


@dataclass(frozen=True)
class LastBuild:
    recorded: list[Recorded] = field(default_factory=list)
    summaries: Mapping[str, SourceInfo] = field(default_factory=dict)  # by path; see `upgrade.py`

    @property
    def is_empty(self) -> bool:
        return not self.recorded and not self.summaries

    def confirms(self, reading: list[Recorded], named_paths: set[str]) -> bool:
        """Whether the last build read the same, apart from files that the same sources have gained since."""
        old_paths = {one.description.path for one in self.recorded}
        old_words = [one.what_was_said for one in self.recorded]
        new = [one for one in reading if one not in self.recorded]
        return len(new) < len(reading) and all(
            one.source in named_paths and one.description.path not in old_paths and one.what_was_said in old_words
            for one in new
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
