"""From the sources that the user named to readers, or else to a question whose answers have been tried."""

import dataclasses
import itertools
import math
import uuid
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from beam_pipeline import storage
from beam_pipeline.errors import Choice, DataError, Question, UsageError
from beam_pipeline.model.annotation import SEGMENTATION
from beam_pipeline.model.sample import Sample
from beam_pipeline.sources.arguments import READING_OPTIONS, Named
from beam_pipeline.sources.description import with_paths
from beam_pipeline.sources.detect import tars, together, upgrade
from beam_pipeline.sources.detect.flags import check_flags
from beam_pipeline.sources.detect.kinds import Described, describe_sources
from beam_pipeline.sources.detect.memory import Memory, Recorded, flags_of
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Context
from beam_pipeline.sources.options import ReadOptions, is_mask_suffix
from beam_pipeline.sources.read.kinds import open_source
from beam_pipeline.sources.read.source import Source
from beam_pipeline.storage import archives, changes
from beam_pipeline.storage.archives import ArchiveSetup

_MAX_DEPTH = 4  # of questions that follow one another
_MAX_TRIALS = 120
_MAX_CHOICES = 24
_TRIED_ROWS, _TRIED_SOURCES = 200, 4
_OF_ONE_SOURCE = {"root", "masks", "labels", "path_pattern", "replace_prefix"}


class Reading(NamedTuple):
    sources: list[Source]
    recorded: list[Recorded]  # one for each source

    @property
    def schema(self) -> str | None:
        """That the annotations need."""
        return next((source.schema for source in self.sources if source.schema), None)

    @property
    def forbids_turning(self) -> bool:
        """Boxes in records lie on the pixels as they are stored."""
        return all(source.forbids_turning for source in self.sources)


class _Request(NamedTuple):
    """What the user said, or would say with some answers."""

    named: list[Named]
    options: ReadOptions
    readings: tuple[str, ...] = ()
    changed: Mapping[str, Any] = {}


class _Outcome(NamedTuple):
    call: _Request
    reading: Reading | None  # none: it asks again
    needs_user: bool = False  # as one of the questions on the way did

    @property
    def result(self) -> str:
        """Answers with the same result are one choice."""
        if self.reading is None:
            return str(self.call)
        return str([self.call.options.mask_values, *(source.description for source in self.reading.sources)])


def resolve_sources(
    named: list[Named],
    options: ReadOptions,
    out: str = "",
    memory: Memory | None = None,
    setup: ArchiveSetup | None = None,
    is_rebuild: bool = False,
) -> Reading:
    setup = setup or ArchiveSetup(encoding=options.list_encoding, build=uuid.uuid4().hex)
    before, context = archives.setup.set(setup), Context(out, memory or Memory())
    try:
        with changes.keeping_first_looks():
            reading = _Resolver(context, is_rebuild).resolve(_Request(named, options))
            for source in reading.sources:
                paths = list(dict.fromkeys(source.files_read()))
                source.seen = dict(zip(paths, storage.in_parallel(source.path, changes.look_at, paths), strict=True))
    finally:
        archives.setup.reset(before)
    for number, source in enumerate(reading.sources):
        source.number, source.archives, source.output = number, setup if setup.used else None, out
        source.wants_outlines = options.instance_masks or options.schema == SEGMENTATION
        source.class_aliases = options.class_aliases
        source.check_description = tars.check_of(source.description, context)
    return reading


class _Resolver:
    def __init__(self, context: Context, is_rebuild: bool) -> None:
        self._context, self._is_rebuild, self._trials_left = context, is_rebuild, _MAX_TRIALS

    def resolve(self, call: _Request) -> Reading:
        try:
            return self._read(call)
        except Ambiguous as error:
            question = error
        outcomes = list(self._outcomes(call, question, _MAX_DEPTH))
        for outcome in outcomes if question.may_be_recalled else ():
            if outcome.reading and self._is_as_before(outcome.reading, outcome.needs_user, call):
                return outcome.reading
        distinct: dict[str, _Outcome] = {}
        for outcome in outcomes:
            distinct.setdefault(outcome.result, outcome)
        if not (choices := list(itertools.islice(filter(None, map(_as_choice, distinct.values())), _MAX_CHOICES))):
            raise DataError("; ".join([str(question), *question.evidence]))
        raise Question(str(question), question.evidence, choices)

    def _read(self, call: _Request) -> Reading:
        named, options, memory = call.named, call.options, self._context.memory
        pinned = [one._replace(description=with_paths(one.description, storage.absolute)) for one in named]
        found = together.with_groups(together.with_objects_alike(describe_sources(pinned, options, self._context)))
        if options.is_divided:
            found = together.with_rows_to_divide(found)
        if not self._is_rebuild:  # there, the flags are those of a build that has run
            check_flags(named, options, found, is_first_build=memory.is_empty)
        sources = together.with_distinct_ids([open_source(description) for _, description in found], options.is_divided)
        together.check_together(sources, options)
        for argument, _ in found:
            if summary := memory.summaries.get(argument.path):
                own = [source for source, (other, _) in zip(sources, found, strict=True) if other is argument]
                upgrade.check_nothing_was_dropped(argument, summary, own)
        return Reading(sources, [_recorded(pair, source, named) for pair, source in zip(found, sources, strict=True)])

    def _outcomes(self, call: _Request, question: Ambiguous, depth: int) -> Iterator[_Outcome]:
        """What each answer leads to. An answer that fails is left out, and one that asks again is answered in turn."""
        for answer in question.answers:
            for answered in _with_answer(call, answer, question.origin):
                if self._trials_left <= 0 or answered[:2] == call[:2]:
                    continue
                self._trials_left -= 1
                try:
                    found = [_Outcome(answered, self._read(answered))]
                except Ambiguous as again:
                    given = {*answer.options, *answered.changed}
                    if not again.may_be_recalled and any(one.options.keys() & given for one in again.answers):
                        continue  # one of the answers has no effect
                    found = (
                        list(self._outcomes(answered, again, depth - 1)) if depth > 1 else [_Outcome(answered, None)]
                    )
                except (DataError, UsageError):
                    continue
                if found:
                    yield from (one._replace(needs_user=one.needs_user or question.needs_user) for one in found)
                    break

    def _is_as_before(self, reading: Reading, needs_user: bool, call: _Request) -> bool:
        """The last build answers a question if it was given that answer, and the reading is still the same."""
        memory = self._context.memory
        if not memory.summaries:
            old_paths = {one.description.path for one in memory.recorded}
            named = {storage.absolute(one.name) for one in call.named}
            new = [one for one in reading.recorded if one not in memory.recorded]
            are_additions = all(one.source in named and one.description.path not in old_paths for one in new)
            return (
                are_additions
                and len(new) < len(reading.recorded)
                and all(_said(one) in map(_said, memory.recorded) for one in new)
            )
        summaries = [
            memory.summaries.get(source.path) or memory.summaries.get(one.source)
            for source, one in zip(*reading, strict=True)
        ]
        return not needs_user and all(
            one and upgrade.agrees(one, source) for one, source in zip(summaries, reading.sources, strict=True)
        )


