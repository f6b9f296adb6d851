import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import time
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

import beam_pipeline
from beam_pipeline import storage
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.errors import Question
from beam_pipeline.sources.arguments import named_sources
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read import parts
from beam_pipeline.sources.read.joined import JoinedSource
from beam_pipeline.sources.resolve import resolve_sources

REPOSITORY = Path(__file__).parent.parent
SHARED = REPOSITORY.parent / "shared/data"
COMMAND = [sys.executable, "-m", "beam_pipeline"]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def spawn(*words, command=COMMAND, **options):
    done = subprocess.run([*command, *map(str, words)], capture_output=True, text=True, timeout=400, **options)
    return Outcome(done.returncode, done.stdout, done.stderr)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.01)
    return found


def pixels(seed, width=20, height=16, channels=3):
    """Smooth, as photos are, and different for each seed."""
    corners = np.random.default_rng(seed).integers(0, 256, (channels, 3, 4), np.uint8)
    return np.stack([Image.fromarray(plane).resize((width, height), Image.BICUBIC) for plane in corners], axis=2)


def encoded(array, kind="PNG", **options):
    image = (
        array
        if isinstance(array, Image.Image)
        else Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
    )
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def put(path, data):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def put_image(path, seed=0, **shape):
    return put(path, encoded(pixels(seed, **shape), "JPEG" if str(path).lower().endswith(("jpg", "jpeg")) else "PNG"))


def put_list(rows, path="data/list.txt"):
    return put(path, "".join(" ".join(map(str, row)) + "\n" for row in rows))


def labelled_images(count, classes=3, folder="data", extension="png", **shape):
    """Images and their list, sorted by class. Returns the list's rows."""
    rows = [(f"{number}.{extension}", number * classes // count) for number in range(count)]
    for number, (name, _) in enumerate(rows):
        put_image(f"{folder}/{name}", number, **shape)
    put_list(rows, f"{folder}/list.txt")
    return rows


def build(sources="data/list.txt", out="out", **options):
    return beam_pipeline.build(sources, out, **{"size": 8, "workers": 1, **options})


def readers(sources, **options):
    return resolve_sources(named_sources(sources), ReadOptions(**options)).sources


def samples(sources, **options):
    found = readers(sources, **options)
    listed = []
    for piece in parts.first_pieces(found, is_parallel=False):
        if not isinstance(piece.source, JoinedSource) or not piece.part.start:  # that kind reads all its parts at once
            listed += parts.read_piece(piece)
    return [sample for batch in listed for sample in batch.samples]


def question(sources, **options):
    with pytest.raises(Question) as caught:
        readers(sources, **options)
    return caught.value


def offered(sources, **options):
    """The options that each choice of the question adds."""
    return [choice.options for choice in question(sources, **options).choices]


def answered(sources, reading, **options):
    """The samples under the first choice that has some words in its reading."""
    choice = next(choice for choice in question(sources, **options).choices if reading in choice.reading)
    return samples(choice.sources, **options | choice.options)


def shard_hashes(out="out", version=None):
    """From the files themselves, not from the manifest."""
    folder = open_version(out, version).path
    store = storage.at(folder)
    names = [name for name in store.children(folder) if ".tfrecord" in name]
    assert names
    return {name: hashlib.sha256(store.read(f"{folder}/{name}")).hexdigest() for name in names}


def shard_paths(out="out", split="*"):
    return sorted(Path(open_version(out).path).glob(f"{split}-*.tfrecord*"))


def tf_payloads(paths):
    import tensorflow as tf

    compression = "GZIP" if str(paths[0]).endswith(".gz") else ""
    return list(tf.data.TFRecordDataset(list(map(str, paths)), compression).as_numpy_iterator())


def tf_features(payload):
    import tensorflow as tf

    features = tf.train.Example.FromString(payload).features.feature
    return {name: list(getattr(item, item.WhichOneof("kind") or "bytes_list").value) for name, item in features.items()}


def tf_records(out="out", split="*"):
    """Every record, as TensorFlow reads it."""
    return [tf_features(payload) for payload in tf_payloads(shard_paths(out, split))]


def by_filename(out="out", split="*"):
    return {record["filename"][0].decode(): record for record in tf_records(out, split)}


def manifest(out="out", version=None):
    path = open_version(out, version).file("manifest.json")
    return json.loads(storage.at(path).read(path))


def tree(folder):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def flip_byte(path, offset, keep_time=False):
    """In place, as a failing disk would."""
    before = os.stat(path)
    with open(path, "r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 0x55]))
    later = before.st_mtime_ns if keep_time else time.time_ns() + 10**9
    os.utime(path, ns=(later, later))


def psnr(one, other):
    error = np.mean((np.asarray(one, float) - np.asarray(other, float)) ** 2)
    return 99.0 if error == 0 else 10 * np.log10(255**2 / error)


def pack(folder, archive, **options):
    """What a folder holds, as a zip or a tar by the ending of its name."""
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file() or path.is_symlink())
    if archive.endswith(".zip"):
        with zipfile.ZipFile(archive, "w", options.pop("method", zipfile.ZIP_DEFLATED)) as file:
            for path in paths:
                with file.open(path.relative_to(folder).as_posix(), "w", **options) as member:
                    member.write(path.read_bytes())
        return archive
    with tarfile.open(archive, "w:" + archive.rpartition(".")[2].removeprefix("tar")) as file:
        for path in reversed(paths):
            file.add(path, f"./{path.relative_to(folder)}")
    return archive
