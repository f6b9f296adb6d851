"""Find the members of zip and tar files, and read one. No member is ever written under its own name."""

import bz2
import gzip
import io
import lzma
import posixpath
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple, Self, cast

from msgspec import Struct

from beam_pipeline.errors import DataError, Rejected
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.recipe import MAX_FILE_BYTES
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.storage.base import Writer
from beam_pipeline.storage.ranged_file import open_ranged

IN_TAR = -1  # as a method
SIGNATURE_BYTES = 512
_MAX_DEPTH = 2  # a tar in a tar
_MAX_HEADER_BYTES = 1 << 20
_KEPT_EACH, _KEPT_IN_ALL = 32 << 20, 256 << 20
_ZIP_HEADER = struct.Struct("<4s22xHH")  # its mark, and the lengths of the name and the extra field
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1
_UNICODE_PATH = 0x7075
_UNPACKERS: dict[bytes, Callable[[BinaryIO], io.BufferedIOBase]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ": lzma.LZMAFile,
}
_LINK = "the member is a link or a device; pack the file itself, as `tar --dereference --hard-dereference` does"


class Member(NamedTuple):
    offset: int  # of its bytes in a tar, and of its header in a zip
    size: int
    method: int = IN_TAR
    packed_size: int = 0
    crc: int = 0
    problem: str = ""


class ArchiveContents(Struct):
    members: dict[str, Member]
    is_compressed: bool = False  # a tar that can only be read from its start
    kept: dict[str, bytes] = {}  # lists and labels whole, and the start of other members that are not named as images


def _clean(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/")


def zip_contents(file: BinaryIO, path: str, encoding: str | None) -> ArchiveContents:
    try:
        infos = zipfile.ZipFile(file).infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise DataError(f"{path} is cut short or is no zip file ({error}); copy it again") from None
    members = {}
    for info in infos:
        if not info.filename.endswith(("/", "\\")):
            place = info.header_offset, info.file_size, info.compress_type, info.compress_size, info.CRC
            members[_clean(_zip_name(info, encoding))] = Member(*place, _zip_problem(info))
    return ArchiveContents(members)


def _zip_name(info: zipfile.ZipInfo, encoding: str | None) -> str:
    """Without the flag, `zipfile` reads a name as cp437, though most tools then mean UTF-8 or the local encoding.

    Its `metadata_encoding` holds for the whole archive, but one that several tools wrote has names of each kind.
    """
    if info.flag_bits & _UTF8_NAME:
        return info.filename
    name = info.orig_filename.encode("cp437")
    with suppress(UnicodeError):
        if stated := _unicode_path(info.extra, name):
            return stated.decode()
    for possible in filter(None, (encoding, "utf-8")):
        with suppress(UnicodeError):
            return name.decode(possible)
    return info.orig_filename


def _unicode_path(extra: bytes, name: bytes) -> bytes:
    """Info-ZIP's field holds the name in UTF-8. Its checksum is stale if another tool has renamed the member."""
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH and extra[4:9] == struct.pack("<BI", 1, zlib.crc32(name)):
            return extra[9 : 4 + length]
        extra = extra[4 + length :]
    return b""


def _zip_problem(info: zipfile.ZipInfo) -> str:
    if info.flag_bits & _ENCRYPTED:
        return "the member is encrypted; unpack the archive with its password first"
    if info.external_attr >> 28 == 0o12:
        return _LINK
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return f"the member is packed by method {info.compress_type}, not by deflate; unpack the archive first"
    return ""


@contextmanager
def member_faults() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, struct.error) as error:
        raise Rejected(f"the member is damaged ({error or 'it ends early'}); copy the archive again") from None


def open_zip_member(read: Callable[[int, int], bytes], member: Member) -> BinaryIO:
    """As a stream, for a large one."""
    with member_faults():
        length = member.packed_size + _ZIP_HEADER.size + 2 * 0xFFFF
        return _unpacked(open_ranged(lambda start, size: read(member.offset + start, size), length), member)


def _unpacked(file: BinaryIO, member: Member) -> BinaryIO:
    """`file` stands at the member's header."""
    mark, name_length, extra_length = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
    if mark != b"PK\x03\x04":
        raise zipfile.BadZipFile("its header is missing")
    file.seek(name_length + extra_length, io.SEEK_CUR)
    info = zipfile.ZipInfo("member")
    info.compress_type, info.compress_size = member.method, member.packed_size
    info.file_size, info.CRC = member.size, member.crc
    return cast(BinaryIO, zipfile.ZipExtFile(file, "r", info))


