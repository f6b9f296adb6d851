"""A drawn dataset with labels, as each kind of source.

A writer puts the bytes of its files into a dict, by their paths in the dataset's folder, and returns the paths that a
user would name; "" is the folder itself. How it writes never depends on which rows there are.
"""

import csv
import gzip
import io
import json
import shutil
import tarfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from tests.helpers import pack, put
from tests.sources.drawn import FLAG_COUNT, LABELS, LISTS, TAGS, TEXTS, photo, photo_file


class Writer(NamedTuple):
    write: object
    kinds: tuple
    has_features: bool
    can_be_packed: bool


WRITERS = {}


def holds(*kinds, features=False, packed=True):
    def register(write):
        WRITERS[write.__name__] = Writer(write, kinds, features, packed)
        return write

    return register


def save(writer, dataset, style):
    """Into the working folder. Returns the sources, and each file's bytes by its absolute path."""
    files, folder = {}, "data"
    sources = writer.write(files, dataset, style)
    for name, data in files.items():
        put(f"data/{name}", data)
    if style.archive and writer.can_be_packed:
        folder = pack("data", f"data{style.archive}")
        shutil.rmtree("data")
    by_path = {str(Path(folder, name).absolute()): data for name, data in files.items()}
    return [str(Path(folder, name)) for name in sources], by_path


def text_file(text, style):
    text = text if style.ends_last_line else text.removesuffix("\n")
    return text.replace("\n", style.line_end).encode(style.encoding)


def spelled(path, style):
    return path.replace("/", "\\") if style.backslashes else path


def split_folder(dataset, split):
    return f"{split}/" if len(dataset.splits) > 1 else ""


def put_photo(files, row, folder=""):
    files[f"{folder}{row.stem}.png"] = photo_file(row.number)
    return f"{folder}{row.stem}.png"


def label_value(dataset, row):
    """As a typed format holds it."""
    if dataset.kind == "flags":
        return [int(place in row.label) for place in range(FLAG_COUNT)]
    members = [one.decode() if isinstance(one, bytes) else one for one in row.label]
    return members if dataset.kind in LISTS else members[0]


def cells(dataset, row, title):
    return ({} if dataset.kind == "none" else {title: label_value(dataset, row)}) | row.features


def _cell_text(value, style):
    if isinstance(value, float) and style.delimiter == ";":
        return str(value).replace(".", ",")
    if not isinstance(value, list):
        return str(value)
    if style.pick("brackets", False, False, True):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value[0], str):
        return " ".join(map(str, value))  # text to a spreadsheet, so its points stay
    # Only a title can tell `haze road` from one name such as `sea lion`.
    has_title = style.has_header and style.label_title == "tags"
    return style.pick("joint", "|", ";", ",", *" " * has_title).join(value)


def delimited(table, style):
    """`table` has a dict for each row."""
    lines = [list(table[0])] * style.has_header + [[_cell_text(one, style) for one in row.values()] for row in table]
    if style.delimiter == " " and not style.has_header and len(table[0]) == 2 and not style.quotes_all:
        return text_file("".join(" ".join(line) + "\n" for line in lines), style)  # as a script prints it
    text, quoting = io.StringIO(), csv.QUOTE_ALL if style.quotes_all else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=style.delimiter, quoting=quoting, lineterminator="\n").writerows(lines)
    return text_file(text.getvalue(), style)


def ending(style):
    return {" ": ".txt", "\t": ".tsv"}.get(style.delimiter, ".csv")


def _json_lines(table, style):
    escapes = style.pick("escapes", True, False)
    return text_file("".join(json.dumps(row, ensure_ascii=escapes) + "\n" for row in table), style)


def _parquet(table):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(table), file, row_group_size=5)
    return file.getvalue()


def _spread(dataset, row):
    """A column for each member of the label."""
    if dataset.kind == "several":
        return {tag: int(tag in row.label) for tag in TAGS}
    return {f"label{place}": value for place, value in enumerate(label_value(dataset, row), 1)}


