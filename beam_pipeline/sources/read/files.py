"""What a file in a folder is: an image, something that is known not to matter, or something that must be read."""

import fnmatch
import functools
import re
from collections.abc import Callable, Iterator

from beam_pipeline import storage
from beam_pipeline.errors import Rejected, StorageError
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.names import is_clutter
from beam_pipeline.sources.read.dialect import mentions_image
from beam_pipeline.sources.read.text import text_encoding
from beam_pipeline.sources.values import is_number

_NO_IMAGE = re.compile(r"\.(txt|csv|tsv|jsonl?|xml|md|py|zip|np[yz]|tfrecord|idx|cls|parquet|ya?ml|mat)\Z", re.I)
_DOCUMENTS = "licen[cs]es?|copying|copyright|notice|citation|authors|changelog|requirements|makefile"
_HARMLESS = re.compile(
    rf"(?:^|/)(readme([.-][^/]*)?|({_DOCUMENTS})(-[a-z0-9.]+)?(\.txt)?)(?<!\.json)(?<!\.xml)(?<!\.csv)\Z"
    r"|(?:^|/)(sample_?submission[^/]*|(md5|sha\d*)sums?[^/]*|dataset_infos?\.json|dataset-metadata\.json)\Z"
    r"|\.(md|rst|pdf|html?|docx?|bib|cff|py|pyc|ipynb|sh|bat|m|r|cfg|ini|toml|log|url|lnk|cache|md5|sha\d+)\Z"
    r"|\.(names|pbtxt|idx)\Z|~\Z|:Zone\.Identifier\Z",  # class lists, indexes of records, and what editors leave
    re.I,
)
_NOTE_BYTES = 1 << 16
_MAX_FACTS = 20


def is_image_file(path: str) -> bool:
    """A file named as an image is a sample, to be rejected if it is none; any other is judged by its content."""
    if has_image_extension(path):
        return not storage.is_special(path)  # reading a FIFO would wait for ever
    if _NO_IMAGE.search(path) or storage.is_special(path):
        return False
    try:
        return bool(image_format(storage.at(path).read(path, 0, 64)))
    except FileNotFoundError:
        return False
    except Rejected:  # a member that cannot be read, and may be an image
        return "." not in storage.base_name(path)


def has_harmless_name(path: str) -> bool:
    """Documents, code, class lists and the like."""
    return _HARMLESS.search(path) is not None


def is_empty(path: str) -> bool:
    """A FIFO or a broken link counts too."""
    stat = storage.at(path).stat(path)
    return stat is None or not stat.size


def is_note(path: str) -> bool:
    """Prose, a list of names, or a few facts in JSON. Most lines of a file of labels have a number or name an image."""
    if "." in storage.base_name(path) and not path.lower().endswith((".txt", ".json")):
        return False
    start = storage.at(path).read(path, 0, _NOTE_BYTES)
    text = start.decode(text_encoding(start, None), "replace")
    if path.lower().endswith(".json"):
        is_flat_object = re.fullmatch(r"\W*\{[^{}[\]]*\}\s*", text) is not None
        return is_flat_object and text.count('":') <= _MAX_FACTS and not mentions_image(text)
    lines = [line for line in text.splitlines() if line.strip()]
    return not re.search(r"[\0-\x07]|\A\W*[<{]", text) and sum(map(_is_like_a_row, lines)) * 2 <= len(lines)


def _is_like_a_row(line: str) -> bool:
    """A sentence may have numbers too, but among more words."""
    numbers = list(map(is_number, re.split(r"[\s,;]+", line.strip())))
    return bool(mentions_image(line)) or numbers[0] or sum(numbers) * 3 >= len(numbers)


@functools.cache
def ignore_rule(globs: tuple[str, ...], base: str) -> Callable[[str], object]:
    """A glob matches a path below `base` from any of its folders on, and takes in all that lies below a folder."""
    patterns = (
        fnmatch.translate(glob.removeprefix("./").rstrip("/") + below) for glob in globs for below in ("", "/*")
    )
    match = re.compile(f"(?s:.*/)?(?:{'|'.join(patterns)})" if globs else "(?!)").match
    return lambda path: match(path.removeprefix(base + "/"))


def file_names(folder: str, is_ignored: Callable[[str], object]) -> Iterator[str]:
    """The files below a folder, but for clutter and what is ignored."""
    for name in storage.at(folder).names(folder):
        if not is_clutter(name) and not is_ignored(storage.join(folder, name)):
            yield check_readable(folder, name)


def check_readable(folder: str, name: str) -> str:
    if name.endswith("/"):  # it may be full of samples
        raise StorageError(f"cannot read {storage.join(folder, name)}: Permission denied")
    return name
