"""Join listed rows with their files' versions and with the baseline's records, one bucket of files at a time."""

import operator
import zlib
from collections import Counter, defaultdict
from typing import Any

from beam_pipeline import storage
from beam_pipeline.dataset.index import Entry, listed_label
from beam_pipeline.images.convert import content_id
from beam_pipeline.images.tasks import MISSING
from beam_pipeline.inputs.array_files import RowReader
from beam_pipeline.model.recipe import MAX_FILE_BYTES
from beam_pipeline.model.sample import Reject
from beam_pipeline.steps.check import Row, fingerprint
from beam_pipeline.steps.run import Run
from beam_pipeline.steps.survey import Survey

BUCKETS = 512
Old = tuple[int, list[Any], str | None, bool]  # as baseline.old_entries yields them
Version = tuple[int, int]  # a file's size and stamp

_SIZE, _STAMP, _CONTENT, _LABEL, _EXTRAS = map(Entry._fields.index, ("size", "stamp", "content", "label", "extras"))
_SOURCE_FORMAT = Entry._fields.index("source_format")
_source_order = operator.itemgetter(Row._fields.index("source_number"), Row._fields.index("line"))


def identity(key: str, path: str, array_row: int, by_content: bool) -> str:
    """What makes a row the same sample as an old record: its file or, where content is compared anyway, its key."""
    if by_content or not path:
        return key
    return path if array_row < 0 else f"{path}\0{key}"


def bucket_of(name: str) -> int:
    return zlib.crc32(name.encode(errors="surrogatepass")) % BUCKETS


class Matcher:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._arrays = RowReader()
        self._array_versions: dict[str, Version | None] = {}

    def close(self) -> None:
        self._arrays.close()

    def match(
        self, listed: list[tuple[Any, ...]], listings: dict[str, Version], olds: list[Old]
    ) -> tuple[list[Row], list[Reject], Survey]:
        by_content = self._run.checksum
        known: dict[str, list[Old]] = defaultdict(list)
        for old in sorted(olds, key=operator.itemgetter(0)):
            known[identity(old[1][0], old[1][1], old[1][2], by_content)].append(old)
        listed.sort(key=_source_order)
        survey = Survey(Counter(listed=len(listed)))
        rows: list[Row] = []
        rejects: list[Reject] = []
        groups: dict[str, list[int]] = defaultdict(list)  # places in `rows`
        for fields, evidence in zip(listed, self._evidence(listed, listings), strict=True):
            key, path, _, _, features, source, line, _, array_row = fields
            if evidence is None:
                rejects.append(Reject(source, line, path, MISSING))
                continue
            name = identity(key, path, array_row[1] if array_row else -1, by_content)
            reading = array_row[0].reading if array_row else ""
            prior = _reusable(known[name], *evidence, reading) if name in known else None
            groups[name].append(len(rows))
            rows.append(Row._make((*fields, *evidence, fingerprint(features) if features else "", prior, ("added",))))
        survey.add(rows, self._run.spec)
        survey.counts["to_decode"] = sum(1 for row in rows if row.prior is None and row.path)
        for name, group in groups.items():
            if len(group) > 1:
                _note_repeats([rows[place] for place in group], survey)
            if name in known:
                _count_changes(rows, group, known.pop(name), survey.counts)
            else:
                survey.counts["added"] += len(group)
        survey.counts["removed"] += sum(1 for rest in known.values() for old in rest if old[2] and not old[1][-1])
        return rows, rejects, survey

    def _evidence(
        self, listed: list[tuple[Any, ...]], listings: dict[str, Version]
    ) -> list[tuple[int, int, str] | None]:
        """Each row's size, stamp and content id, or None if its file is missing."""

        def look(fields: tuple[Any, ...]) -> tuple[int, int, str] | None:
            path, array_row = fields[1], fields[-1]
            if not path:
                return 0, 0, ""
            if array_row:
                if path not in self._array_versions:
                    self._array_versions[path] = _version(path)
                version = self._array_versions[path]
            elif storage.is_remote(path) and not self._run.checksum:
                version = listings.get(path)
            else:
                version = _version(path)
            if version is None or not self._run.checksum or (version[0] > MAX_FILE_BYTES and not array_row):
                return version and (*version, "")
            try:
                return *version, content_id(self._arrays.read(*array_row) if array_row else storage.at(path).read(path))
            except FileNotFoundError:
                return None

        if self._run.checksum and listed:
            return storage.in_parallel(listed[0][1], look, listed)
        return [look(fields) for fields in listed]


