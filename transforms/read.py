"""Sources to Samples."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam import PCollection
from apache_beam.pvalue import AsIter, AsSingleton

from beam_pipeline.model.own_annotations import with_own_annotations, with_public_annotations
from beam_pipeline.model.sample import Listed, Sample
from beam_pipeline.sources.arguments import Sources, named_sources
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read import parts
from beam_pipeline.sources.read.joined import JoinedSource
from beam_pipeline.sources.read.parts import Piece
from beam_pipeline.sources.read.source import Source
from beam_pipeline.sources.resolve import resolve_sources
from beam_pipeline.transforms.common import Concatenate, FlatMap, Just, Map, Step, declared
from beam_pipeline.transforms.shuffle import Gather, Scatter, Spread

_BATCH = 1024


class ReadSources(Step):
    """`is_parallel` says that the runner has several workers, so that dividing a large source is worth a pass."""

    def __init__(self, sources: list[Source], is_parallel: bool = True) -> None:
        super().__init__()
        self._sources, self._is_parallel = sources, is_parallel

    def expand(self, begin: beam.pvalue.PBegin) -> PCollection[Listed]:
        joined = [source for source in self._sources if isinstance(source, JoinedSource)]
        read = [begin | f"Join{source.number}" >> _ReadJoined(source) for source in joined]
        if plain := [source for source in self._sources if not isinstance(source, JoinedSource)]:
            read.append(begin | _ReadParts(plain, self._is_parallel))
        return read[0] if len(read) == 1 else tuple(read) | Concatenate()


class _ReadJoined(Step):
    def __init__(self, source: JoinedSource[Any]) -> None:
        super().__init__()
        self._source = source

    def expand(self, begin: beam.pvalue.PBegin) -> PCollection[Listed]:
        pieces = begin | Just([self._source]) | Map(parts.first_pieces, True) | Spread()
        return pieces | Scatter(parts.keyed_fragments) | Gather() | FlatMap(parts.assembled, self._source)


class _ReadParts(Step):
    def __init__(self, sources: list[Source], is_parallel: bool) -> None:
        super().__init__()
        self._sources, self._is_parallel = sources, is_parallel

    def expand(self, begin: beam.pvalue.PBegin) -> PCollection[Listed]:
        pieces: PCollection[list[Piece]] = begin | Just(self._sources) | Map(parts.first_pieces, self._is_parallel)
        rounds = max(source.rounds for source in self._sources) if self._is_parallel else 0
        if not rounds:
            is_one = len(self._sources) == 1 and not self._sources[0].has_parts
            return pieces | (FlatMap(iter) if is_one else Spread()) | FlatMap(parts.read_piece)
        for left in reversed(range(rounds)):
            pieces = pieces | f"Deal{left}" >> Spread() | f"Refine{left}" >> Map(parts.refined, left)
        measures = pieces | FlatMap(iter) | Map(parts.measure_of)
        numbered = begin | "Once" >> Just(None) | Map(parts.numbered, AsIter(measures))
        return pieces | Spread() | FlatMap(parts.read_numbered, AsSingleton(numbered))


class ReadSamples(Step):
    """Yield a `Sample` for each row of label lists, folders, globs and arrays.

    `sources` and the keyword arguments are those of `build`, as far as they concern reading. A row that cannot be
    read is a Sample whose `problem` is set; `WriteDataset` and `EncodeExamples` turn those into rejects.
    """

    def __init__(self, sources: Sources, **options: Any) -> None:
        super().__init__()
        self._options = ReadOptions(**options)
        self._sources = resolve_sources(named_sources(sources), self._options).sources

    def expand(self, begin: beam.pvalue.PBegin) -> PCollection[Sample]:
        return declared(begin | ReadSources(self._sources) | FlatMap(_public_samples), Any)


def _public_samples(listed: Listed) -> Iterator[Sample]:
    return map(with_public_annotations, listed.samples)


def reading_options(samples: PCollection[Sample]) -> Iterator[ReadOptions]:
    """Those of each `ReadSamples` that these samples come from, through whatever steps lie between."""
    waiting, seen = [samples.producer], set()
    while waiting:
        applied = waiting.pop()
        if applied is None or id(applied) in seen:
            continue
        seen.add(id(applied))
        if isinstance(applied.transform, ReadSamples):
            yield applied.transform._options
        waiting += [applied.parent, *(getattr(source, "producer", None) for source in applied.inputs)]


def _weight(sample: object) -> int:
    return 1 + int(getattr(sample, "image_bytes", 0)) * _BATCH // parts.BATCH_BYTES


def _own_samples(samples: list[Sample]) -> Listed:
    return Listed(list(map(with_own_annotations, samples)))


class BatchSamples(Step):
    """A user's own samples, in the batches that the steps take."""

    def expand(self, samples: PCollection[Sample]) -> PCollection[Listed]:
        return (
            samples
            | beam.BatchElements(_BATCH, _BATCH, element_size_fn=_weight).with_output_types(Any)
            | Map(_own_samples)
        )
