"""The names of a dataset's folders and files."""

import re

from beam_pipeline.errors import UsageError

MANIFEST = "manifest.json"  # of a version, and of the head
REJECTS = "rejects.jsonl"
LEFT_OUT = "objects_left_out.jsonl"
LATEST = "latest"
BUILDS = ".shardwright-builds"
STAMPS = f"{BUILDS}/stamps"
TAGS_COPY = f"{BUILDS}/tags.json"
HUGGING_FACE = ".huggingface.yaml"
WORK = ".shardwright-work"
VERSION_NAME = r"v[0-9]{6,}"
_NUMBER = r"v?[0-9]+"
_TAG = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
SHARD_NAME = r"\w+-[0-9]+-of-[0-9]+\.tfrecord(\.gz)?"


def shard_name(split: str, number: int, count: int, compression: str) -> str:
    name = f"{split}-{number:05d}-of-{count:05d}.tfrecord"
    return name + ".gz" if compression == "gzip" else name


def split_of_shard(name: str) -> str:
    split, _, _ = name.partition("-")
    return split


def number_of_shard(name: str) -> int:
    _, number, _ = name.split("-", 2)
    return int(number)


def offsets_name(shard: str) -> str:
    return f"index/{_stem(shard)}.idx"


def entries_name(shard: str) -> str:
    return f"index/{_stem(shard)}.records.json.gz"


def _stem(shard: str) -> str:
    return shard.removesuffix(".gz").removesuffix(".tfrecord")


def is_tag(name: int | str) -> bool:
    return bool(re.fullmatch(_TAG, str(name))) and not re.fullmatch(_NUMBER, str(name)) and name != LATEST


def check_tag(name: str) -> None:
    if not is_tag(name):
        raise UsageError(
            f"{name!r} cannot be a tag. Use up to 100 ASCII letters, digits, dots, dashes and underscores, starting "
            f"with a letter or digit, as in paper-2027; a version's number and `{LATEST}` are taken"
        )


def version_name(version: int | str) -> str:
    if not re.fullmatch(_NUMBER, str(version)):
        raise UsageError(f"{version!r} is no version; give a number such as 2 or v000002, or a tag")
    return f"v{int(str(version).lstrip('v')):06d}"


def version_number(name: str) -> int:
    return int(name.removeprefix("v"))
