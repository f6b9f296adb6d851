"""The second half of opening lists: what their columns mean, which one list may learn from another."""

from dataclasses import replace

from beam_pipeline import storage
from beam_pipeline.model.refs import Form
from beam_pipeline.model.sample import DEFAULT_SPLIT
from beam_pipeline.sources.lists.dividing import is_worth_dividing
from beam_pipeline.sources.lists.doubts import doubts
from beam_pipeline.sources.lists.draft import Draft
from beam_pipeline.sources.lists.grid import LABEL_HEADERS
from beam_pipeline.sources.lists.layout import ListLayout, flags_of
from beam_pipeline.sources.lists.probe import named_rows
from beam_pipeline.sources.lists.roles import Clues, Roles, assign_roles, label_names
from beam_pipeline.sources.lists.source import ListSource
from beam_pipeline.wording import shape_text


def open_lists(drafts: list[Draft]) -> list[ListSource]:
    for draft in sorted(drafts, key=lambda draft: -draft.grid.width):  # a test list learns from its training list
        draft.roles = draft.roles or assign_roles(draft.grid, _clues(draft, drafts), draft.argument.options)
    _split_labels_alike([draft.roles for draft in drafts if draft.roles])
    return [_source(draft, draft.roles, drafts) for draft in drafts if draft.roles]


def _titles(draft: Draft) -> set[str]:
    return {title.casefold() for title in draft.grid.header or ()}


def _has_label_column(draft: Draft) -> bool:
    given = draft.argument.options.label_column
    return given is not None and any(map(draft.grid.has, label_names(draft.grid, given)))


def _clues(draft: Draft, drafts: list[Draft]) -> Clues:
    clues = Clues(image_columns=range(0), has_paths=bool(draft.paths), had_single_names=draft.had_single_names)
    if draft.paths:
        clues.image_columns = range(draft.paths.column, draft.paths.column + 1)
    if draft.pixels:
        clues.image_columns = range(draft.pixels.start, draft.pixels.stop)
    if draft.join:
        clues.joined, clues.join_id = range(draft.file.width, draft.grid.width), draft.join.own_column
    grid, own = draft.grid, _titles(draft)
    test_lists = [other for other in drafts if other.argument.likely_split == "test"]
    for narrower in (titles for titles in map(_titles, test_lists) if titles and titles < own):
        clues.held_back = [index for index in range(grid.width) if grid.title(index).casefold() not in narrower]
    if draft.argument.options.label_column is not None:
        clues.lacks_label = not _has_label_column(draft) and any(map(_has_label_column, drafts))
    elif grid.width > 1 and not grid.named(LABEL_HEADERS, list(range(grid.width))):
        clues.lacks_label = any(own and own < _titles(other) and _lacks_labels_of(other, own) for other in drafts)
    return clues


def _lacks_labels_of(other: Draft, titles: set[str]) -> bool:
    labels = other.roles.labels if other.roles else []
    return bool(labels) and titles.isdisjoint(other.grid.title(index).casefold() for index in labels)


def _split_labels_alike(all_roles: list[Roles]) -> None:
    """If one list has `sea lion|dog`, then `sea lion` in another is one class too."""
    several = [
        (roles, rule)
        for roles in all_roles
        if len(roles.labels) == 1 and (rule := roles.label) and rule.kind == "name" and rule.is_list and not rule.hot
    ]
    if not all(rule.on_spaces for _, rule in several):
        for roles, rule in several:
            roles.label = replace(rule, on_spaces=False)


def _source(draft: Draft, roles: Roles, drafts: list[Draft]) -> ListSource:
    grid, paths, options = draft.grid, draft.paths, draft.argument.options
    parts, form, example = [draft.file.describe()], Form.NONE, ""
    if paths:
        form, example = Form.ENCODED, paths.rule.root
        parts.append(paths.describe(grid))
        texts = (text for text in map(paths.text, named_rows(grid, paths)) if not text.startswith("http"))
        if not paths.rule.is_spread:
            example = next((paths.rule.resolve(text).path for text in texts), example)
    if draft.pixels:
        form = Form.PIXELS
        parts.append(f"pixels: {shape_text(draft.pixels.shape)} from {grid.title(draft.pixels.start)}")
    if draft.join:
        parts.append(f"joined to {draft.join.name} on {grid.title(draft.join.own_column)}")
    warnings = list(doubts(draft, roles))
    is_foreign = not any(_titles(draft) and _titles(draft) < _titles(other) for other in drafts)
    if options.label_column is not None and not _has_label_column(draft) and is_foreign:
        warnings.append(f"it has no column {options.label_column!r}, so its rows get no label")
    needs_one_reader = draft.join or (paths and (paths.rule.is_spread or storage.is_in_archive(paths.rule.root)))
    return ListSource(
        name=draft.argument.name,
        path=draft.file.path,
        layout="; ".join(parts + roles.describe(grid)),
        split=DEFAULT_SPLIT if roles.split is None else None,
        form=form,
        label_type=roles.label.kind if roles.label else "none",
        classes=roles.label.classes if roles.label else (),
        warnings=[f"{draft.argument.name}: {warning}" for warning in warnings],
        reading=ListLayout(
            flags=flags_of(options),
            file=draft.file,
            paths=paths,
            pixels=draft.pixels,
            joined_header=draft.join.file.header if draft.join else None,
            roles=roles,
        ),
        join=draft.join,
        rounds=int(not needs_one_reader and is_worth_dividing(draft.file)),
        batch_rows=64 if len(str(grid.rows[0])) > 10_000 else 1024,
        example_path=example,
    )
