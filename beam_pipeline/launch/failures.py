"""Find the real cause in what a runner says of a failed job."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from beam_pipeline import errors
from beam_pipeline.errors import DataError, ShardwrightError

_OUR_ERROR = re.compile(r"beam_pipeline\.errors\.(\w+): (.*?)(?: \[while running |\nTraceback|\n\n|\n\t|\Z)", re.S)
_STEP = re.compile(r" \[while running '.*?'\]")  # Beam adds it to an error's first argument, which may not be its last
_ANY_ERROR = re.compile(r"^[\w.]*(?:Error|Exception)\b.*", re.M)
# Asked to split a bundle that has just failed, a worker wraps the cause in this, and Prism may report it first.
_WRAPPING = re.compile(r"^RuntimeError: (Original Exception: |Bundle processing associated with .*)", re.M)


@contextmanager
def in_own_words() -> Iterator[None]:
    """Runners wrap a step's error, or pass on only its text."""
    try:
        yield
    except Exception as error:
        raise _cause(error) from error


def unshared_disk(place: str) -> ShardwrightError:
    return ShardwrightError(
        f"the job ended without an error, but its output is not in {place}. Workers that do not share this disk "
        "write to their own; use gs://, or a folder that every machine mounts at the same path"
    )


def _cause(error: BaseException) -> ShardwrightError:
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or link.__context__
    for link in chain:
        if isinstance(link, ShardwrightError):
            return _of_kind(type(link).__name__, _STEP.sub("", str(link)))
    if isinstance(error, grpc.Call):
        return ShardwrightError(f"the connection failed: {error.code().name.lower().replace('_', ' ')}")
    if found := _OUR_ERROR.findall(str(error)):
        return _of_kind(*found[-1])
    named = _ANY_ERROR.findall(_WRAPPING.sub("", str(error)))
    last = named[-1] if named else f"{type(error).__name__}: {error}"
    return ShardwrightError(f"the job failed: {last.strip()[:2000]} (--verbose shows the runner's log)")


def _of_kind(name: str, message: str) -> ShardwrightError:
    kind: type[ShardwrightError] = getattr(errors, name, DataError)
    return kind(message.strip())
