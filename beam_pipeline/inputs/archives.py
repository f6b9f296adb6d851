"""Images that are members of a zip or a tar."""

import functools
from collections.abc import Iterator, Sequence

import msgspec

from beam_pipeline import storage
from beam_pipeline.errors import Rejected
from beam_pipeline.inputs.base import Fetched, image_bytes
from beam_pipeline.inputs.files import part_version, readers
from beam_pipeline.model.refs import NO_ROW, FileVersion, ImageRef, InnerImage
from beam_pipeline.model.rows import Slot
from beam_pipeline.storage.archives import MemberOf, archive_of
from beam_pipeline.storage.members import IN_TAR, member_bytes, member_head

ZIP_INPUT, TAR_INPUT = "zip", "tar"


def member_image(path: str) -> InnerImage | None:
    archive = archive_of(path)
    if not archive or not (found := archive.find(path)):
        return None
    return InnerImage(TAR_INPUT if found.member.method == IN_TAR else ZIP_INPUT, NO_ROW, found, None)


def member_of(ref: ImageRef) -> MemberOf:
    assert isinstance(ref.container, MemberOf)
    return ref.container


def _read(found: MemberOf) -> Fetched:
    read, member = found.archive.read, found.member
    size = 0 if member.problem else member.size
    try:
        return Fetched(image_bytes(size, lambda: member_head(read, member), lambda: member_bytes(read, member)))
    except Rejected as reason:
        return Fetched(reject_reason=str(reason))


class ArchiveInput:
    is_cheap_to_open = True

    def versions(self, refs: Sequence[ImageRef]) -> Iterator[FileVersion | None]:
        """A tar has no checksums, and its times are often set to zero, so its members share its own stamp."""
        of_tar = functools.cache(part_version)
        for archive, member in map(member_of, refs):
            if member.method == IN_TAR:
                yield msgspec.structs.replace(of_tar(archive.path, archive.stamp), size=member.size)
            else:
                yield FileVersion(member.size, member.crc)

    def read(self, slots: Sequence[Slot]) -> Iterator[Fetched]:
        found = [member_of(slot.ref) for slot in slots]
        archives = {one.archive for one in found}
        is_remote = any(storage.is_remote(archive.spool or archive.path) for archive in archives)
        images = list(readers().map(_read, found) if is_remote else map(_read, found))
        for archive in archives:
            if not archive.spool:
                archive.check_unchanged()
        return iter(images)

    def close(self) -> None:
        """Nothing stays open."""
