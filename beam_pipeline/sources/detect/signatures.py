"""How the formats of annotations and lists begin, and those that cannot be read."""

import itertools
import re
from contextlib import closing, suppress

import ijson

from beam_pipeline.errors import DataError
from beam_pipeline.inputs.streams import open_binary
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.description import ListFormat
from beam_pipeline.sources.read.coco import FILE_NAME
from beam_pipeline.sources.read.exports.table import FORMATS
from beam_pipeline.sources.read.text import text_encoding
from beam_pipeline.sources.read.typed_rows import json_items

_START_BYTES = 1 << 16
_COCO_SECTION = re.compile(r'"(info|licenses?|images|annotations|categories|type|description|version)"\s*:')
_SPREADSHEET = "a spreadsheet; save it as .xlsx or CSV, and build from that"
_FOREIGN = {
    rb"\xd0\xcf\x11\xe0": _SPREADSHEET,
    rb"PK\x03\x04.{26}mimetypeapplication/vnd\.oasis": _SPREADSHEET,
    rb"PK\x03\x04.{26}[^/]*/data\.pkl": "a PyTorch file, which is a pickle; save its tensors with numpy.savez",
    rb"\x80[\x02-\x05]|\((dp|lp)[01]\n|[}\]]q[\0\x01]": (
        "a pickle, which is never loaded because it can run code; load it yourself if you trust it, and save the "
        "arrays with numpy.savez. For CIFAR, take its binary version"
    ),
    rb"MATLAB [57]": "a MATLAB file; read it with scipy.io.loadmat, and save it with numpy.savez or as CSV",
    rb"\x89HDF": "an HDF5 file; read it with h5py, and save the arrays with numpy.savez",
    rb"SQLite format 3": "an SQLite database; export the table as CSV",
    rb"ARROW1|\xff\xff\xff\xff": "an Arrow file; save the table as Parquet",
    rb"%PDF": "a PDF; give a label list or a folder of images",
    rb"7z\xbc\xaf|Rar!\x1a": "an archive that is neither zip nor tar; unpack it first",
    rb".{257}ustar": "a tar file; end its name in .tar or .tar.gz, and it is read as a folder",
    rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed with something other than gzip; unpack it first",
    rb"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
    rb"(?i:\s*<(!doctype html|html))": "a web page, probably from a failed download; download the file again",
    rb"(\xef\xbb\xbf)?\s*<\?xml": "an XML file, and not Pascal VOC's or CVAT's; export it as COCO, or write a CSV file",
}


def file_start(path: str) -> tuple[bytes, str]:
    """As bytes and as text."""
    with open_binary(path) as file:
        start = file.read(_START_BYTES)
    return start, start.decode(text_encoding(start, None), "ignore").lstrip("\ufeff \t\r\n")


def export_format(path: str) -> str | None:
    _, text = file_start(path)
    return next((name for name, one in FORMATS.items() if one.signature(path, text)), None)


def foreign_kind(path: str) -> str | None:
    """What a file that cannot be read is, with the next step."""
    start, _ = file_start(path)
    return next((what for signature, what in _FOREIGN.items() if re.match(signature, start, re.S)), None)


def _is_json_lines(text: str) -> bool:
    return re.match(r"\{.*\}[ \r\0]*[\r\n]\s*[{#/]", text) is not None


def is_coco(path: str, text: str) -> bool:
    if not text.startswith("{") or _is_json_lines(text) or not _COCO_SECTION.search(text):
        return False
    with closing(json_items(path, "images.item")) as images:
        first = next(images, None)
    return isinstance(first, dict) and FILE_NAME in first


def is_yolo(path: str, text: str) -> bool:
    """Its YAML file, or Darknet's obj.data."""
    if path.lower().endswith((".yaml", ".yml")) and re.search(r"^\W{0,4}(train|val)\w*['\"]?\s*:", text, re.M):
        return True
    return all(re.search(rf"(?:^|\r)[ \t]*{key}[ \t]*=", text, re.M | re.I) for key in ("train", "(names|classes)"))


def list_format(path: str) -> ListFormat:
    start, text = file_start(path)
    if start.startswith(b"PAR1"):
        return "parquet"
    if re.match(r'\[\s*[]{["]', text):
        return "json-array"
    if not re.match(r'(?:(?:#|//).*\s+)*+\{\s*["}]', text):
        return "text"
    if text.startswith("{") and not _is_json_lines(text):
        with suppress(DataError), closing(json_items(path, "", None, ijson.kvitems)) as pairs:
            first = list(itertools.islice(pairs, 20))
            is_long = len(first) == 20 and len({type(value) for _, value in first}) == 1  # so its keys are ids
            if is_long or all(has_image_extension(key) for key, _ in first):
                return "json-object"
    return "json-lines"
