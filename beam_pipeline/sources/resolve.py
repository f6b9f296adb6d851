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
from beam_pipeline.sources.description import Description, with_paths
from beam_pipeline.sources.detect import across_sources, tars, upgrade
from beam_pipeline.sources.detect.flags import check_flags
from beam_pipeline.sources.detect.kinds import describe_sources
from beam_pipeline.sources.detect.last_build import LastBuild, Recorded, flags_of
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument, Context
from beam_pipeline.sources.options import ReadOptions, is_mask_suffix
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


class _Call(NamedTuple):
    """What the user said, or would say with some answers."""

    named: list[Named]
    options: ReadOptions
    answers: tuple[str, ...] = ()  # in words
    changed: Mapping[str, Any] = {}  # the flags that they set


class _Outcome(NamedTuple):
    call: _Call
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
    last_build: LastBuild | None = None,
    setup: ArchiveSetup | None = None,
    is_rebuild: bool = False,
) -> Reading:
    setup = setup or ArchiveSetup(encoding=options.list_encoding, build=uuid.uuid4().hex)
    before, context = archives.setup.set(setup), Context(out, last_build or LastBuild())
    try:
        with changes.keeping_first_looks():
            reading = _Resolver(context, is_rebuild).resolve(_Call(named, options))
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
        self._failures: list[str] = []  # of the answers that were tried

    def resolve(self, call: _Call) -> Reading:
        try:
            return self._read(call)
        except Ambiguous as error:
            question = error
        outcomes = list(self._outcomes(call, question, _MAX_DEPTH))
        distinct: dict[str, _Outcome] = {}
        for outcome in outcomes:
            if outcome.reading and not question.always_asks and self._is_as_before(outcome, call):
                return outcome.reading
            distinct.setdefault(outcome.result, outcome)
        choices = filter(None, map(_as_choice, distinct.values()))
        if offered := list(itertools.islice(choices, _MAX_CHOICES)):
            raise Question(str(question), question.evidence, offered)
        raise DataError("; ".join([str(question), *question.evidence, *self._failures[:1]]))

    def _read(self, call: _Call) -> Reading:
        named = [one._replace(description=with_paths(one.description, storage.absolute)) for one in call.named]
        found = across_sources.adjusted(describe_sources(named, call.options, self._context), call.options)
        if not self._is_rebuild:  # there, the flags are those of a build that has run
            check_flags(named, call.options, found, is_first_build=self._context.last_build.is_empty)
        sources = across_sources.open_sources(found, call.options, self._context)
        recorded, checked = [], set()
        for (argument, _), source in zip(found, sources, strict=True):
            if argument.path not in checked:  # the first of its sources speaks for it
                upgrade.check_no_labels_were_dropped(argument, source)
                checked.add(argument.path)
            recorded.append(_recorded(argument, source.description, named[argument.origin]))
        return Reading(sources, recorded)

    def _outcomes(self, call: _Call, question: Ambiguous, depth: int) -> Iterator[_Outcome]:
        """What each answer leads to, in the first of its spellings that works."""
        for answer in question.answers:
            for answered in _with_answer(call, answer, question.origin):
                is_new = (answered.named, answered.options) != (call.named, call.options)
                if is_new and (found := self._try(answered, answer, depth)):
                    yield from (one._replace(needs_user=one.needs_user or question.needs_user) for one in found)
                    break

    def _try(self, call: _Call, answer: Answer, depth: int) -> list[_Outcome]:
        """An answer that fails has no outcome, and one that asks again is answered in turn."""
        if self._trials_left <= 0:
            return []
        self._trials_left -= 1
        try:
            return [_Outcome(call, self._read(call))]
        except Ambiguous as again:
            given = {*answer.options, *call.changed}
            if again.always_asks and any(one.options.keys() & given for one in again.answers):
                return []  # one of the answers has no effect
            return list(self._outcomes(call, again, depth - 1)) if depth > 1 else [_Outcome(call, None)]
        except (DataError, UsageError) as error:
            self._failures.append(f"if {answer.reading}, then {error}")
            return []

    def _is_as_before(self, outcome: _Outcome, call: _Call) -> bool:
        """The last build answers a question if it was given that answer, and the reading is still the same."""
        assert outcome.reading
        last_build = self._context.last_build
        if last_build.summaries:
            return not outcome.needs_user and upgrade.summaries_confirm(last_build, *outcome.reading)
        return last_build.confirms(outcome.reading.recorded, {storage.absolute(one.name) for one in call.named})


def _as_choice(outcome: _Outcome) -> Choice | None:
    """None, if most of the first rows would be rejected. If some would, the choice allows for them and says so."""
    call, sources = outcome.call, outcome.reading.sources if outcome.reading else []
    try:
        rows = [list(itertools.islice(source.listed_images(), _TRIED_ROWS)) for source in sources[:_TRIED_SOURCES]]
    except DataError:
        return None
    tried, rejected = sum(map(len, rows)), sum(_is_rejected(row) for some in rows for row in some)
    if rejected * 2 > tried:
        return None
    reading, flags = ", and ".join(dict.fromkeys(call.answers)), dict(call.changed)
    if rejected and not call.options.max_rejects:
        is_whole = len(sources) <= _TRIED_SOURCES and all(len(some) < _TRIED_ROWS for some in rows)
        flags["max_rejects"] = str(rejected) if is_whole else f"{math.ceil(200 * rejected / tried)}%"
        reading += f" ({rejected:,} of {tried:,} tried rows are then left out)"
    return Choice(reading, [one.as_given() for one in call.named], flags, [])


def _is_rejected(row: Sample) -> bool:
    mask_path = row.annotation.mask if row.annotation and row.mask is None else ""
    return bool(row.problem or (mask_path and not storage.exists(mask_path)))


def _recorded(argument: Argument, description: Description, given: Named) -> Recorded:
    options, keeps_train = argument.options, bool(argument.split and not given.split)
    source = storage.absolute(given.name)
    return Recorded(source, flags_of(options), description, options.ignored, given.split, keeps_train)


def _with_answer(call: _Call, answer: Answer, origin: int | None) -> Iterator[_Call]:
    """Its options as flags for all the sources, and else for the source in question alone."""
    answers, flags = (*call.answers, answer.reading), _added(answer, vars(call.options))
    before, subjects, after = call.named, [], []
    if origin is not None:
        before, subject, after = call.named[:origin], call.named[origin], call.named[origin + 1 :]
        subjects = [one._replace(own_options=subject.own_options | one.own_options) for one in answer.sources]
        subjects = subjects or [subject]
    named = [*before, *subjects, *after]
    is_for_any = is_mask_suffix(flags.get("masks")) or not flags.keys() & _OF_ONE_SOURCE
    if len(named) == 1 or origin is None or is_for_any:
        yield _Call(named, dataclasses.replace(call.options, **flags), answers, {**call.changed, **flags})
    if subjects and flags and flags.keys() <= set(READING_OPTIONS):
        for place, one in enumerate(subjects):
            added = _added(answer, vars(call.options) | one.own_options)
            subjects[place] = one._replace(own_options=one.own_options | added)
        yield _Call([*before, *subjects, *after], call.options, answers, call.changed)


def _added(answer: Answer, options: Mapping[str, Any]) -> dict[str, Any]:
    """The answer's options. A repeatable flag keeps the values that it has."""
    added = dict(answer.options)
    for name, new in answer.options.items():
        old = options[name]
        if isinstance(new, dict) and new:
            added[name] = {**old, **new}
        elif isinstance(new, list):
            added[name] = list(dict.fromkeys([*([old] if isinstance(old, str) else old), *new]))
    return added
