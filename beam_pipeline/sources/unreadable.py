"""Name a file that is no source for what it is, with the next step."""

import itertools
import re

from beam_pipeline import storage
from beam_pipeline.errors import DataError
from beam_pipeline.wording import first_few

_SPREADSHEET = "a spreadsheet; save it as CSV, and build from that"
_KINDS = {
    rb"\xd0\xcf\x11\xe0": _SPREADSHEET,
    rb"PK\x03\x04.{26}(\[Content_Types]\.xml|_rels/|docProps/|xl/|mimetypeapplication/vnd\.oasis)": _SPREADSHEET,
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
    rb"(\xef\xbb\xbf)?\s*<\?xml": "an XML file; for Pascal VOC name its folder, and else write a CSV file",
}


def refuse_if_known(name: str, start: bytes) -> None:
    for signature, what in _KINDS.items():
        if re.match(signature, start, re.S):
            raise DataError(f"{name} is {what}")


def no_images(name: str, path: str) -> DataError:
    """For a folder without images."""
    store = storage.at(path)
    names = [name for name, _ in itertools.islice(store.walk(path), 1000)]
    held = ""
    if names:
        held = f"; it holds other files, such as {first_few(list(map(repr, names)), 4)}. If one is a list or an array, "
        held += "name that as the source"
    return DataError(f"{name}: there are no images in {path}{held}")
