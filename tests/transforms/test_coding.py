import pytest

from beam_pipeline.model.entry import Entry
from beam_pipeline.model.refs import ImageRef
from beam_pipeline.model.rows import OldFile, OldRecord, Row, Slot
from beam_pipeline.model.sample import Reject
from beam_pipeline.steps.match.match import Matched
from beam_pipeline.transforms.coding import frozen, thawed

FILE = OldFile(0, "shard", 1, 1)


def row(number, slots):
    old = OldRecord(FILE, Entry(str(number), "p", -1, 1, 2, "c", [number], ""), None, True) if number % 3 else None
    return Row(f"{number}\udc80", (number,), "train", {}, "", "s", 0, number, (Slot(ImageRef("p"), old=old),) * slots)


@pytest.mark.parametrize("slots", [lambda _: 1, lambda _: 0, lambda number: number % 3])
def test_batches_come_back_equal_and_in_order(slots):
    rows = [row(number, slots(number)) for number in range(60)]
    mixed = [item for one in rows for item in (one, Reject("s", one.line, "", "why"), None)]
    for value in (rows, mixed, Matched(rows)):
        assert thawed(frozen(value)) == value
