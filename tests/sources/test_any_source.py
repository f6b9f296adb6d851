"""Whatever a dataset is saved as, it is read as it was drawn, or a question offers that reading."""

import contextlib
import functools
import io
import random
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from beam_pipeline.errors import Question
from tests.helpers import build, manifest, samples, tf_records
from tests.sources import annotated_writers  # noqa: F401 (it adds to WRITERS)
from tests.sources.drawn import HEIGHT, MOST_ROWS, WIDTH, Row, draw_dataset, draw_style, photo
from tests.sources.writers import WRITERS, save

SEEDS = range(1)  # raise it to search further
PAIRS = [(name, kind) for name, writer in WRITERS.items() for kind in writer.kinds]
SIDES = ("xmin", "ymin", "xmax", "ymax")
OWN_FEATURES = ("image_raw", "height", "width", "depth", "label", "filename")


@functools.cache
def photo_numbers():
    return {photo(number).tobytes(): number for number in range(MOST_ROWS + 1)}


def decoded(data):
    return Image.open(io.BytesIO(data)).tobytes()


def as_drawn(value):
    """A float counts as kept if the shortest spelling of its float32 is the drawn one."""
    return float(str(np.float32(value))) if isinstance(value, float) else value


def feature_as_drawn(name, value):
    if isinstance(value, list | tuple) and len(value) == 1:
        (value,) = value
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    if name == "taken":  # a time stamp may be a number or text, but not rounded
        return float(str(value).replace(",", "."))
    return as_drawn(value)


def row_of(pixels, split, label, features, objects, mask):
    """A row is known by its pixels, so a label on the wrong image shows, as does a mask that became a photo."""
    return Row(
        photo_numbers().get(pixels, -1),
        split,
        tuple(map(as_drawn, label)),
        {name: feature_as_drawn(name, value) for name, value in features.items()},
        objects if objects is None else tuple(sorted(objects)),
        mask and decoded(mask),
    )


def object_of(name, corners, is_relative):
    corners = np.multiply(corners, [WIDTH, HEIGHT] * 2 if is_relative else 1).round(2).tolist()
    return name, *(int(one) if one == int(one) else one for one in corners)


def file_at(path, files):
    if path in files:
        return files[path]
    shard, _, member = path.rpartition("/")  # of a WebDataset
    with tarfile.open(shard) as tar:
        return tar.extractfile(member).read()


def row_of_sample(sample, dataset, files):
    if sample.problem:
        return Row(-1, f"{sample.key} is rejected: {sample.problem}")
    if sample.image is not None:
        pixels = decoded(sample.image)
    elif sample.path.endswith((".npy", ".npz")):
        rows, place = dataset.by_split().get(sample.split, []), int(sample.key.rpartition("#")[2])
        pixels = photo(rows[place].number).tobytes() if place < len(rows) else b""
    else:
        pixels = decoded(file_at(sample.path, files))
    label = sample.label if isinstance(sample.label, tuple) else (sample.label,) * (sample.label is not None)
    objects = mask = None
    if (found := sample.annotation) and found.mask:
        mask = sample.mask or file_at(found.mask, files)
    elif found:
        objects = [
            object_of(one.problem or one.name or str(one.number), one.box, found.is_relative) for one in found.objects
        ]
    return row_of(pixels, sample.split, label, sample.features or {}, objects, mask)


def read_rows(dataset, files, sources, **options):
    return [row_of_sample(sample, dataset, files) for sample in samples(sources, **options)]


def row_of_record(record, split, class_names):
    label = [class_names[one] if class_names else one for one in record.get("label", ())]
    features = {name: value for name, value in record.items() if name not in OWN_FEATURES and name[:6] != "image/"}
    pixels = record["image_raw"][0] if "image_raw" in record else decoded(record["image/encoded"][0])
    objects = None
    if "image/object/bbox/xmin" in record:
        columns = [record["image/object/class/text"], *(record[f"image/object/bbox/{side}"] for side in SIDES)]
        objects = [object_of(name.decode(), corners, True) for name, *corners in zip(*columns, strict=True)]
    return row_of(pixels, split, label, features, objects, record.get("image/segmentation/class/encoded", [None])[0])


def stored_rows():
    """As TensorFlow reads them. The dataset is then removed, since it would answer the next build's questions."""
    described = manifest()
    names = described["classes"] if (described["label"] or {}).get("kind") == "name" else None
    rows = [row_of_record(record, split, names) for split in described["splits"] for record in tf_records(split=split)]
    shutil.rmtree("out")
    return rows


def built_rows(sources, **options):
    build(sources, **{"size": "native", **options})
    return stored_rows()


def exactly(rows):
    """As text, in which 3 is not 3.0, and the class 'a' is not the text b'a'."""
    return sorted(repr(row._replace(features=sorted((row.features or {}).items()))) for row in rows)


