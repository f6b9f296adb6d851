"""A drawn dataset with objects or masks, as each kind of source. TFRecords, which also hold labels, are here too."""

import json
from pathlib import Path

from PIL import Image

from tests.helpers import encoded
from tests.sources.drawn import HEIGHT, LABELS, OBJECTS, WIDTH, photo_file
from tests.sources.writers import cells, delimited, ending, holds, put_photo, spelled, split_folder, text_file


def _coco_document(dataset, rows, names, style):
    ids = dict(zip(dataset.classes, style.pick("ids", (1, 2, 3), (0, 1, 2), (3, 17, 90)), strict=True))
    objects = [(row.number, *one) for row in rows for one in row.objects]
    sections = {
        "images": [
            {"id": row.number, "file_name": name, "width": WIDTH, "height": HEIGHT}
            for row, name in zip(rows, names, strict=True)
        ],
        "annotations": [
            {"id": place, "image_id": image, "category_id": ids[name], "bbox": [left, top, right - left, bottom - top]}
            for place, (image, name, left, top, right, bottom) in enumerate(objects, 1)
        ],
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
    }
    return dict(sorted(sections.items())) if style.pick("sorted", True, False) else sections


@holds("objects")
def coco(files, dataset, style):
    is_beside = style.pick("beside", True, False)
    for split, rows in dataset.by_split().items():
        if is_beside:
            folder = split_folder(dataset, split)
            path = folder + style.pick("name", "_annotations.coco.json", "labels.json", "result.json")
            names = [put_photo(files, row, folder + "images/").removeprefix(folder) for row in rows]
        else:
            path = style.pick("name", f"annotations/instances_{split}.json", f"meta/{split}.json")
            names = [put_photo(files, row, f"{split}/").removeprefix(f"{split}/") for row in rows]
        document = _coco_document(dataset, rows, [spelled(name, style) for name in names], style)
        files[path] = text_file(json.dumps(document, indent=style.pick("indent", None, 1), ensure_ascii=False), style)
    return style.pick("named", [""], sorted(name for name in files if name.endswith(".json")))


def _voc_text(row):
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = [f"<object><name>{name}</name><bndbox>{box.format(*at)}</bndbox></object>" for name, *at in row.objects]
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return "\n".join(["<annotation>", f"<filename>{row.stem}.png</filename>", size, *objects, "</annotation>\n"])


@holds("objects")
def voc(files, dataset, style):
    usual = "JPEGImages/", "Annotations/"
    images, labels = style.pick("folders", usual, ("images/", "annots/"), ("pics/", "boxes/"), ("", ""))
    has_image_sets = (images, labels) == usual
    for split, rows in dataset.by_split().items():
        folder = "" if has_image_sets else split_folder(dataset, split)
        for row in rows:
            put_photo(files, row, folder + images)
            files[f"{folder}{labels}{row.stem}.xml"] = text_file(_voc_text(row), style)
        if has_image_sets:
            files[f"ImageSets/Main/{split}.txt"] = text_file("".join(f"{row.stem}\n" for row in rows), style)
    return [""]


def _fractions(corners):
    return [value / length for value, length in zip(corners, [WIDTH, HEIGHT] * 2, strict=True)]


@holds("objects")
def yolo(files, dataset, style):
    folder = style.pick("folders", "{what}/{split}", "{split}/{what}").format
    for row in dataset.rows:
        put_photo(files, row, folder(what="images", split=row.split) + "/")
        lines = []
        for name, left, top, right, bottom in row.objects:
            box = _fractions([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top])
            lines.append(" ".join(map(str, [dataset.classes.index(name), *box])) + "\n")
        if lines or style.pick("empty files", True, False):
            files[f"{folder(what='labels', split=row.split)}/{row.stem}.txt"] = text_file("".join(lines), style)
    places = [f"{split}: {spelled(folder(what='images', split=split), style)}\n" for split in dataset.by_split()]
    by_number = "".join(f"\n  {number}: {name}" for number, name in enumerate(dataset.classes))
    names = style.pick("names", f" [{', '.join(dataset.classes)}]", by_number)
    files["data.yaml"] = text_file("".join(places) + f"names:{names}\n", style)
    return [style.pick("named", "", "data.yaml")]


