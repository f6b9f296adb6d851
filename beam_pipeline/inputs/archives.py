"""Images that are members of a zip or a tar."""

import functools
from collections.abc import Iterator, Sequence

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.inputs.base import WORTH_A_LOOK, Fetched, Input
from beam_pipeline.inputs.files import part_stat, readers
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.recipe import MAX_FILE_BYTES
from beam_pipeline.model.refs import NO_ROW, ImageRef, InnerImage
from beam_pipeline.storage import Stat
from beam_pipeline.storage.archives import MemberOf, archive_of
from beam_pipeline.storage.members import IN_TAR, member_bytes, member_signature

ARCHIVE_INPUT = "archive"


def member_image(path: str) -> InnerImage | None:
    archive = archive_of(path)
    if not archive or not (found := archive.find(path)):
        return None
    return InnerImage(ARCHIVE_INPUT, NO_ROW, found, None)


def _member_of(ref: ImageRef) -> MemberOf:
    assert isinstance(ref.container, MemberOf)
    return ref.container


def _read(found: MemberOf) -> Fetched:
    read, member = found.archive.read, found.member
    try:
        is_large = not member.problem and WORTH_A_LOOK < member.size <= MAX_FILE_BYTES
        if is_large and not image_format(start := member_signature(read, member)):
            return Fetched(start)
        return Fetched(member_bytes(read, member))
    except Rejected as reason:
        return Fetched(reject_reason=str(reason))


class ArchiveInput(Input):
    def stats(self, refs: Sequence[ImageRef]) -> Iterator[Stat]:
        """A tar has no checksums, and its times are often set to zero, so its members share its own stamp."""
        of_tar = functools.cache(part_stat)
        for archive, member in map(_member_of, refs):
            if member.method == IN_TAR:
                yield Stat(member.size, *of_tar(archive.path, archive.stamp)[1:])
            else:
                yield Stat(member.size, member.crc, 0.0)

    def read(self, refs: Sequence[ImageRef]) -> Iterator[Fetched]:
        found = list(map(_member_of, refs))
        archives = {one.archive for one in found}
        is_remote = any(storage.is_remote(archive.spool or archive.path) for archive in archives)
        images = list(readers().map(_read, found) if is_remote else map(_read, found))
        for archive in archives:
            if not archive.spool:
                archive.check_unchanged()
        return iter(images)
