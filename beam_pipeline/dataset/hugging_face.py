"""Stop Hugging Face's `load_dataset`, which reads no TFRecords, from taking the index files for the data."""

from beam_pipeline import storage
from beam_pipeline.dataset.names import HUGGING_FACE

# It looks only for the file that is named here, and its error quotes that name.
NOTICE = b"""\
# Written by shardwright, so that load_dataset does not take the index files for the data.
configs:
- config_name: default
  data_files: "These are TFRecords. For Hugging Face, run shardwright export OUT -o DIR --format parquet"
"""


def add_notice(folder: str) -> None:
    """One that is already there may be the user's own, and stays."""
    path = storage.join(folder, HUGGING_FACE)
    if not storage.exists(path):
        storage.at(path).create_new(path, NOTICE)
