"""A drawn dataset with objects or masks, as each kind of source. TFRecords, which also hold labels, are here too."""

import io
import json
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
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


def _put_yolo_rows(files, dataset, row, folder, style):
    lines = []
    for name, left, top, right, bottom in row.objects:
        box = _fractions([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top])
        lines.append(" ".join(map(str, [dataset.classes.index(name), *box])) + "\n")
    if lines or style.pick("empty files", True, False):
        files[f"{folder}{row.stem}.txt"] = text_file("".join(lines), style)


def _class_list(dataset, style):
    return text_file("".join(f"{name}\n" for name in dataset.classes), style)


@holds("objects")
def darknet(files, dataset, style):
    root = style.pick("root", "data/", "/content/darknet/data/", "C:/darknet/data/", "./")
    images, labels = style.pick("folders", ("obj/", "obj/"), ("JPEGImages/", "labels/"), ("images/", "images/"))
    settings = f"classes= 3\nnames = {root}obj.names  \nbackup = backup/\neval=coco\n"
    for split, rows in dataset.by_split().items():
        lines = [spelled(root + put_photo(files, row, images), style) + "\n" for row in rows]
        files[f"{split}.txt"] = text_file("".join(lines), style)
        settings += f"{split}  = {root}{split}.txt\n"
    for row in dataset.rows:
        _put_yolo_rows(files, dataset, row, labels, style)
    files["obj.names"], name = _class_list(dataset, style), style.pick("name", "obj.data", "cfg/own.data")
    files[name] = text_file(settings, style)
    return [style.pick("named", "", name)]


@holds("objects")
def yolo_with_class_list(files, dataset, style):
    images, labels = style.pick("folders", ("", ""), ("images/", "labels/"))
    for row in dataset.rows:
        folder = split_folder(dataset, row.split)
        put_photo(files, row, folder + images)
        _put_yolo_rows(files, dataset, row, folder + labels, style)
        name = style.pick("name", folder + labels + "classes.txt", folder + "_darknet.labels", "obj.names")
        files[name] = _class_list(dataset, style)
    return [""]


@holds("objects")
def yolo(files, dataset, style):
    folder = style.pick("folders", "{what}/{split}", "{split}/{what}").format
    for row in dataset.rows:
        put_photo(files, row, folder(what="images", split=row.split) + "/")
        _put_yolo_rows(files, dataset, row, folder(what="labels", split=row.split) + "/", style)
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


@holds("objects")
def boxes_without_header(files, dataset, style):
    style = style._replace(has_header=False, delimiter=style.delimiter.replace(" ", ","))
    for split, rows in dataset.by_split().items():
        table = []
        for row in rows:
            path = spelled(put_photo(files, row, "images/"), style)
            for name, *box in row.objects or [[""] * 5]:
                line = style.pick("order", [*box, name], [name, *box], [WIDTH, HEIGHT, name, *box])
                table.append(dict(enumerate([path, *line])))
        files[split + ending(style)] = delimited(table, style)
    return sorted(name for name in files if not name.endswith(".png"))


def _objects_cell(row, classes, style):
    is_xywh = style.pick("xywh", True, False)
    objects = [
        {"id": place, "bbox": [x, y, right - x * is_xywh, bottom - y * is_xywh], "category": classes(name)}
        for place, (name, x, y, right, bottom) in enumerate(row.objects)
    ]
    if style.pick("by object", True, False):
        return objects
    return {field: [one[field] for one in objects] for field in ("id", "bbox", "category")}


@holds("objects")
def objects_in_metadata(files, dataset, style):
    for split, rows in dataset.by_split().items():
        folder, lines = split_folder(dataset, split), []
        for row in rows:
            name = put_photo(files, row, folder).removeprefix(folder)
            lines.append(json.dumps({"file_name": name, "objects": _objects_cell(row, str, style)}) + "\n")
        files[folder + "metadata.jsonl"] = text_file("".join(lines), style)
    return [""]


