"""What a row shares with the old records that it might reuse, wherever its file has moved to."""

import zlib
from collections.abc import Iterable

import numpy as np

from beam_pipeline.model.refs import BY_CONTENT, NO_ROW
from beam_pipeline.model.rows import Rows
from beam_pipeline.model.table import Integers, integers


def image_names(keys: Iterable[str], paths: Iterable[str], rows: Iterable[int], contents: Iterable[str]) -> list[str]:
    return [
        content if row == BY_CONTENT else (path if path and row == NO_ROW else key).rpartition("/")[2]
        for key, path, row, content in zip(keys, paths, rows, contents, strict=True)
    ]


def names_of(rows: Rows) -> list[str]:
    return image_names(rows.key.tolist(), rows.path.tolist(), rows.row.tolist(), rows.content.tolist())


def comparable_sizes(sizes: Integers, rows: Integers) -> Integers:
    """The size of a file that holds many images says nothing of one of them."""
    return np.where(rows == NO_ROW, sizes, -1)


def buckets_of(names: Iterable[str], buckets: int) -> Integers:
    return integers([zlib.crc32(name.encode("utf-8", "surrogatepass")) for name in names]) % buckets