def member_bytes(read: Callable[[int, int], bytes], member: Member) -> bytes:
    """`read` gives a range of the zip, or of the plain tar."""
    if member.problem:
        raise Rejected(member.problem)
    if max(member.size, member.packed_size) > MAX_FILE_BYTES:
        raise Rejected(f"the member's {member.size:,} bytes are over the limit of {MAX_FILE_BYTES >> 30} GiB")
    if member.method == IN_TAR:
        return read(member.offset, member.size)
    with member_faults():
        data = read(member.offset, member.packed_size + 1024)  # enough for any usual header
        _, name_length, extra_length = _ZIP_HEADER.unpack_from(data)
        if (length := _ZIP_HEADER.size + name_length + extra_length + member.packed_size) > len(data):
            data = read(member.offset, length)
        return _unpacked(io.BytesIO(data), member).read(member.size)


def member_signature(read: Callable[[int, int], bytes], member: Member) -> bytes:
    if member.method == IN_TAR:
        return read(member.offset, min(member.size, SIGNATURE_BYTES))
    with member_faults():
        return open_zip_member(read, member).read(SIGNATURE_BYTES)


class _StrictHeader(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        """Left to itself, `tarfile` takes a cut or a damaged header for the end of the archive."""
        try:
            return super().fromtarfile(tar)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.EmptyHeaderError:  # type: ignore[attr-defined]
            raise tarfile.ReadError("it has no end marker") from None
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(str(error)) from None

    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        if self.type in (b"L", b"K", b"x", b"g", b"X") and self.size > _MAX_HEADER_BYTES:  # these are read into memory
            raise tarfile.ReadError("a header is over the limit of 1 MiB")
        return cast(tarfile.TarInfo, super()._proc_member(tar))  # type: ignore[misc]


class _Tee:
    """Reads a stream forwards, and copies all of it."""

    def __init__(self, stream: io.BufferedIOBase, copy: Writer) -> None:
        self._stream, self._copy, self._position = stream, copy, 0

    def read(self, length: int) -> bytes:
        data = self._stream.read(length)
        self._copy.write(data)
        self._position += len(data)
        return data

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        while self._position < position and self.read(min(1 << 20, position - self._position)):
            pass


def unpacker_of(file: BinaryIO) -> Callable[[BinaryIO], io.BufferedIOBase] | None:
    start = file.read(8)
    file.seek(0)
    return next((unpacker for mark, unpacker in _UNPACKERS.items() if start.startswith(mark)), None)


def tar_contents(file: BinaryIO, path: str, plain_copy: Writer | None = None) -> ArchiveContents:
    """A compressed tar is passed through once, and its plain form goes to `plain_copy`."""
    unpacker = unpacker_of(file)
    scan = _TarScan(path, ArchiveContents({}, is_compressed=unpacker is not None))
    try:
        if unpacker and plain_copy:
            stream = unpacker(file)
            scan.add(cast(BinaryIO, _Tee(stream, plain_copy)), prefix="", depth=1)
            stream.read(1 << 20)  # the checksum comes after the padding
        else:
            scan.add(file, prefix="", depth=1)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise DataError(f"{path} is cut short, damaged or no tar file ({error}); copy it again") from None
    return scan.contents


class _TarScan:
    def __init__(self, path: str, contents: ArchiveContents) -> None:
        self._path, self.contents, self._room = path, contents, _KEPT_IN_ALL

    def add(self, file: BinaryIO, prefix: str, depth: int) -> None:
        tar = tarfile.TarFile(fileobj=file, tarinfo=_StrictHeader, encoding="utf-8")
        while info := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]
            name = prefix + _clean(info.name)
            if info.isdir():
                continue
            if not info.isfile() or info.issparse():
                problem = "the member is sparse; pack it without --sparse" if info.issparse() else _LINK
                self.contents.members[name] = Member(0, 0, problem=problem)
            elif name.lower().endswith(".tar") and not posixpath.basename(name).startswith("._"):
                if depth == _MAX_DEPTH:
                    raise DataError(f"{self._path}: {name} lies over {_MAX_DEPTH} tars deep; unpack the outer one")
                self.add(file, name[: -len(".tar")] + "/", depth + 1)
            else:
                self._add_file(file, name, info)

    def _add_file(self, file: BinaryIO, name: str, info: tarfile.TarInfo) -> None:
        if self.contents.is_compressed and info.size > MAX_FILE_BYTES:  # it would have to be unpacked to be skipped
            raise DataError(
                f"{self._path}: {name} has {info.size:,} bytes, over the limit of {MAX_FILE_BYTES >> 30} GiB for a "
                "member of a compressed tar; unpack the archive first"
            )
        self.contents.members[name] = Member(info.offset_data, info.size)
        self.contents.kept.pop(name, None)
        if not has_image_extension(name):
            data = file.read(min(SIGNATURE_BYTES, info.size))
            if not image_format(data) and info.size <= min(_KEPT_EACH, self._room):
                data += file.read(info.size - len(data))
                self._room -= len(data)
            self.contents.kept[name] = data