def _put_parquet(files, dataset, cells_of, features):
    for split, rows in dataset.by_split().items():
        table = [
            {"image": {"bytes": photo_file(row.number), "path": f"{row.stem}.png"}} | cells_of(row) for row in rows
        ]
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(pa.Table.from_pylist(table, metadata=metadata), file := io.BytesIO(), row_group_size=5)
        files[f"{split}-00000-of-00001.parquet"] = file.getvalue()
    return [""]


@holds("objects", packed=False)
def objects_in_parquet(files, dataset, style):
    label = {"names": dataset.classes, "_type": "ClassLabel"}
    declared = style.pick(
        "type", {"feature": {"category": label}}, {"category": {"feature": label}}, [{"category": label}]
    )
    return _put_parquet(
        files, dataset, lambda row: {"objects": _objects_cell(row, dataset.classes.index, style)}, {"objects": declared}
    )


def _mask_file(row):
    return encoded(Image.frombytes("L", (WIDTH, HEIGHT), row.mask))


@holds("masks", packed=False)
def masks_in_parquet(files, dataset, style):
    column = style.pick("column", "annotation", "label", "mask", "regions")
    return _put_parquet(files, dataset, lambda row: {column: {"bytes": _mask_file(row), "path": None}}, {})


@holds("masks")
def cityscapes(files, dataset, style):
    for row in dataset.rows:
        name, mask = f"{row.split}/ulm/ulm_{row.number:06}_000019", Image.frombytes("L", (WIDTH, HEIGHT), row.mask)
        files[f"leftImg8bit/{name}_leftImg8bit.png"] = photo_file(row.number)
        files[f"gtFine/{name}_gtFine_labelIds.png"] = _mask_file(row)
        files[f"gtFine/{name}_gtFine_instanceIds.png"] = encoded(mask.point(lambda one: one * 7))
        files[f"gtFine/{name}_gtFine_color.png"] = encoded(
            Image.merge("RGB", [mask.point(lambda one: one * 90), mask, mask])
        )
        files[f"gtFine/{name}_gtFine_polygons.json"] = b'{"imgHeight": 20, "imgWidth": 40, "objects": []}'
    return [""]


@holds("masks")
def ade20k(files, dataset, style):
    for row in dataset.rows:
        put_photo(files, row, f"images/{row.split}/")
        files[f"annotations/{row.split}/{row.stem}.png"] = _mask_file(row)
        files[f"annotations_instance/{row.split}/{row.stem}.png"] = _mask_file(row._replace(mask=row.mask[::-1]))
    files["objectInfo150.txt"] = b"Idx\tRatio\tTrain\tVal\tName\n1\t0.1576\t11664\t1172\twall\n"
    return [""]


@holds("masks", packed=False)
def masks_in_webdataset(files, dataset, style):
    for split, rows in dataset.by_split().items():
        for start in range(0, len(rows), 2):
            with tarfile.open(fileobj=(shard := io.BytesIO()), mode="w") as tar:
                for row in rows[start : start + 2]:
                    for end, data in ((".png", photo_file(row.number)), (".seg.png", _mask_file(row))):
                        member = tarfile.TarInfo(row.stem + end)
                        member.size = len(data)
                        tar.addfile(member, io.BytesIO(data))
            files[f"{split}-{start:06}.tar"] = shard.getvalue()
    return style.pick("named", [""], sorted(files))


@holds(*OBJECTS)
def box_lines(files, dataset, style):
    if dataset.kind == "objects":
        files["_classes.txt"] = _class_list(dataset, style)
    number_of = dataset.classes.index if dataset.kind == "objects" else str
    for split, rows in dataset.by_split().items():
        lines = []
        for row in rows:
            boxes = [",".join(map(str, [*corners, number_of(name)])) for name, *corners in row.objects]
            lines.append(" ".join([spelled(put_photo(files, row, "images/"), style), *boxes]) + "\n")
        files[f"{split}.txt"] = text_file("".join(lines), style)
    return sorted(name for name in files if name.endswith(".txt") and name != "_classes.txt")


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
