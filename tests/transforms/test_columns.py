import random

import numpy as np
import pytest

from beam_pipeline import Sample, Spec
from beam_pipeline.model import placement
from beam_pipeline.model.refs import ImageRef
from beam_pipeline.model.rows import Images, Row, Rows
from beam_pipeline.steps.admit.check import Checker
from beam_pipeline.steps.packing import Group, pack_table


def test_the_columns_are_the_fields_of_one_row():
    for table, one in ((Images, ImageRef), (Rows, Row)):
        assert tuple(vars(table.joined([]))) == one.__struct_fields__


def test_rows_cross_a_shuffle_as_they_are():
    labels = [1, 1.0, -0.0, 0.0, (1,), (1.0, 2.0), (), "a", b"a", None] * 6
    samples = [Sample(str(line), "p\udc80", label, line=line) for line, label in enumerate(labels)]
    rows, problems = Checker(Spec()).check(samples)
    packed = list(pack_table(rows, rows.line % 7))
    back = Rows.joined(Group("", [batch for _, batch in packed]).items()).each()
    assert not problems and [key for key, _ in packed] == list("0123456")
    assert sorted((row.line, row.path, repr(row.label)) for row in back) == [
        (sample.line, sample.path, repr(sample.label)) for sample in samples
    ]


@pytest.mark.parametrize("shards", [1, 3, 1000, 99_999])
def test_shards_are_found_as_with_whole_numbers(shards):
    rng = random.Random(shards)
    edges = [
        -(-(number << 64) // shards) - step for number in rng.choices(range(1, shards + 1), k=99) for step in (0, 1)
    ]
    hashes = [0, *(edge for edge in edges if edge < 2**64), *(rng.getrandbits(64) for _ in range(99))]
    found = placement.shards_of_hashes(np.array(hashes, np.uint64), shards)
    assert found.tolist() == [one * shards >> 64 for one in hashes]
