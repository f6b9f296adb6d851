"""What a build needs to run well in IPython and Jupyter."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from unittest import mock

from apache_beam import pipeline

from beam_pipeline.launch.progress import Progress, ProgressBar


@contextmanager
def in_notebook(on_progress: Progress | None) -> Iterator[Progress | None]:
    """Gives the caller's `on_progress` or, in IPython, a progress bar in its place."""
    ipython = sys.modules.get("IPython")
    if ipython is None or ipython.get_ipython() is None:
        yield on_progress
        return
    with ExitStack() as stack:
        # To label a transform with its cell, Beam loads its interactive package, which needs pandas below 3 and
        # prints JavaScript.
        stack.enter_context(mock.patch.object(pipeline, "alter_label_if_ipython", lambda *_: None))
        stack.enter_context(mock.patch.object(pipeline, "is_in_ipython", lambda: False))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
        # Logging by the root logger's functions would otherwise install a handler for good.
        logging.root.addHandler(silent := logging.NullHandler())
        stack.callback(logging.root.removeHandler, silent)
        yield on_progress or stack.enter_context(closing(ProgressBar(sys.stdout)))  # Jupyter shows stderr in red
