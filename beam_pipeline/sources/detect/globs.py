"""A glob of lists, tables, records or archives is several sources. A glob of images is one."""

import fnmatch
import os

from beam_pipeline import storage
from beam_pipeline.dataset.head import is_dataset
from beam_pipeline.errors import UsageError
from beam_pipeline.model.partitions import BY_SOURCE
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.names import is_clutter
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read.files import ignore_rule, is_empty, is_image_file
from beam_pipeline.storage import archives


def expanded(name: str, options: ReadOptions) -> list[str]:
    if name.startswith(("http://", "https://")):
        raise UsageError(f"{name[:200]} is a web address, which is not fetched; download it first")
    pattern = storage.absolute(name)
    if not storage.has_wildcard(name) or has_image_extension(name) or storage.exists(pattern) or os.path.isdir(pattern):
        return [name]
    if options.shard_by == BY_SOURCE and (folders := _matching_folders(pattern)):
        matches = sorted([*folders, *_archives_beside_folders(name, pattern)])
    else:
        matches = _matching_files(pattern)
        _check_no_folder_is_lost(name, pattern, matches)
    is_ignored = ignore_rule(options.ignored, storage.glob_base(pattern))
    is_relative = not os.path.isabs(name) and not storage.is_remote(name)
    return [os.path.relpath(path) if is_relative else path for path in matches if not is_ignored(path)] or [name]


def _is_archive(path: str) -> bool:
    return bool(archives.ENDINGS.search(storage.base_name(path)))


def _matching_files(pattern: str) -> list[str]:
    """None, if they are images."""
    base = storage.glob_base(pattern)
    matches: list[str] = []
    for match in storage.expand(pattern):
        if not is_clutter(match[len(base) + 1 :]):
            if has_image_extension(match) or (not matches and not _is_archive(match) and is_image_file(match)):
                return []
            matches += [match] if _is_archive(match) or not is_empty(match) else []  # a shard may have no records
    return matches


def _check_no_folder_is_lost(name: str, pattern: str, matches: list[str]) -> None:
    """A folder beside an archive may hold more images, or the same ones unpacked."""
    archive = next(filter(_is_archive, matches), None)
    if archive and (folder := next(filter(_holds_files, sorted(_matching_folders(pattern))), None)):
        raise UsageError(
            f"{name} matches both the archive {storage.shortened(archive)} and the folder "
            f"{storage.shortened(folder)}; narrow the pattern to the archives, or name each source, or use "
            "--shard-by source to take them all"
        )


def _holds_files(folder: str) -> bool:
    """A dataset does not count, since it may be this build's own output."""
    return not is_dataset(folder) and not all(map(is_clutter, storage.at(folder).names(folder)))


def _matching_folders(pattern: str) -> list[str]:
    """As in batches/* or batches/*/images. A pattern with ** is one for files."""
    base = storage.glob_base(pattern)
    folders = [] if "**" in pattern else [base]
    for wanted in pattern[len(base) :].strip("/").split("/"):
        folders = [
            storage.join(folder, name.removesuffix("/"))
            for folder in folders
            for name in storage.at(folder).children(folder)
            if fnmatch.fnmatchcase(name, wanted + "/") and not is_clutter(name.removesuffix("/"))
        ]
    return folders


def _archives_beside_folders(name: str, pattern: str) -> list[str]:
    files = [match for match in storage.expand(pattern) if not is_clutter(storage.base_name(match))]
    for file in files:
        if not _is_archive(file):
            raise UsageError(
                f"{name} matches both folders and the file {storage.shortened(file)}, so it is not clear which are "
                "the sources of --shard-by source; narrow the pattern to one kind, as in 'days/2*' or 'days/*.csv'"
            )
    return files