def _box_tables(files, dataset, style, scale):
    # Spaces cannot show the empty cells of an image without objects.
    style = style._replace(has_header=True, delimiter=style.delimiter.replace(" ", ","))
    titles = style.pick("titles", "xmin ymin xmax ymax", "x1 y1 x2 y2", "left top right bottom", "x y w h").split()
    has_column = len(dataset.splits) > 1 and style.pick("split column", True, False)
    tables = {}
    for row in dataset.rows:
        path = spelled(put_photo(files, row, "images/"), style)
        for name, *box in row.objects or [("",)]:
            if box and titles[-1] == "h":
                box = [box[0], box[1], box[2] - box[0], box[3] - box[1]]
            line = {"filename": path, "class": name} | dict(zip(titles, scale(box) if box else [""] * 4, strict=True))
            name = ("boxes" if has_column else f"{row.split}_boxes") + ending(style)
            tables.setdefault(name, []).append(line | ({"split": row.split} if has_column else {}))
    files |= {name: delimited(table, style) for name, table in tables.items()}
    return sorted(tables)


@holds(*OBJECTS)
def boxes_in_pixels(files, dataset, style):
    return _box_tables(files, dataset, style, list)


@holds(*OBJECTS)
def boxes_in_fractions(files, dataset, style):
    return _box_tables(files, dataset, style, _fractions)


@holds("numbered")
def box_lines(files, dataset, style):
    for split, rows in dataset.by_split().items():
        lines = []
        for row in rows:
            boxes = [",".join(map(str, [*corners, name])) for name, *corners in row.objects]
            lines.append(" ".join([spelled(put_photo(files, row, "images/"), style), *boxes]) + "\n")
        files[f"{split}.txt"] = text_file("".join(lines), style)
    return sorted(name for name in files if name.endswith(".txt"))


def _put_pair(files, row, style, folder=""):
    images, masks = style.pick(
        "pairs",
        ("images/", "masks/{}.png"),
        ("frames/", "truth/{}.png"),
        ("images/", "labels/{}_seg.png"),
        ("", "{}_mask.png"),
    )
    mask, path = Image.frombytes("L", (WIDTH, HEIGHT), row.mask), folder + masks.format(row.stem)
    if style.pick("palette", True, False):
        mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    files[path] = encoded(mask)
    return put_photo(files, row, folder + images), path


@holds("masks")
def mask_folders(files, dataset, style):
    for row in dataset.rows:
        _put_pair(files, row, style, split_folder(dataset, row.split))
    return [""]


@holds("masks")
def mask_list(files, dataset, style):
    for split, rows in dataset.by_split().items():
        pairs = [_put_pair(files, row, style) for row in rows]
        table = [{"image": spelled(image, style), "mask": spelled(mask, style)} for image, mask in pairs]
        files[split + ending(style)] = delimited(table, style)
    return sorted(name for name in files if not name.endswith(".png"))


def _object_features(dataset, objects):
    """Some converters write no feature for an image without objects."""
    if not objects:
        return {}
    names, *corners = zip(*objects, strict=True)
    sides = zip(["xmin", "ymin", "xmax", "ymax"], corners, [WIDTH, HEIGHT] * 2, strict=True)
    return {
        "image/object/class/text": list(names),
        "image/object/class/label": [dataset.classes.index(name) + 1 for name in names],
        **{f"image/object/bbox/{side}": [one / length for one in values] for side, values, length in sides},
    }


def _example(features):
    import tensorflow as tf

    example = tf.train.Example()
    for name, value in features.items():
        values = value if isinstance(value, list) else [str(value) if name == "taken" else value]  # no float64 here
        values = [one.encode() if isinstance(one, str) else one for one in values]
        kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])]
        getattr(example.features.feature[name], kind).value.extend(values)
    return example.SerializeToString(deterministic=True)


# Flags in records are already what a trainer reads, and stay a vector.
@holds(*(kind for kind in LABELS if kind != "flags"), "objects", features=True, packed=False)
def tfrecords(files, dataset, style):
    import tensorflow as tf

    usual = "image/encoded", "image/class/label"
    image, label = usual if dataset.classes else style.pick("features", usual, ("image", "label"))
    for split, rows in dataset.by_split().items():
        with tf.io.TFRecordWriter("scratch", "GZIP" if style.is_gzipped else "") as file:
            for row in rows:
                rest = _object_features(dataset, row.objects) if dataset.classes else cells(dataset, row, label)
                file.write(_example({image: photo_file(row.number)} | rest))
        files[f"{split}.tfrecord" + ".gz" * style.is_gzipped] = Path("scratch").read_bytes()
        Path("scratch").unlink()
    return sorted(files)