def _version(path: str) -> Version | None:
    stat = storage.at(path).stat(path)
    return stat and stat[:2]


def _reusable(olds: list[Old], size: int, stamp: int, content: str, reading: str) -> tuple[int, list[Any]] | None:
    for old in olds:
        if old[3] and _is_same(old[1], size, stamp, content, reading):
            return old[:2]
    return None


def _is_same(entry: list[Any], size: int, stamp: int, content: str, reading: str) -> bool:
    if reading and reading != entry[_SOURCE_FORMAT]:
        return False
    if content and entry[_CONTENT]:
        return bool(content == entry[_CONTENT])
    return bool(stamp == entry[_STAMP] and size == entry[_SIZE])


def _note_repeats(group: list[Row], survey: Survey) -> None:
    splits: dict[str, set[str]] = defaultdict(set)
    for row in group:
        splits[row.path].add(row.split)
    survey.counts["repeated"] += len(group) - len(splits)
    for path in (path for path in splits if path and len(splits[path]) > 1):
        survey.counts["two_splits"] += 1
        survey.two_splits = sorted([*survey.two_splits, path])[:3]


def _count_changes(rows: list[Row], group: list[int], olds: list[Old], counts: Counter[str]) -> None:
    """Compare the rows and published records of one file, which may be listed several times."""
    records = [old for old in olds if old[2] and not old[1][-1]]
    places = [place for place in group if not ((prior := rows[place].prior) and prior[1][-1])]  # not still rejected
    if len(places) != len(records):
        counts["added" if len(places) > len(records) else "removed"] += abs(len(places) - len(records))
    is_repeated = len(places) > 1 or len(records) > 1
    for place, old in _paired(rows, places, records) if is_repeated else zip(places, records, strict=False):
        row = rows[place]
        changes = _changes(row, old, is_repeated)
        for change in changes:
            counts[change] += 1
        if row.prior is None:
            rows[place] = row._replace(changes=changes)


def _paired(rows: list[Row], places: list[int], records: list[Old]) -> list[tuple[int, Old]]:
    """Equal rows and records first, then the rest in an order that ignores the list's."""
    waiting: dict[tuple[Any, ...], list[Old]] = defaultdict(list)
    for old in records:
        waiting[old[2], str(old[1][_LABEL]), old[1][_EXTRAS], old[1][_SIZE]].append(old)
    pairs, unpaired = [], []
    facts = ((rows[at].split, str(listed_label(rows[at].label)), rows[at].extras, rows[at].size) for at in places)
    for known, place in sorted(zip(facts, places, strict=True)):
        if waiting.get(known):
            pairs.append((place, waiting[known].pop()))
        else:
            unpaired.append(place)
    return pairs + list(zip(unpaired, (old for known in sorted(waiting) for old in waiting[known]), strict=False))


def _changes(row: Row, old: Old, is_repeated: bool) -> tuple[str, ...]:
    _, entry, split, _ = old
    if row.prior is None:
        is_edited = not _is_same(entry, row.size, row.stamp, row.content, row.reading)
    else:  # a build that did not publish may have decoded the edit already
        is_edited = row.prior[1][_CONTENT] != entry[_CONTENT] and not is_repeated
    is_relabelled: bool = row.extras != entry[_EXTRAS] or (
        row.label != entry[_LABEL] and listed_label(row.label) != entry[_LABEL]
    )
    return ("edited",) * is_edited + ("relabelled",) * is_relabelled + ("moved",) * (row.split != split)
