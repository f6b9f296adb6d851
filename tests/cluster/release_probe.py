"""Run by the release and by the checkout alike, through the public API alone: release_probe.py WHAT [FOLDER]"""

import contextlib
import dataclasses
import inspect
import io
import json
import re
import sys

import beam_pipeline
from beam_pipeline import cli

ENCODINGS = ("raw", "float32", "float-list", "jpeg", "png")
CASES = {
    **{
        f"{encoding}-{fit}": {"encoding": encoding, "fit": fit, "size": "24x18"}
        for encoding in ENCODINGS
        for fit in ("stretch", "crop", "pad", "inside")
    },
    **{schema: {"schema": schema, "split": "a=0.5,b=0.5"} for schema in ("img_raw", "prefixed", "imagenet", "tfds")},
    **{name: {"filter": name} for name in ("bilinear", "lanczos", "box", "nearest")},
    "original": {"encoding": "original", "size": None, "channels": 3},
    "original-folders": {"sources": "classes", "encoding": "original", "size": None},
    "native": {"size": "native", "encoding": "png"},
    "grey": {"channels": 1, "fit": "pad", "pad_color": "teal", "background": "red"},
    "alpha": {"channels": 4, "fit": "pad"},
    "unturned": {"exif": False, "icc": "srgb", "value_range": "0,4095"},
    "gzip": {"compression": "gzip", "shards": 3, "seed": 7, "rename": {"image_raw": "pixels"}},
    "in-order": {"shuffle": False, "shards": 2, "label_offset": 1, "schema": "imagenet"},
    "stratified": {"split": "train=0.7,val=0.3", "stratify": True},
    "checksum": {"checksum": True},
    "features": {"sources": "data/features.csv", "split": "a=0.5,b=0.5", "split_by": "site"},
    "multi-hot": {"sources": "data/flags.csv"},
    "text": {"sources": "data/words.tsv", "label_type": "text"},
    "json-lines": {"sources": "data/rows.jsonl"},
    "parquet": {"sources": "data/rows.parquet"},
    "folders": {"sources": "classes"},
    "glob": {"sources": "classes/*/*.png"},
    "table": {"sources": "data/features.csv", "image": False, "label_column": "label"},
    "npy": {"sources": "x.npy", "labels": "y.npy", "size": None},
    "npz": {"sources": "keras.npz", "encoding": "png"},
    "idx": {"sources": "x-idx3-ubyte.gz", "labels": "y.npy", "size": None, "encoding": "float32"},
    "mixed": {"sources": ["x.npy", "data/rows.jsonl"], "labels": "y.npy", "channels": 3},
}
COMMANDS = (
    "build data/list.txt -o OUT --size 8 --max-rejects 2",
    "build data/list.txt -o OUT --size 9 --max-rejects 2",
    "build data/list.txt -o OUT --size 7",
    "build data/list.txt -o OUT --size 0",
    "list classes",
    "inspect OUT",
    "inspect OUT/v000001/train-00000-of-00001.tfrecord",
    "verify OUT",
    "export OUT -o OUT-back",
    "report OUT -o OUT.html",
    "diff OUT",
    "path OUT",
    "rollback OUT",
    "prune OUT --keep 1",
)


def build_all(folder):
    usual = {"sources": "data/list.txt", "size": 16, "max_rejects": 2, "workers": 1}
    return {name: beam_pipeline.build(out=f"{folder}/{name}", **usual | case).as_dict() for name, case in CASES.items()}


def command(*words):
    out = io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(io.StringIO()):
        try:
            status = cli.run(words)
        except SystemExit as ended:
            status = ended.code
    return status, out.getvalue()


def key_paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, f"{prefix}[]")}
    if isinstance(value, dict):
        return {
            path for key, item in value.items() for path in key_paths(item, f"{prefix}.{key}") | {f"{prefix}.{key}"}
        }
    return set()


def parameters(name, function):
    """A keyword's place is no promise, but that of any other parameter is."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = parameter.kind.name if parameter.kind is not parameter.POSITIONAL_OR_KEYWORD else place
        default = "required" if parameter.default is parameter.empty else repr(parameter.default)
        yield f"{name}({parameter.name}) at {where}, {default}"


def surface(folder):
    """Each line is a promise. Lines may be added, and never taken away."""
    lines = set()
    for name in beam_pipeline.__all__:
        value = getattr(beam_pipeline, name)
        lines.add(name)
        if isinstance(value, type) and issubclass(value, Exception):
            lines |= {f"{name} is a {base.__name__}" for base in value.__mro__}
            continue
        lines |= set(parameters(name, value))
        if dataclasses.is_dataclass(value):
            lines |= {f"{name}.{field.name}" for field in dataclasses.fields(value)}
    lines |= set(parameters("Spec.of", beam_pipeline.Spec.of))
    lines |= {f"Records.{name}" for name in dir(beam_pipeline.Records) if not name.startswith("_")}
    for verb in cli.VERBS:
        text = command(verb, "--help")[1] + command(verb, "--help-all")[1]
        lines |= {f"{verb} {flag}" for flag in re.findall(r"(?<![\w-])--?[a-z][a-z-]*[a-z]\b|-o\b", text)}
        for flag, choices in re.findall(r"(--[a-z-]+) \{(.+?)\}", text):
            lines |= {f"{verb} {flag} {choice}" for choice in choices.split(",")}
    for words in COMMANDS:
        status, out = command(*words.replace("OUT", folder).split(), "--json")
        lines |= {f"{words}: exit {status}", *(f"{words}: {path}" for path in key_paths(json.loads(out)))}
    return sorted(lines)


if __name__ == "__main__":
    what, folder = sys.argv[1:]
    print(
        json.dumps({"package": beam_pipeline.__file__, "found": {"build": build_all, "surface": surface}[what](folder)})
    )
