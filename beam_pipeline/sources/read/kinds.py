"""The reader of each kind of description."""

from collections.abc import Callable
from typing import Any

from beam_pipeline.sources import description as kinds
from beam_pipeline.sources.read.arrays import ArraySource
from beam_pipeline.sources.read.boxes import BoxesSource
from beam_pipeline.sources.read.cifar import CifarSource
from beam_pipeline.sources.read.coco import CocoSource
from beam_pipeline.sources.read.export import ExportSource
from beam_pipeline.sources.read.folders import FolderSource
from beam_pipeline.sources.read.lists import ListSource
from beam_pipeline.sources.read.parquet import ParquetSource
from beam_pipeline.sources.read.per_image import PerImageSource
from beam_pipeline.sources.read.records import DatasetSource, RecordsSource
from beam_pipeline.sources.read.source import Source
from beam_pipeline.sources.read.yolo import YoloSource

_READERS: dict[type, Callable[[Any], Source]] = {
    kinds.ListDescription: ListSource,
    kinds.BoxesDescription: BoxesSource,
    kinds.FolderDescription: FolderSource,
    kinds.CocoDescription: CocoSource,
    kinds.ExportDescription: ExportSource,
    kinds.PerImageDescription: PerImageSource,
    kinds.YoloDescription: YoloSource,
    kinds.ArrayDescription: ArraySource,
    kinds.CifarDescription: CifarSource,
    kinds.ParquetDescription: ParquetSource,
    kinds.RecordsDescription: RecordsSource,
    kinds.DatasetDescription: DatasetSource,
}


def open_source(description: kinds.Description) -> Source:
    return _READERS[type(description)](description)
