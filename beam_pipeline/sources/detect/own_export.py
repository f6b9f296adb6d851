"""A folder that `export` wrote says how it is read, so nothing about it is guessed."""

import dataclasses

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.dataset.documents import check_ours, from_json
from beam_pipeline.errors import DataError
from beam_pipeline.model.annotation import DETECTION, SEGMENTATION
from beam_pipeline.model.ledger import LEDGER, ExportedFile, Ledger
from beam_pipeline.sources.description import Description, FolderDescription, ParquetDescription
from beam_pipeline.sources.detect.inventory import take_inventory
from beam_pipeline.sources.detect.question import Argument, DescribeFiles
from beam_pipeline.sources.read.files import ignore_rule


def parse_ledger(path: str, data: bytes) -> Ledger:
    check_ours(path, data)
    try:
        ledger = from_json(data, Ledger)
        if any("/" in file.name for file in ledger.files):  # an export may delete them
            raise ValueError("it names a file outside its folder")
    except ValueError as error:
        raise DataError(f"{path} is damaged ({error}); export to a new folder") from None
    return ledger


def describe_own_export(argument: Argument, describe_files: DescribeFiles) -> list[Description] | None:
    """None, if the folder is no export."""
    path = argument.path_of(LEDGER)
    if storage.is_in_archive(path) or not storage.exists(path):
        return None
    ledger = parse_ledger(path, storage.at(path).read(path))
    if not ledger.is_whole:
        raise DataError(f"the export to {argument.name} was cut short; run it again")
    if not ledger.can_be_built:
        raise DataError(
            f"{argument.name} is an export whose records a build cannot read; name the dataset that it came from"
        )
    inventory, known = take_inventory(argument), {file.name for file in ledger.files}
    if stray := next((name for name in (*inventory.images, *inventory.others) if name not in known), None):
        raise DataError(f"{stray} is no part of the export in {argument.name}; leave it out with --ignore")
    is_ignored = ignore_rule(argument.options.ignored, argument.path)
    shards = [_shard(argument, ledger, file) for file in ledger.files if file.records and not is_ignored(file.name)]
    is_own_label = argument.options.label_column in (None, "label")
    return [_with_classes(one, ledger) if is_own_label else one for one in describe_files(shards)]


def _shard(folder: Argument, ledger: Ledger, file: ExportedFile) -> Argument:
    """The user's own flags come first."""
    given, stated = folder.options, dict[str, object]()
    skipped = ["cls", "txt", "filename", "label_name"] if ledger.container == "webdataset" else []
    if ledger.container == "parquet" and given.path_column is None:
        stated["path_column"] = "image"
    if ledger.container == "parquet" and given.split_column is None:
        stated["split_column"] = "none"
    if ledger.annotations == DETECTION:
        stated |= {"box_format": "xywh", "box_units": "pixels"}
    elif ledger.annotations == SEGMENTATION:
        stated["mask_column"] = "mask"
    elif given.label_column is None and (not file.has_labels or given.label_type == "none"):
        stated["label_type"] = "none"
        skipped += ["label"] * (ledger.label_type != "none")
    elif given.label_column is None:
        stated["label_column"] = "label"
        if ledger.container == "webdataset" and ledger.classes and given.label_type in ("name", "text"):
            stated["label_column"] = "label_name"
            skipped.append("label")
        stated["label_type"] = ledger.label_type if given.label_type == "auto" else given.label_type
    shard = folder.inside(file.name).with_options(
        **stated, feature=dict.fromkeys(skipped, "skip") | dict(given.feature)
    )
    return dataclasses.replace(shard, split=folder.split or file.split)


def _with_classes(description: Description, ledger: Ledger) -> Description:
    """Parquet files name the classes of their labels and objects themselves."""
    if isinstance(description, ParquetDescription):
        roles, label = description.roles, description.roles.label
        mask_classes = tuple(ledger.classes) if ledger.annotations == SEGMENTATION else ()
        roles = replace(roles, label=label and replace(label, allows_null=True))
        return replace(description, roles=roles, mask_classes=mask_classes)
    if isinstance(description, FolderDescription) and description.sidecars and description.label:
        classes = tuple(ledger.classes) if description.label.type == "int" else ()
        sidecars = replace(description.sidecars, classes=classes)
        return replace(description, sidecars=sidecars, label=replace(description.label, allows_null=True))
    return description
