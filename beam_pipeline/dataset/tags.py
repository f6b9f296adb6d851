"""Names for versions. They are in the head, so one swap settles any race with a prune, a build or another tag."""

from collections.abc import Collection
from contextlib import suppress

import msgspec

from beam_pipeline import storage
from beam_pipeline.dataset.documents import from_json, to_json
from beam_pipeline.dataset.head import Head, Tags, raise_no_head, read_head, update_head
from beam_pipeline.dataset.names import TAGS_COPY, check_tag
from beam_pipeline.dataset.versions import Version, open_version
from beam_pipeline.errors import DataError


def set_tag(out: str, tag: str, version: int | str | None = None, *, move: bool = False) -> Version:
    """Name a version, by default the current one."""
    check_tag(tag)
    target = open_version(out, version)

    def add(head: Head) -> Head:
        if target.name not in head.versions:
            raise DataError(f"{target.name} has just been pruned, so it was not tagged")
        if head.tags.get(tag, target.name) != target.name and not move:
            raise DataError(f"the tag {tag} already names {head.tags[tag]}; add --move to make it name {target.name}")
        try:
            target.check_whole()
        except DataError as error:
            raise DataError(f"{target.name} was not tagged: {error}") from None
        return msgspec.structs.replace(head, tags=dict(sorted({**head.tags, tag: target.name}.items())))

    update_head(out, add)
    _copy_tags(out)
    return target


def remove_tag(out: str, tag: str) -> None:
    def remove(head: Head) -> Head:
        if head.current is None:
            raise_no_head(out)
        head.check_has_tag(out, tag)
        return msgspec.structs.replace(head, tags={name: one for name, one in head.tags.items() if name != tag})

    update_head(out, remove)
    _copy_tags(out)


def _copy_tags(out: str) -> None:
    """Keep a second copy, which outlives a lost head. It ends in step even if the head changes meanwhile."""
    copied = None
    while (tags := read_head(out).tags) != copied:
        storage.at(out).write(storage.join(out, TAGS_COPY), to_json(tags))
        copied = tags


def surviving_tags(out: str, versions: Collection[str]) -> Tags:
    """For a head that is made again."""
    with suppress(FileNotFoundError, ValueError):
        tags = from_json(storage.at(out).read(storage.join(out, TAGS_COPY)), Tags)
        return {tag: name for tag, name in tags.items() if name in versions}
    return {}
