"""Turn labelled images into sharded TFRecords with Apache Beam.

The names in ``__all__`` are the whole public API. They load on first use, so that importing this package
costs neither Beam nor TensorFlow.
"""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "1.2.0"

if TYPE_CHECKING:
    from beam_pipeline.dataset.spec import Spec
    from beam_pipeline.errors import DataError, Question, ShardwrightError, UsageError
    from beam_pipeline.launch.job import build
    from beam_pipeline.model.own_annotations import Object
    from beam_pipeline.model.result import BuildResult
    from beam_pipeline.model.sample import Reject, Sample
    from beam_pipeline.readers.numpy_records import Records
    from beam_pipeline.readers.serving import prepare_image
    from beam_pipeline.readers.tf_data import load
    from beam_pipeline.tfrecord.example import make_example
    from beam_pipeline.transforms.dataset import WriteDataset
    from beam_pipeline.transforms.encode import EncodeExamples
    from beam_pipeline.transforms.read import ReadSamples

__all__ = [
    "BuildResult",
    "DataError",
    "EncodeExamples",
    "Object",
    "Question",
    "ReadSamples",
    "Records",
    "Reject",
    "Sample",
    "ShardwrightError",
    "Spec",
    "UsageError",
    "WriteDataset",
    "build",
    "load",
    "make_example",
    "prepare_image",
]

_HOMES = {
    "BuildResult": "model.result",
    "DataError": "errors",
    "EncodeExamples": "transforms.encode",
    "Object": "model.own_annotations",
    "Question": "errors",
    "ReadSamples": "transforms.read",
    "Records": "readers.numpy_records",
    "Reject": "model.sample",
    "Sample": "model.sample",
    "ShardwrightError": "errors",
    "Spec": "dataset.spec",
    "UsageError": "errors",
    "WriteDataset": "transforms.dataset",
    "build": "launch.job",
    "load": "readers.tf_data",
    "make_example": "tfrecord.example",
    "prepare_image": "readers.serving",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Importing Beam logs a warning about BigQuery, which would also give the root logger a handler for good.
    logging.root.addHandler(silent := logging.NullHandler())
    try:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    finally:
        logging.root.removeHandler(silent)
