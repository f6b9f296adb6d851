"""What a tool was pointed at: a dataset, or plain TFRecord files."""

from collections.abc import Sequence

from beam_pipeline import storage
from beam_pipeline.dataset.head import is_dataset, raise_if_versions_survive
from beam_pipeline.dataset.versions import Version, open_version
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.tfrecord.files import is_record_name


def find_target(names: Sequence[str], version: str | None = None) -> Version | list[str]:
    paths = [storage.absolute(name) for name in names]
    if len(paths) == 1 and not storage.has_wildcard(names[0]) and is_dataset(paths[0]):
        return open_version(paths[0], version)
    files: list[str] = []
    for path in paths:
        store = storage.at(path)
        if store.stat(path):
            found = [path]
        elif store.is_folder(path):
            if is_dataset(path):
                if len(paths) > 1:
                    raise UsageError(f"{path} is a dataset; name it alone")
                return open_version(path, version)
            raise_if_versions_survive(path, "missing or damaged")
            found = [storage.join(path, name) for name in store.children(path) if is_record_name(name)]
        else:
            found = list(storage.expand(path)) if storage.has_wildcard(path) else []
        if not found:
            raise DataError(f"there is no dataset and no TFRecord file at {path}")
        files += found
    if version is not None:
        raise UsageError("--version needs a dataset; plain TFRecord files have no versions")
    return files