def _tables(files, dataset, style, ways=("lists", "column", "folders"), is_spread=False):
    """The rows of each list, by its stem. Splits are told by the lists' names, a column or the images' folders."""
    way = style.pick("splits", *ways) if len(dataset.splits) > 1 else None
    path_title = style.pick("path title", "path", "filename", "image", "Image Path")
    tables = {}
    for row in dataset.rows:
        folder = f"{row.split}/" if way == "folders" else style.pick("folder", "", "images/", "images/")
        line = {path_title: spelled(put_photo(files, row, folder), style)}
        line |= _spread(dataset, row) if is_spread else cells(dataset, row, style.label_title)
        if way == "column":
            line[style.pick("split title", "split", "subset")] = row.split
        if style.has_header and style.pick("reversed", False, False, not is_spread):
            line = dict(reversed(line.items()))
        stem = row.split if way == "lists" else style.pick("stem", "labels", "gt", "answers")
        tables.setdefault(stem, []).append(line)
    return tables


def _put_lists(files, lists, style):
    for name, data in lists.items():
        files[name + ".gz" * style.is_gzipped] = gzip.compress(data, mtime=0) if style.is_gzipped else data
    return sorted(name + ".gz" * style.is_gzipped for name in lists)


def _with_titles(dataset, style):
    """Features have no names without a header."""
    return style._replace(has_header=style.has_header or bool(dataset.features))


@holds(*LABELS, features=True)
def text_list(files, dataset, style):
    style = _with_titles(dataset, style)
    tables = _tables(files, dataset, style)
    return _put_lists(files, {stem + ending(style): delimited(rows, style) for stem, rows in tables.items()}, style)


@holds(*LISTS)
def label_in_columns(files, dataset, style):
    # Titles over flags name the classes.
    style = style._replace(has_header={"several": True, "flags": False}.get(dataset.kind, style.has_header))
    tables = _tables(files, dataset, style, is_spread=True)
    return _put_lists(files, {stem + ending(style): delimited(rows, style) for stem, rows in tables.items()}, style)


@holds(*LABELS, features=True)
def json_lines(files, dataset, style):
    tables = _tables(files, dataset, style)
    return _put_lists(files, {f"{stem}.jsonl": _json_lines(rows, style) for stem, rows in tables.items()}, style)


@holds(*LABELS, features=True)
def json_array(files, dataset, style):
    indent, tables = style.pick("indent", None, 2), _tables(files, dataset, style)
    texts = {f"{stem}.json": json.dumps(rows, indent=indent, ensure_ascii=False) for stem, rows in tables.items()}
    return _put_lists(files, {name: text_file(text, style) for name, text in texts.items()}, style)


@holds(*LABELS, features=True)
def parquet_list(files, dataset, style):
    lists = {f"{stem}.parquet": _parquet(rows) for stem, rows in _tables(files, dataset, style).items()}
    files |= lists
    return sorted(lists)


