"""Warnings about a list's reading, each with its cure."""

import posixpath
import shlex
from collections.abc import Iterator
from dataclasses import replace

from beam_pipeline import storage
from beam_pipeline.model.sample import has_image_extension
from beam_pipeline.sources.lists.draft import Draft
from beam_pipeline.sources.lists.probe import probe
from beam_pipeline.sources.lists.roles import Roles
from beam_pipeline.sources.names import spells_splits, split_in_any_spelling
from beam_pipeline.sources.values import cell_text


def doubts(draft: Draft, roles: Roles) -> Iterator[str]:
    grid, options, paths = draft.grid, draft.argument.options, draft.paths
    yield from (rule.doubt for rule in (roles.label, *roles.features) if rule and rule.doubt)
    if roles.label and not roles.labels and options.label_type == "auto":
        yield (
            "no column holds a label, so each image's folder is taken for one. Use --label-type none if the folders "
            "are no classes, or --label-type folder if they are"
        )
    if paths and len(roles.labels) == 1 and options.label_type == "auto":
        (label,) = roles.labels
        example = min(map(cell_text, grid.column(label)))
        are_paths = has_image_extension(example) or "/" in example
        if are_paths and probe(grid, replace(paths, column=label, pattern=())).is_mostly_found:
            yield (
                f"the labels, such as {example!r}, are paths of files that exist, and are read as class names. Use "
                f"--mask-column {shlex.quote(grid.title(label))} if they are masks, or --label-type none"
            )
    if roles.split is None and options.split_column is None and (paths or draft.pixels):
        for rule in roles.features:
            if len(set(map(str, grid.column(rule.column)))) > 1 and spells_splits(grid.column(rule.column)):
                yield (
                    f"the column {rule.name!r} seems to name splits, but all rows go to one. Use --split-column "
                    f"{shlex.quote(rule.name)} to follow it, or --split-column none"
                )
    yield from place_doubts(draft)


def place_doubts(draft: Draft) -> Iterator[str]:
    """About a folder of images that the search has found."""
    paths = draft.paths
    if not paths or not paths.was_searched:
        return
    root, home = paths.rule.root, storage.parent(draft.file.path).rstrip("/") + "/"
    if draft.argument.likely_split == "test" and split_in_any_spelling(posixpath.basename(root.rstrip("/"))) == "train":
        yield f"this test list's images were found only in {root}; give --root if that is wrong"
    elif draft.argument.options.root is None and not root.startswith(home) and paths.holds_numbers(draft.grid):
        yield (
            "its images were matched only by their numbers, and outside its own folder. If they are the right ones, "
            f"say so with {paths.as_flags(draft.grid)}"
        )
