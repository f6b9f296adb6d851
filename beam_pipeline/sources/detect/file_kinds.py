"""Tell what a file is, by its content."""

import enum

from beam_pipeline import storage
from beam_pipeline.inputs.array_files import is_array
from beam_pipeline.model.formats import image_format
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.detect.packed import PACKED
from beam_pipeline.sources.detect.parquet import image_columns
from beam_pipeline.sources.detect.question import Argument
from beam_pipeline.sources.detect.signatures import export_format, file_start, foreign_kind, is_coco, is_yolo
from beam_pipeline.sources.read.workbook import is_workbook
from beam_pipeline.storage import archives, changes


class Kind(enum.Enum):
    FOLDER = enum.auto()  # or an archive, or a glob of images
    DATASET = enum.auto()
    IMAGE = enum.auto()
    ARRAY = enum.auto()
    PARQUET = enum.auto()  # that holds images
    PACKED = enum.auto()  # any other file that holds its images and labels
    COCO = enum.auto()
    EXPORT = enum.auto()  # a labelling tool's file, about one image or many
    YOLO = enum.auto()
    LIST = enum.auto()  # any other text, a workbook, or a Parquet file without images
    FOREIGN = enum.auto()  # known, and not read


def kind_of_file(argument: Argument) -> Kind:
    return argument.context.once(("kind", argument.path), lambda: _kind(argument.path))


def _kind(path: str) -> Kind:
    if has_image_extension(path):
        return Kind.IMAGE
    changes.note(path)
    if archives.ENDINGS.search(storage.base_name(path)) and storage.at(path).is_folder(path):
        return Kind.FOLDER
    start, text = file_start(path)
    if any(has_signature(path, start[:512]) for has_signature in PACKED):
        return Kind.PACKED
    if image_format(start):
        return Kind.IMAGE
    if is_workbook(path):
        return Kind.LIST
    if export_format(path):
        return Kind.EXPORT
    if foreign_kind(path):
        return Kind.FOREIGN
    if is_yolo(path, text):
        return Kind.YOLO
    if is_coco(path, text):
        return Kind.COCO
    if start.startswith(b"PAR1") and image_columns(path):
        return Kind.PARQUET
    return Kind.ARRAY if is_array(start) else Kind.LIST
