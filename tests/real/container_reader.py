"""Read every export in the working folder with its own ecosystem's library, and pickle what that gives."""

import pickle
import subprocess
import sys
from pathlib import Path

import datasets
import grain
import numpy as np
import timm.data
import webdataset
from PIL import Image


def plain(value):
    if isinstance(value, dict):
        return {name: plain(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return np.asarray(value) if isinstance(value, Image.Image) else value


def shards(folder, split):
    return sorted(map(str, folder.glob(f"{split}-*")))


def class_names(features):
    label = features["objects"]["category"] if "objects" in features else features.get("label")
    return getattr(getattr(label, "feature", label), "names", None)


found = {}
for folder in Path().glob("*.parquet"):
    loaded = datasets.load_dataset(str(folder))
    found[folder.name] = {split: plain(list(rows)) for split, rows in loaded.items()}
    found[f"{folder.stem}.names"] = class_names(loaded["train"].features)
for folder in Path().glob("*.webdataset"):
    found[folder.name] = plain(list(webdataset.WebDataset(shards(folder, "train"), shardshuffle=False).decode("pil")))
for folder in Path().glob("*.arrayrecord"):
    source = grain.sources.ArrayRecordDataSource(shards(folder, "train"))
    found[folder.name] = [source[number] for number in range(len(source))]
found["timm"] = {
    split: plain(list(timm.data.create_dataset("wds/", "classes.webdataset", split=split, batch_size=1)))
    for split in ("train", "fold1")
}
# Hugging Face has this folder in its cache by now.
export = ["-m", "beam_pipeline", "export", "newer", "-o", "classes.parquet", "--format", "parquet"]
subprocess.run([sys.argv[1], *export], check=True)
found["exported again"] = plain(list(datasets.load_dataset("classes.parquet")["train"]))
Path("found.pickle").write_bytes(pickle.dumps(found))