def workbook_file(sheets):
    """Each sheet is a list of rows. A cell may be a pair of a value and its number format."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for line, row in enumerate(rows, 1):
            for place, cell in enumerate(row, 1):
                value, number_format = cell if isinstance(cell, tuple) else (cell, "General")
                sheet.cell(line, place, value).number_format = number_format
    book.save(file)
    return file.getvalue()


@holds(*LABELS, features=True)
def workbook(files, dataset, style):
    style, sheets = _with_titles(dataset, style)._replace(delimiter="\t"), {}
    for stem, table in _tables(files, dataset, style).items():
        rows = [[_cell_text(one, style) if isinstance(one, list) else one for one in row.values()] for row in table]
        sheets[stem] = [list(table[0])] * style.has_header + rows
    if style.pick("one file", True, False):
        files["labels.xlsx"] = workbook_file(sheets)
    else:
        files |= {f"{stem}.xlsx": workbook_file({"Sheet1": rows, "Sheet2": []}) for stem, rows in sheets.items()}
    return sorted(name for name in files if name.endswith(".xlsx"))


@holds(*LABELS, features=True)
def list_in_its_folder(files, dataset, style):
    style = _with_titles(dataset, style)
    for stem, rows in _tables(files, dataset, style, ways=("column", "folders")).items():
        files[stem + ending(style)] = delimited(rows, style)
    return [""]


@holds(*LABELS, features=True)
def metadata_file(files, dataset, style):
    style = style._replace(has_header=True, delimiter=style.pick("metadata delimiter", ",", ",", ";"))
    name, write = style.pick("metadata", ("metadata.csv", delimited), ("metadata.jsonl", _json_lines))
    for split, rows in dataset.by_split().items():
        folder = split_folder(dataset, split)
        names = [put_photo(files, row, folder).removeprefix(folder) for row in rows]
        table = [{"file_name": n} | cells(dataset, row, style.label_title) for n, row in zip(names, rows, strict=True)]
        files[folder + name] = write(table, style)
    return [""]


@holds("integers", "names", "commas", "none")
def class_folders(files, dataset, style):
    for row in dataset.rows:
        put_photo(files, row, split_folder(dataset, row.split) + "".join(f"{name}/" for name in row.label))
    files[style.pick("clutter", "README.md", "LICENSE", ".DS_Store")] = b"Photos of ours.\n"
    return [""]


@holds(*LABELS, features=True, packed=False)
def parquet_images(files, dataset, style):
    is_struct = style.pick("struct", True, False)
    for split, rows in dataset.by_split().items():
        table = []
        for row in rows:
            image = photo_file(row.number)
            image = {"bytes": image, "path": f"{row.stem}.png"} if is_struct else image
            table.append({"image": image} | cells(dataset, row, style.label_title))
        files[f"{split}-00000-of-00001.parquet"] = _parquet(table)
    return style.pick("named", [""], sorted(files))


@holds(*LABELS, features=True, packed=False)
def webdataset(files, dataset, style):
    own_file = {"integers": "cls", **dict.fromkeys(TEXTS, "txt")}.get(dataset.kind)
    own_file = style.pick("own file", own_file, own_file, None)
    for split, rows in dataset.by_split().items():
        members = {}
        for row in rows:
            put_photo(members, row)
            rest = cells(dataset, row, "label")
            if own_file:
                members[f"{row.stem}.{own_file}"] = str(rest.pop("label")).encode()
            if rest:
                members[f"{row.stem}.json"] = json.dumps(rest).encode()
        shard = io.BytesIO()
        with tarfile.open(fileobj=shard, mode="w") as tar:
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
        files[f"{split}-000000.tar"] = shard.getvalue()
    return sorted(files)


def _arrays(dataset, rows):
    images = np.stack([photo(row.number) for row in rows])
    return [images] if dataset.kind == "none" else [images, np.array([label_value(dataset, row) for row in rows])]


_IN_ARRAYS = tuple(kind for kind in LABELS if kind != "several")  # whose rows differ in length


@holds(*_IN_ARRAYS, packed=False)
def npz(files, dataset, style):
    arrays, file = {}, io.BytesIO()
    for split, rows in dataset.by_split().items():
        names = [f"x_{split}", f"y_{split}"] if len(dataset.splits) > 1 else ["images", "labels"]
        arrays |= zip(names, _arrays(dataset, rows), strict=False)
    style.pick("compressed", np.savez, np.savez_compressed)(file, **arrays)
    files["set.npz"] = file.getvalue()
    return ["set.npz"]


@holds(*_IN_ARRAYS, packed=False)
def npy(files, dataset, style):
    for split, rows in dataset.by_split().items():
        for name, array in zip(["images", "labels"], _arrays(dataset, rows), strict=False):
            np.save(file := io.BytesIO(), array)
            files[f"{split}_{name}.npy"] = file.getvalue()
    return sorted(name for name in files if "images" in name)