def check_choices(question, dataset, answer):
    """Every choice must work or ask again, and one must give the drawn rows."""
    drawn, wrong = exactly(dataset.rows), []
    for choice in question.choices:
        try:
            found = exactly(answer(choice))
        except Question as again:
            wrong.append(f"{choice.reading}: asks {again}")
            continue
        if found != drawn:
            wrong.append(
                f"{choice.reading}: {len(found)} rows, with {min(set(found) - set(drawn), default='none wrong')}"
            )
    assert len(wrong) < len(question.choices), "\n".join([str(question), f"No choice gives {drawn[0]}", *wrong])


def check(read, sources, dataset):
    try:
        found = read(sources)
    except Question as question:
        check_choices(question, dataset, lambda choice: read(choice.sources, **choice.options))
    else:
        assert exactly(found) == exactly(dataset.rows)


def drawn(name, kind, seed, count=None, features=None, **fixed):
    seed = f"{name} {kind} {seed}"
    style = draw_style(seed, kind, **fixed)
    print(style)  # shown on a failure
    return draw_dataset(seed, kind, WRITERS[name].has_features, count, features), style


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("name", "kind"), PAIRS)
def test_the_rows_read_are_the_drawn_ones(name, kind, seed):
    dataset, style = drawn(name, kind, seed)
    sources, files = save(WRITERS[name], dataset, style)
    check(functools.partial(read_rows, dataset, files), sources, dataset)


@pytest.mark.parametrize(
    ("name", "kind", "features"),
    [
        ("text_list", "names", ["taken", "age", "code"]),
        ("json_lines", "several", ["taken", "note"]),
        ("parquet_images", "floats", ["taken", "weight"]),
        ("webdataset", "sentences", []),
        ("npz", "counts", []),
        ("coco", "objects", []),
        ("mask_folders", "masks", []),
        ("objects_in_parquet", "objects", []),
        ("masks_in_parquet", "masks", []),
    ],
)
def test_the_records_are_the_drawn_ones(name, kind, features):
    dataset, style = drawn(name, kind, "built", features=features, label_title="label")
    sources, _ = save(WRITERS[name], dataset, style)
    check(built_rows, sources, dataset)


@pytest.mark.parametrize(("kind", "delimiter"), [("commas", " "), ("words", "\t")])
def test_a_list_that_nothing_settles_is_asked_about(kind, delimiter):
    dataset, style = drawn("text_list", kind, "asked", features=[], delimiter=delimiter, has_header=False)
    sources, files = save(WRITERS["text_list"], dataset, style)
    with pytest.raises(Question) as asked:
        samples(sources)
    check_choices(asked.value, dataset, lambda choice: read_rows(dataset, files, choice.sources, **choice.options))


def test_an_offered_command_gives_the_drawn_records(cli):
    dataset, style = drawn("text_list", "names", "asked", features=["age"], delimiter=";", label_title="finding")
    sources, _ = save(WRITERS["text_list"], dataset, style)
    with pytest.raises(Question) as asked:
        built_rows(sources)
    assert not Path("out").exists()

    def run(choice):
        program, *words = choice.command
        done = cli(*words)
        assert (program, done.status) == ("shardwright", 0), f"{choice.command}: {done.err}"
        return stored_rows()

    check_choices(asked.value, dataset, run)


def odd_row(name, dataset):
    """One that contradicts what the others suggest, if the source can hold such a row."""
    row = dataset.rows[1]._replace(number=MOST_ROWS)
    if name == "boxes_in_fractions":
        return row._replace(objects=((dataset.classes[0], 4, 5, 340 * WIDTH, 15),))
    labels = {"integers": (0.5,), "floats": ("unsure",), "names": ("cat|dog",)}
    if name in ("text_list", "json_lines", "json_array", "list_in_its_folder") and dataset.kind in labels:
        return row._replace(label=labels[dataset.kind])
    return None


def is_grown(name, kind):
    """Lists of all syntaxes share the rules that infer from rows, so one of them is tried with every kind of label."""
    has_odd_row = name in ("json_lines", "list_in_its_folder") and kind in ("integers", "floats", "names")
    return name == "text_list" or has_odd_row or kind == WRITERS[name].kinds[0]


@pytest.mark.parametrize(("name", "kind"), [pair for pair in PAIRS if is_grown(*pair)])
def test_other_rows_never_change_how_a_row_is_read(name, kind):
    dataset, style = drawn(name, kind, "grown", count=MOST_ROWS, archive="")
    rows = dataset.rows
    versions = {"few": rows[:4], "more": rows[:15], "shuffled": random.Random(0).sample(rows, len(rows))}
    if odd := odd_row(name, dataset):
        versions["odd"] = [odd, *rows[:4]]
    first_readings = {}
    for version, its_rows in versions.items():
        Path(version).mkdir()
        with contextlib.chdir(version):
            saved = dataset._replace(rows=its_rows)
            sources, files = save(WRITERS[name], saved, style)
            try:
                found = read_rows(saved, files, sources)
            except Question as question:
                assert question.choices
                continue
        for number in {row.number for row in its_rows} - {MOST_ROWS}:
            reading = exactly(row for row in found if row.number == number)
            first_version, first = first_readings.setdefault(number, (version, reading))
            assert reading == first, f"row {number} is read differently among {first_version} and {version} rows"
