"""What the name of a file or a folder says: a split, clutter, or nothing in particular."""

import posixpath
import re

from beam_pipeline.model.sample import SPLIT_WORDS
from beam_pipeline.sources.values import RawCell, cell_text
from beam_pipeline.storage.archives import ENDINGS

SPLIT_LIKE = (*SPLIT_WORDS, "training", "testing", "dev", "eval", "trainval")
_SPELLINGS = {
    **{word: word for word in (*SPLIT_WORDS, "dev", "eval", "holdout")},
    **{"training": "train", "trainval": "train", "testing": "test", "evaluation": "eval", "heldout": "holdout"},
}
_PLAIN_FOLDERS = {*SPLIT_LIKE, "", ".", "..", "images", "image", "imgs", "img", "data", "jpegimages", "jpg", "photos"}
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "lost+found", "system volume information"}


def split_in_any_spelling(name: str) -> str | None:
    """The one split that a name such as `devImages`, `val2017`, `testlist01` or MNIST's `t10k` stands for."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("t10k", "test")).lower())
    bare = (re.sub(r"(set|list|data|images|labels)$", "", word) for word in words)
    splits = {_SPELLINGS[word] for word in bare if word in _SPELLINGS}
    if len(splits) == 1:
        return splits.pop()
    return None


def is_split_column(cells: list[RawCell], share: float = 0.9) -> bool:
    return sum(cell_text(cell).lower() in SPLIT_LIKE for cell in cells) >= share * len(cells)


def spells_splits(cells: list[RawCell]) -> bool:
    """Whether a column holds only names such as `Training` and `PublicTest`."""
    return all(len(text) < 30 and split_in_any_spelling(text) for text in set(map(cell_text, cells)))


def is_plain_folder(name: str) -> bool:
    """Whether a folder's name says that it holds images in general, and no one class."""
    if not any(map(str.isalpha, name)):
        return name in _PLAIN_FOLDERS
    return re.sub(r"[\W_0-9]*(images?|set)?[\W_0-9]*$", "", name.lower()) in _PLAIN_FOLDERS


def is_clutter(relative_name: str) -> bool:
    return any(part.startswith(".") or part.lower() in _CLUTTER for part in relative_name.split("/"))


def parent_folder(path: str) -> str:
    """An archive is a folder that is named by its stem."""
    return ENDINGS.sub("", posixpath.basename(posixpath.dirname(path)))
