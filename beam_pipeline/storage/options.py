"""Beam's flags for file systems, such as --s3_endpoint_url, in whichever process they are needed."""

import json
import os
import sys

VARIABLE = "SHARDWRIGHT_FILE_SYSTEM_OPTIONS"
_PREFIXES = ("aws_", "azure_", "blob_", "hdfs_", "s3_")


class _Flags:
    def __init__(self) -> None:
        self.from_launcher: dict[str, object] = {}
        self._seen: tuple[object, dict[str, object]] = (None, {})

    def of_beam(self) -> dict[str, object]:
        """Those of this process's last pipeline. Parsing them is slow, so it is done once for each."""
        module = sys.modules.get("apache_beam.io.filesystems")
        given = getattr(getattr(module, "FileSystems", None), "_pipeline_options", None)
        last, flags = self._seen
        if given is not last:
            everything = given or {}
            if not isinstance(everything, dict):
                everything = everything.get_all_options(drop_default=True)
            flags = {name: value for name, value in everything.items() if name.startswith(_PREFIXES) and value}
            self._seen = given, flags
        return flags


_flags = _Flags()


def current() -> dict[str, object]:
    """Beam's flags, over those in the environment, which is all that decoders and the other verbs have."""
    return {**json.loads(os.environ.get(VARIABLE, "{}")), **_flags.from_launcher, **_flags.of_beam()}


def retry_seconds() -> float:
    """How long a bucket's passing faults are retried."""
    return float(os.environ.get("SHARDWRIGHT_RETRY_SECONDS", "120"))


def adopt(launchers: dict[str, object]) -> None:
    """Called in a worker, since an external pool gets no pipeline options."""
    if not launchers.items() <= current().items():
        _flags.from_launcher = launchers
