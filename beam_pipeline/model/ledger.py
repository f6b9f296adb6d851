"""What an export notes in its folder: the files that it wrote, and how a build reads them."""

from msgspec import Struct

LEDGER = ".shardwright-export.json"  # hidden, or Hugging Face could take it for data


class ExportedFile(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    sha256: str
    # The rest is of shards only.
    split: str = ""
    source: str = ""  # the SHA-256 of the dataset's shard
    fingerprint: str = ""  # of all else that decides its bytes
    records: int = 0
    has_labels: bool = False
    binary: tuple[str, ...] = ()  # the columns whose bytes are not all UTF-8


class Ledger(Struct, frozen=True, kw_only=True):
    generator: str
    format: int = 1
    container: str
    split: str | None  # as --split gave it
    version: int
    is_whole: bool = True  # if not, `files` has both those that go and those that come
    files: list[ExportedFile]
    classes: list[str]  # by exported id
    label_type: str  # as --label-type takes it
    annotations: str | None
    can_be_built: bool
