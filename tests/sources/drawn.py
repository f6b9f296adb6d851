"""Small datasets and ways to save them, drawn from a seed."""

import functools
import random
from typing import NamedTuple

import numpy as np

from tests.helpers import encoded, pixels

WIDTH, HEIGHT = 40, 20
MOST_ROWS = 60
SINGLE = ("integers", "names", "commas", "floats", "words", "sentences", "none")
LISTS = ("numbers", "counts", "several", "flags")
LABELS = SINGLE + LISTS
TEXTS = ("words", "sentences")
OBJECTS = ("objects", "numbered")  # their classes have names, or only ids
NAMES = ("cat", "sea lion", "café", "Größe", "dog")
TAGS = ("clear", "haze", "road", "été")
FLAG_COUNT = 4

_FEATURES = {
    "age": lambda rng: rng.randrange(18, 90),
    "weight": lambda rng: _fraction(rng),
    "note": lambda rng: rng.choice(["blurred", "left, upper", 'the "good" one', "déjà vu; again"]),
    "code": lambda rng: f"{rng.randrange(100):03}",
    "taken": lambda rng: 1700000000.25 + rng.randrange(60),  # float32 has steps of 128 here
}


class Row(NamedTuple):
    number: int  # of its photo
    split: str
    # Always a tuple. A member is an int, a float, a class name (str) or free text (bytes). Flags are the ids set.
    label: tuple = ()
    features: dict | None = None
    objects: tuple | None = None  # each (class, left, top, right, bottom), in pixels
    mask: bytes | None = None  # a class id for each pixel

    @property
    def stem(self):
        return f"img{self.number:03}"


class Dataset(NamedTuple):
    kind: str
    rows: list
    splits: tuple
    features: tuple
    classes: tuple  # of its objects

    def by_split(self):
        return {split: rows for split in self.splits if (rows := [row for row in self.rows if row.split == split])}


class Style(NamedTuple):
    """How files are saved. It is drawn apart from the rows, so that other rows can be saved in the same way."""

    seed: str
    encoding: str
    line_end: str
    ends_last_line: bool
    delimiter: str
    has_header: bool
    label_title: str
    quotes_all: bool
    backslashes: bool
    is_gzipped: bool
    archive: str

    def pick(self, what, *choices):
        """One more choice, which is the same however often and in whatever order it is asked for."""
        return random.Random(f"{self.seed} {what}").choice(choices)


@functools.cache
def photo(number):
    return pixels(number, WIDTH, HEIGHT)


@functools.cache
def photo_file(number):
    return encoded(photo(number))


def _fraction(rng):
    return float(f"{rng.choice(['', '', '-'])}{rng.randrange(30)}.{rng.choice(['5', '25', '1', '07', '125'])}")


def _word(rng):
    word = "".join(rng.choice("bdgkmprst") + rng.choice("aeioué") for _ in range(rng.randint(2, 4)))
    return rng.choice([word, word, word.upper(), word.title()])


def _sentence(rng):
    one, two, three = _word(rng), _word(rng), _word(rng)
    return rng.choice([f"{one} {two} {three}", f"{one}, {two} {three}.", f'{one} "{two}" {three}', f"{one} 7 {two}!"])


def _classes(rng, classes, count):
    """The first rows differ, and the rest repeat them, as classes do."""
    return [(one,) for one in [*classes, *rng.choices(classes, k=count - len(classes))]]


def _subsets(rng, members, count):
    """The first has two members, or else nothing would tell these from single classes."""
    sizes = [2, *rng.choices([1, 2, 3], k=count - 1)]
    return [tuple(sorted(rng.sample(members, size))) for size in sizes]


def _labels(rng, kind, count):
    match kind:
        case "integers":
            return _classes(rng, rng.sample(range(12), 3), count)
        case "names":
            return _classes(rng, rng.sample(NAMES, 3), count)
        case "commas":  # in one row or in many, since a share of the rows must not decide what a comma means
            common = rng.choice([["salt", "sugar"], ["salt,pepper", "sugar"], ["sugar", "oil, olive"]])
            return [("salt,pepper",), *_classes(rng, common, count - 1)]
        case "floats":
            return [(_fraction(rng),) for _ in range(count)]
        case "words" | "sentences":
            return [((_word if kind == "words" else _sentence)(rng).encode(),) for _ in range(count)]
        case "numbers":
            return [tuple(_fraction(rng) for _ in range(3)) for _ in range(count)]
        case "counts":  # only the last row is sure to show that these are not flags
            most = rng.choice([1, 5])
            return [*(tuple(rng.randint(0, most) for _ in range(4)) for _ in range(count - 1)), (0, 3, 1, 0)]
        case "several":
            return _subsets(rng, TAGS, count)
        case "flags":
            return _subsets(rng, range(FLAG_COUNT), count)
    return [()] * count


def _box(rng):
    left, top = rng.randrange(WIDTH - 8), rng.randrange(HEIGHT - 6)
    return left, top, rng.randint(left + 4, WIDTH), rng.randint(top + 4, HEIGHT)


def _objects(rng, classes, number):
    """The first image may have none, but the second has some."""
    count = rng.choice([1, 2, 3] if number == 1 else [0, 1, 1, 2])
    return tuple(sorted((rng.choice(classes), *_box(rng)) for _ in range(count)))


def _mask(rng):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    for class_id in (1, 2):
        left, top, right, bottom = _box(rng)
        mask[top:bottom, left:right] = class_id
    return mask.tobytes()


def draw_dataset(seed, kind, may_have_features=True, count=None, features=None):
    rng = random.Random(f"{seed} dataset")
    # A few words that all differ are as likely to be classes, so text needs enough rows to show what it is.
    count = count or (40 if kind in TEXTS else rng.randint(9, 16))
    splits = rng.choice([("train",), ("train", "val"), ("train", "val", "test")])
    if features is None:
        # A lone column beside the path is the label, so rows without one have no features or several.
        sizes = [0, 0, 2, 3] if kind == "none" else [0, 0, 1, 3]
        features = rng.sample(sorted(_FEATURES), rng.choice(sizes)) if may_have_features and kind in LABELS else ()
    classes = {"objects": tuple(rng.sample(NAMES, 3)), "numbered": ("1", "2", "3")}.get(kind, ())
    rows = [
        Row(
            number,
            splits[number] if number < len(splits) else rng.choice(splits),
            label,
            {name: _FEATURES[name](rng) for name in features},
            _objects(rng, classes, number) if classes else None,
            _mask(rng) if kind == "masks" else None,
        )
        for number, label in enumerate(_labels(rng, kind, count))
    ]
    return Dataset(kind, rows, splits, tuple(features), classes)


def draw_style(seed, kind, **fixed):
    rng = random.Random(f"{seed} style")
    titles = {
        "integers": ["label", "class_id", "grade"],
        "names": ["label", "Class", "finding"],
        "floats": ["label", "target", "score"],
        "words": ["label", "text", "word"],
        "sentences": ["label", "caption", "transcription"],
        "several": ["label", "labels", "tags"],
    }
    return Style(
        seed=seed,
        encoding=rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"]),
        line_end=rng.choice(["\n", "\r\n"]),
        ends_last_line=rng.random() < 0.7,
        delimiter=rng.choice(",,;;\t |"),
        has_header=rng.random() < 0.6,
        label_title=rng.choice(titles.get(kind, ["label"])),
        quotes_all=rng.random() < 0.2,
        backslashes=rng.random() < 0.25,
        is_gzipped=rng.random() < 0.15,
        archive=rng.choice(["", "", "", "", ".zip", ".tar", ".tar.gz"]),
    )._replace(**fixed)
