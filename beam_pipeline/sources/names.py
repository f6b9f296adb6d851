"""What the name of a file, a folder or a column says."""

import posixpath
import re

from beam_pipeline.model.sample import SPLIT_WORDS, split_in_name
from beam_pipeline.storage.archives import ENDINGS

SPLIT_LIKE = (*SPLIT_WORDS, "training", "testing", "dev", "eval", "trainval")
_SPELLINGS = {
    **{word: word for word in (*SPLIT_WORDS, "dev", "eval", "holdout")},
    **{"training": "train", "trainval": "train", "testing": "test", "evaluation": "eval", "heldout": "holdout"},
}
_FILLER = r"(set|list|data|dataset|images?|imgs?|labels|split)"
_PLAIN_FOLDERS = {*SPLIT_LIKE, "", ".", "..", "images", "image", "imgs", "img", "data", "jpegimages", "jpg", "photos"}
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "lost+found", "system volume information"}
_CLUTTER |= {"__pycache__"}

# Each in order of preference.
PATH_HEADERS = (
    *("path", "filepath", "file_path", "image_path", "img_path", "filepaths", "filename", "file_name", "fname"),
    *("file", "image_file", "image", "img", "image_name", "img_name", "image_id", "img_id", "id_code", "id", "name"),
)
TEXT_HEADERS = ("text", "transcription", "transcript", "caption", "words", "word", "sentence")
LIST_HEADERS = ("tags", "genres", "categories", "attribute_ids")
CLASS_HEADERS = (
    *("label", "labels", "class_id", "label_id", "class", "class_name", "label_name", "category_id", "category"),
    *("target", "y", "classes", *LIST_HEADERS),
)
LABEL_HEADERS = (*CLASS_HEADERS, *TEXT_HEADERS)
INDEX_HEADERS = ("", "unnamed_0", "index", "idx", "no", "row")
MASK_HEADERS = ("mask", "masks", "mask_path", "mask_file", "mask_file_name", "segmentation", "seg", "seg_path")


def plain_name(header: str) -> str:
    """`Image Name`, `imageName` and `IMAGE_NAME` are one name."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", header).lower()).strip("_")


def rank(header: str, names: tuple[str, ...]) -> int | None:
    squeezed = plain_name(header).replace("_", "")
    return next((place for place, name in enumerate(names) if name.replace("_", "") == squeezed), None)


def _words(name: str) -> list[str]:
    words = re.findall(r"[^\W\d_]+", plain_name(name.replace("t10k", "test")))
    return [bare for word in words if (bare := re.sub(_FILLER + "$", "", word))]


def split_in_any_spelling(name: str) -> str | None:
    """The one split that a name such as `devImages`, `val2017`, `testlist01` or MNIST's `t10k` stands for."""
    splits = {_SPELLINGS[word] for word in _words(name) if word in _SPELLINGS}
    return splits.pop() if len(splits) == 1 else None


def names_several_splits(name: str) -> bool:
    """`list_eval_partition.txt` and `train_test_split.txt` say which split each image is in."""
    return bool(re.search(r"partition|train_?(test|val).*split|^splits?(_|$)", plain_name(name)))


def split_of_folder(name: str) -> str | None:
    if name.lower() in SPLIT_LIKE:
        return name.lower()
    return split_in_name(name) or split_in_any_spelling(name)


def names_only_a_split(name: str) -> bool:
    """`val2017` and `test_images` do. `blood test` may be a class, and `dev` a place for projects."""
    return len(words := _words(name)) == 1 and _SPELLINGS.get(words[0]) in SPLIT_WORDS


def is_training(split: str | None) -> bool:
    return _SPELLINGS.get(split or "") == "train"


def is_plain_folder(name: str) -> bool:
    """Whether a folder's name says that it holds images in general, and no one class."""
    if not any(map(str.isalpha, name)):
        return name in _PLAIN_FOLDERS
    return re.sub(r"[\W_0-9]*(images?|set)?[\W_0-9]*$", "", name.lower()) in _PLAIN_FOLDERS


def is_clutter(relative_name: str) -> bool:
    return any(part.startswith((".", "~$")) or part.lower() in _CLUTTER for part in relative_name.split("/"))


def stem_of(name: str) -> str:
    return posixpath.splitext(name)[0]


def parent_folder(path: str) -> str:
    """An archive is a folder that is named by its stem."""
    return ENDINGS.sub("", posixpath.basename(posixpath.dirname(path)))
