"""The records of a batch of rows, in order: copied from old shards where that is possible, and else decoded."""

from collections.abc import Generator, Iterator
from contextlib import closing

from beam_pipeline.errors import Rejected
from beam_pipeline.images.pool import DecoderPool
from beam_pipeline.model.recipe import Encoded
from beam_pipeline.model.refs import Form
from beam_pipeline.model.rows import OldRecord, Row
from beam_pipeline.steps.encode import Encoder, Made, RowTask
from beam_pipeline.steps.plan import Plan
from beam_pipeline.steps.reuse import stored_images

_BATCH_SOURCE_BYTES = 2 << 20
_BATCH_OUTPUT_BYTES = 3 << 20
_BATCH_ROWS = 256
_REMOTE_BATCH_ROWS = 32


class RecordSupply:
    """Several threads may ask for records at once."""

    def __init__(self, plan: Plan, workers: int) -> None:
        recipe, is_remote = plan.spec.recipe(plan.form), plan.counts.remote > 0
        if plan.form is Form.NONE or (plan.form is Form.PIXELS and recipe.only_copies):
            workers = 1  # sending these rows to a decoder would cost more than it saves
        self.workers = workers
        self._encoder = Encoder(plan.layouts, recipe)
        self._pool = DecoderPool(self._encoder, workers, is_remote)
        self._batch_rows = _REMOTE_BATCH_ROWS if is_remote else _BATCH_ROWS
        if plan.spec.instance_masks:  # these take longer than their image
            self._batch_rows = min(self._batch_rows, 8)
        if recipe.size:
            self._batch_rows = min(self._batch_rows, max(1, _BATCH_OUTPUT_BYTES // (recipe.size.area * 3)))

    def records(self, rows: list[Row]) -> Generator[Made, None, None]:
        new = [row for row in rows if row.needs_decoding]
        if len(new) == len(rows):
            return self._decode(rows)
        return self._mixed(rows, new)

    def _mixed(self, rows: list[Row], new: list[Row]) -> Generator[Made, None, None]:
        wanted = [old for row in rows if not row.needs_decoding for old in _old_images(row)]
        with closing(self._decode(new)) as decoded, closing(stored_images(wanted)) as copied:
            for row in rows:
                if row.needs_decoding:
                    yield next(decoded)
                elif made := self._reuse(row, copied):
                    yield made
                else:
                    yield from self._decode([row])

    def _reuse(self, row: Row, copied: Iterator[Encoded | None]) -> Made | None:
        """None if the old record is damaged."""
        images = [image for _ in _old_images(row) if (image := next(copied))]
        if (old := row.image.old) and old.entry.is_reject:
            return self._encoder.rejected(row, old.entry.reason)
        if len(images) < len(row.slots):
            return None
        try:
            return self._encoder.record(row, images)
        except Rejected as reason:  # its annotations no longer fit it
            return self._encoder.rejected(row, str(reason))

    def _decode(self, rows: list[Row]) -> Generator[Made, None, None]:
        return self._pool.map(map(self._tasks, self._batches(rows)))

    def _batches(self, rows: list[Row]) -> Iterator[list[Row]]:
        start = held = 0
        for end, row in enumerate(rows, 1):
            for slot in row.slots:
                held += slot.source_bytes
            if held >= _BATCH_SOURCE_BYTES or end - start >= self._batch_rows or end == len(rows):
                yield rows[start:end]
                start, held = end, 0

    def _tasks(self, rows: list[Row]) -> list[RowTask]:
        inputs, tasks = self._encoder.inputs, [RowTask(row) for row in rows]
        read_here = [task for task in tasks if not inputs.is_cheap_to_open(task.row.image.ref)]
        reads = inputs.read([slot for task in read_here for slot in task.row.slots])
        for task in read_here:
            task.fetched = [next(reads) for _ in task.row.slots]
        return tasks

    def stop(self) -> None:
        """End the decoders, so that threads which wait for them give up."""
        self._pool.close()

    def close(self) -> None:
        self.stop()
        self._encoder.inputs.close()


def _old_images(row: Row) -> list[OldRecord]:
    return [slot.old for slot in row.slots if slot.old and not slot.old.entry.is_reject]
