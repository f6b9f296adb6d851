"""Whether the small files beside the images give their labels."""

import posixpath
from contextlib import suppress

from msgspec.structs import replace

from beam_pipeline import storage
from beam_pipeline.errors import Rejected, UsageError
from beam_pipeline.sources.description import LabelRule, Sidecars
from beam_pipeline.sources.detect.inventory import Inventory
from beam_pipeline.sources.detect.labels import LabelColumn, label_rule
from beam_pipeline.sources.detect.question import Ambiguous, Answer, Argument
from beam_pipeline.sources.names import LABEL_HEADERS, plain_name, rank, stem_of
from beam_pipeline.sources.read.sidecars import CLASS, JSON, TEXT, sidecar_fields
from beam_pipeline.sources.values import RawCell, is_number

_SAMPLED = 200


def _keys(image: str) -> tuple[str, str]:
    """WebDataset's key ends at the name's first dot."""
    folder, name = posixpath.split(image)
    return stem_of(image), posixpath.join(folder, name.partition(".")[0])


def sidecar_files(inventory: Inventory, names: list[str]) -> list[str]:
    keys = {key for image in inventory.images for key in _keys(image)} if names else set()
    endings = {name[name.rfind(".") :] for name in names if stem_of(name) in keys} & {CLASS, TEXT, JSON}
    return [name for name in names if name.endswith(tuple(endings)) and (stem_of(name) in keys or name.endswith(CLASS))]


def with_sidecars(images: list[str], files: list[str]) -> list[str]:
    keys = set(map(stem_of, files))
    return [image for image in images if not keys.isdisjoint(_keys(image))]


def describe_sidecars(
    argument: Argument, inventory: Inventory, files: list[str], ignore: Answer, has_other_labels: bool
) -> tuple[Sidecars, LabelRule | None]:
    """`ignore` is the answer that leaves the files out."""
    options = argument.options
    endings = tuple(ending for ending in (CLASS, TEXT, JSON) if any(name.endswith(ending) for name in files))
    images, rows = with_sidecars(inventory.images, files), []
    most = 12 if storage.lists_ranges(argument.path) else _SAMPLED
    for image in images[:: len(images) // most + 1]:
        with suppress(Rejected):
            rows.append(sidecar_fields(argument.path_of(image), endings))
    names = list(dict.fromkeys(name for row in rows for name in row))
    left_out = tuple(name for name, kind in options.feature.items() if kind == "skip")
    sidecars = Sidecars(endings=endings, left_out=left_out)
    field = _label_field(argument, names, rows, has_other_labels)
    if field is None and options.label_type == "none":
        return sidecars, None
    if field is None:
        flat = [name for name in names if all(_is_flat(row.get(name)) for row in rows)]
        answers = [Answer(f"{name} is the label", {"label_column": name}) for name in flat[:8]]
        if flat == names:
            answers.append(Answer("they hold features, and there is no label", {"label_type": "none"}))
        problem = f"{argument.name}: files such as {files[0]} lie beside the images, and may hold their labels"
        raise Ambiguous(problem, [*answers, ignore], needs_user=not _is_tar(argument))
    header = "text" if field == "txt" else plain_name(field)
    column = LabelColumn([row.get(field) for row in rows], f"{argument.name}/{files[0]}", header)
    return sidecars, replace(label_rule(column, options.label_type), columns=(field,))


def _is_tar(argument: Argument) -> bool:
    return storage.is_in_archive(argument.path) and ".zip" not in argument.path.lower()


def _is_flat(cell: RawCell) -> bool:
    return not isinstance(cell, list) or not any(isinstance(member, list | dict) for member in cell)


def _label_field(
    argument: Argument, names: list[str], rows: list[dict[str, RawCell]], has_other_labels: bool
) -> str | None:
    options = argument.options
    if options.label_column is not None:
        if options.label_column not in names:
            raise UsageError(
                f"--label-column {options.label_column}: the files beside the images have only {', '.join(names)}"
            )
        return str(options.label_column)
    if options.label_type == "none":
        return None
    if "cls" in names:
        return "cls"
    if has_other_labels:
        return None
    ranks = {name: place for name in names if (place := rank(name, LABEL_HEADERS)) is not None}
    if ranks and all(_is_flat(cell) for row in rows for cell in row.values()):  # else they hold objects
        return min(ranks, key=ranks.__getitem__)
    texts = [row["txt"] for row in rows if row.get("txt")]
    are_captions = _is_tar(argument) and not any(sum(map(is_number, text.split())) > 3 for text in texts)
    return "txt" if "txt" in names and (are_captions or options.label_type != "auto") else None
