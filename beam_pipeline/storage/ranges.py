"""List a bucket by ranges of names, so that no worker has to page through all of it."""

import bisect
import itertools
import os
from collections.abc import Iterator

from beam_pipeline import storage
from beam_pipeline.storage.base import PAGE, Stat

_MOST_CUTS = 128
_WORTH_A_PAGE = 4  # wanted files in it
_ASKED_SINGLY = 256


def cuts_after(folder: str, first: str, last: str, stop: str | None) -> list[str]:
    """Names that divide the rest of a range, after a listing that ran from `first` to `last`.

    Each cut costs one request, which skips all names that begin like the last one found. The first ranges are about
    as long as that listing was, and later ones longer.
    """
    store = storage.at(folder)
    cuts: list[str] = []
    name, depth = last, _shared(first, last)
    while len(cuts) < _MOST_CUTS:
        beginning = name[: depth + 1]
        found = next(store.walk_range(folder, beginning + storage.LAST_CHARACTER, stop), None)
        if found is None:
            break
        following, _ = found
        name, depth = following, min(depth, _shared(name, following))
        cuts.append(name)
    return cuts


def _shared(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 (by character)


def stats_of(paths: list[str]) -> Iterator[tuple[str, Stat]]:
    """Those of these files that exist. They are sorted, and lie in one bucket.

    One request lists a thousand files, whatever folders they are in. Where few of those are wanted, each is asked for.
    """
    folder = storage.parent(os.path.commonprefix([paths[0], paths[-1]]))  # noqa: RUF071 (commonpath spoils a URL)
    store, names = storage.at(folder), [path[len(folder) + 1 :] for path in paths]
    done = 0
    while done < len(names):
        page = dict(itertools.islice(store.walk_range(folder, names[done], names[-1] + " "), PAGE))
        reached = bisect.bisect_right(names, max(page)) if len(page) == PAGE else len(names)
        yield from ((f"{folder}/{name}", page[name]) for name in names[done:reached] if name in page)
        if reached - done < _WORTH_A_PAGE:
            singles = paths[reached : reached + _ASKED_SINGLY]
            stats = storage.in_parallel(folder, store.stat, singles)
            yield from ((path, stat) for path, stat in zip(singles, stats, strict=True) if stat)
            reached += len(singles)
        done = reached
