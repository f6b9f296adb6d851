"""Turn labelled images into sharded TFRecords with Apache Beam. The code is in `beam_pipeline`."""

from typing import TYPE_CHECKING

from beam_pipeline import __all__, __getattr__, __version__  # noqa: F401

if TYPE_CHECKING:
    from beam_pipeline import *  # noqa: F403