def _as_choice(outcome: _Outcome) -> Choice | None:
    """None, if most of the first rows would be rejected. If some would, the choice allows for them and says so."""
    call, sources = outcome.call, outcome.reading.sources if outcome.reading else []
    choice = Choice(
        ", and ".join(dict.fromkeys(call.readings)), [one.as_given() for one in call.named], dict(call.changed), []
    )
    try:
        rows = [list(itertools.islice(source.listed_images(), _TRIED_ROWS)) for source in sources[:_TRIED_SOURCES]]
    except DataError:
        return None
    tried, rejected = sum(map(len, rows)), sum(_is_rejected(row) for some in rows for row in some)
    if not rejected or (call.options.max_rejects and rejected * 2 <= tried):
        return choice
    if rejected * 2 > tried:
        return None
    is_whole = len(sources) <= _TRIED_SOURCES and all(len(some) < _TRIED_ROWS for some in rows)
    limit = str(rejected) if is_whole else f"{math.ceil(200 * rejected / tried)}%"
    reading = f"{choice.reading} ({rejected:,} of {tried:,} tried rows are then left out)"
    return choice._replace(reading=reading, options=choice.options | {"max_rejects": limit})


def _is_rejected(row: Sample) -> bool:
    mask_path = row.annotation.mask if row.annotation and row.mask is None else ""
    return bool(row.problem or (mask_path and not storage.exists(mask_path)))


def _recorded(found: Described, source: Source, named: list[Named]) -> Recorded:
    argument, _ = found
    given = named[argument.origin]
    description: Any = source.description
    flags, keeps_train = flags_of(argument.options), bool(argument.split and not given.split)
    return Recorded(
        storage.absolute(given.name), flags, description, argument.options.ignored, given.split, keeps_train
    )


def _said(one: Recorded) -> object:
    return one.source, one.flags, one.ignore, one.split


def _with_answer(call: _Request, answer: Answer, origin: int | None) -> Iterator[_Request]:
    """Its options as flags for all the sources, and else for the source in question alone."""
    named, readings = list(call.named), (*call.readings, answer.reading)
    places = range(0) if origin is None else range(origin, origin + max(1, len(answer.sources)))
    if origin is not None and answer.sources:
        old = named[origin]
        named[origin : origin + 1] = [
            one._replace(own_options=old.own_options | one.own_options) for one in answer.sources
        ]
    is_for_any = is_mask_suffix(answer.options.get("masks")) or not answer.options.keys() & _OF_ONE_SOURCE
    if len(named) == 1 or origin is None or is_for_any:
        changed = {name: _added(getattr(call.options, name), value) for name, value in answer.options.items()}
        yield _Request(named, dataclasses.replace(call.options, **changed), readings, {**call.changed, **changed})
    if places and answer.options and answer.options.keys() <= set(READING_OPTIONS):
        named = list(named)
        for place in places:
            own = named[place].own_options
            added = {
                name: _added(own.get(name, getattr(call.options, name)), value)
                for name, value in answer.options.items()
            }
            named[place] = named[place]._replace(own_options=own | added)
        yield _Request(named, call.options, readings, call.changed)


def _added(old: Any, new: Any) -> Any:
    """A repeatable flag keeps the values that it has."""
    if isinstance(new, dict) and new:
        return {**old, **new}
    if isinstance(new, list):
        return list(dict.fromkeys([*([old] if isinstance(old, str) else old), *new]))
    return new
