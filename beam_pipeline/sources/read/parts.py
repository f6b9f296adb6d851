"""Divide sources into parts that workers can read at the same time, and number the parts' lines."""

import itertools
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple, TypeVar, cast

from beam_pipeline.inputs.archives import member_image
from beam_pipeline.model.fingerprints import fingerprint
from beam_pipeline.model.sample import Listed, ObjectReject, PassedOver, Sample
from beam_pipeline.sources.description import Description
from beam_pipeline.sources.read.joined import Fragment, JoinedSource
from beam_pipeline.sources.read.source import Part, Source
from beam_pipeline.storage import archives
from beam_pipeline.storage.archives import ArchiveSetup
from beam_pipeline.storage.changes import unchanged

BATCH_BYTES = 16 << 20  # of images that samples hold

_JOIN_BUCKETS = 256
_Item = TypeVar("_Item", bound=Sample | PassedOver | ObjectReject)
Numbered = dict[tuple[int, int | str], Part]  # by the source's number and the part's start


class Piece(NamedTuple):
    source: Source
    part: Part


class PartOf(NamedTuple):
    source_number: int
    part: Part


def first_pieces(sources: list[Source], is_parallel: bool) -> list[Piece]:
    pieces: list[Piece] = []
    for source in sources:
        with _reading(source):
            pieces += (Piece(source, part) for part in source.parts(is_parallel and source.rounds > 0))
    return pieces


def refined(piece: Piece, rounds_left: int) -> list[Piece]:
    if piece.part.is_measured:
        return [piece]
    with _reading(*piece):
        return [Piece(piece.source, part) for part in piece.source.refine(piece.part, may_divide=rounds_left > 0)]


def measure_of(piece: Piece) -> PartOf:
    return PartOf(piece.source.number, replace(piece.part, names=None))


def numbered(_: None, measures: Iterable[PartOf]) -> Numbered:
    """A part that runs on takes in all those after it, which get no number."""
    found: Numbered = {}
    in_order = sorted(measures, key=lambda one: (one.source_number, one.part.start))
    for number, parts in itertools.groupby(in_order, key=lambda one: one.source_number):
        line = row = 0
        for part in (one.part for one in parts):
            stop = None if part.runs_on else part.stop
            found[number, part.start] = replace(part, stop=stop, lines_before=line, rows_before=row)
            if part.runs_on:
                break
            line, row = line + part.lines, row + part.rows
    return found


def read_numbered(piece: Piece, parts: Numbered) -> Iterator[Listed]:
    if part := parts.get((piece.source.number, piece.part.start)):
        yield from read_piece(Piece(piece.source, replace(part, names=piece.part.names)))


def read_piece(piece: Piece) -> Iterator[Listed]:
    source, part = piece
    with _reading(source, part):
        if source.check_description:
            source.check_description()
        items = source.read(part)
        yield from _batches(source, map(_with_members, items) if source.archives else items)


def _with_members(item: _Item) -> _Item:
    """Here an archive's index is at hand."""
    if not isinstance(item, Sample) or item.array_row or item.image is not None:
        return item
    annotation = item.annotation
    if annotation and annotation.mask:
        annotation = annotation._replace(mask_member=member_image(annotation.mask))
    return cast(_Item, item._replace(array_row=member_image(item.path), annotation=annotation))


def _with_build_names(sample: Sample, source: Source) -> Sample:
    """Its classes as the label map calls them, and an id that no other source has."""
    aliases, salt, annotation = source.class_aliases, source.description.id_salt, sample.annotation
    if annotation is None:
        if isinstance(sample.label, tuple):
            return sample._replace(label=tuple(aliases.get(member, member) for member in sample.label))
        return sample._replace(label=aliases.get(sample.label, sample.label))
    objects = tuple(one._replace(name=aliases.get(one.name, one.name)) for one in annotation.objects)
    source_id = int(fingerprint(salt, sample.key)[:13], 16) if salt else annotation.source_id
    return sample._replace(annotation=annotation._replace(objects=objects, source_id=source_id))


def _with_group(sample: Sample, pattern: str) -> Sample:
    """The pattern's first group, or else all that it matches."""
    found = re.search(pattern, sample.key)
    if group := found and found[min(1, found.re.groups)]:
        return sample._replace(group=group)
    return sample._replace(problem=sample.problem or f"--split-by finds no group in the key {sample.key!r}")


def _batches(source: Source, items: Iterable[Sample | PassedOver | ObjectReject]) -> Iterator[Listed]:
    samples: list[Sample] = []
    strays: list[ObjectReject] = []
    held, is_renamed = 0, source.class_aliases or source.description.id_salt
    pattern = source.description.group_pattern
    for item in items:
        if isinstance(item, Sample):
            item = _with_group(item, pattern) if pattern else item
            samples.append(_with_build_names(item, source) if is_renamed else item)
            if item.image is not None:
                held += item.image_bytes
        elif isinstance(item, PassedOver):
            yield Listed([], item)
        else:
            strays.append(item)
        if len(samples) + len(strays) == source.batch_rows or held > BATCH_BYTES:
            yield Listed(samples, strays=tuple(strays))
            samples, strays, held = [], [], 0
    yield Listed(samples, strays=tuple(strays))


def keyed_fragments(piece: Piece) -> Iterator[tuple[int, Fragment]]:
    source, part = piece
    assert isinstance(source, JoinedSource)
    with _reading(source, part):
        for fragment in source.fragments(part):
            if source.archives and fragment.sample:
                fragment = fragment._replace(sample=_with_members(fragment.sample))
            yield zlib.crc32(fragment.image.encode(errors="replace")) % _JOIN_BUCKETS, fragment


def assembled(fragments: list[Fragment], source: JoinedSource[Description]) -> Iterator[Listed]:
    return _batches(source, source.assemble(fragments))


def _reading(source: Source, part: Part | None = None) -> AbstractContextManager[None]:
    """All parts are held to the launcher's first look, so they agree with each other and with the description."""
    archives.setup.set(source.archives or ArchiveSetup())
    return unchanged(map(source.seen.get, source.files_read(part)))
