"""One self-contained page about a version. Its size is bounded whatever the dataset's."""

import functools
import json
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from importlib import resources
from typing import Any

from beam_pipeline import storage
from beam_pipeline.dataset.index import read_entries
from beam_pipeline.dataset.manifest import REJECTS, Version, read_version, version_name
from beam_pipeline.steps.summarise import different_settings
from beam_pipeline.tools.inspect import class_counts
from beam_pipeline.tools.markup import Html, tag
from beam_pipeline.tools.thumbnails import Pick, pick_by_label, thumbnails
from beam_pipeline.wording import byte_size, counted

SIGNATURE = "<!doctype html>\n<!-- shardwright report -->\n"
_THUMBNAILS = 1200
_CLASSES = 1200
_LONG_TABLE = 30  # more classes go last, or they would bury the rejects and changes
_PER_CLASS = 8
_ROWS = 12
_COLOURS = 5  # as many as report.css defines
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def render_report(version: Version) -> str:
    manifest = version.manifest
    title = f"{posixpath.basename(posixpath.dirname(version.path))} {version.name}"
    head = (
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", title),
        tag("style", Html(resources.files(__package__).joinpath("report.css").read_text("utf-8"))),
    )
    built = f"Built {manifest['created'][:16].replace('T', ' ')} UTC by shardwright {manifest['release']}"
    panels = (_sources(manifest), _shards(version), _rejects(version), _changes(version), _settings(manifest))
    parts = _classes(version), tag("div", panels, class_="panels")
    body = (
        tag("header", tag("h1", title), tag("p", built, class_="quiet")),
        _headline(version),
        _duplicates(version),
        *(reversed(parts) if len(class_counts(manifest)) > _LONG_TABLE else parts),
    )
    return SIGNATURE + tag("html", tag("head", head), tag("body", tag("main", body)), lang="en")


def _section(title: str, *content: object, class_: str = "") -> Html:
    return tag("section", tag("h2", title), content, class_=class_)


def _bar(parts: list[int], most: int) -> Html:
    pieces = (
        tag("i", class_=f"c{place % _COLOURS}", style=f"width:{100 * part / max(most, 1):.1f}%")
        for place, part in enumerate(parts)
        if part
    )
    return tag("div", pieces, class_="bar")


def _bars(counts: Mapping[str, int]) -> Html:
    most = max(counts.values(), default=1)
    rows = (
        tag("tr", tag("td", name), tag("td", count, class_="n"), tag("td", _bar([count], most), class_="wide"))
        for name, count in counts.items()
    )
    return tag("table", rows)


def _pairs(pairs: Mapping[str, Any]) -> Html:
    return tag("table", (tag("tr", tag("td", name, class_="quiet"), tag("td", value)) for name, value in pairs.items()))


def _headline(version: Version) -> Html:
    manifest = version.manifest
    tiles: list[tuple[object, str]] = [(manifest["counts"]["written"], "records")]
    tiles += [(split["records"], name) for name, split in list(manifest["splits"].items())[:_ROWS]]
    if classes := class_counts(manifest):
        tiles.append((len(classes), "classes"))
    if image := manifest["image"]:
        tiles.append(("×".join(str(side or "?") for side in image["shape"]), manifest["settings"]["encoding"]))
    tiles.append((byte_size(sum(shard.bytes for shard in version.shards)), counted(len(version.shards), "shard")))
    tiles.append((manifest["counts"]["rejected"], "rejected"))
    return tag("div", (tag("div", tag("b", value), tag("span", name)) for value, name in tiles), class_="tiles")


def _picture(pictures: dict[tuple[str, int], str], pick: Pick) -> Html:
    shard, entry = pick
    style = "image-rendering:pixelated" if max(entry.height, entry.width) <= 32 else ""
    return tag("img", src=pictures[shard.name, entry.offset], alt=entry.key[:200], title=entry.key[:200], style=style)


def _duplicates(version: Version) -> Html | None:
    if not version.manifest["image"]:
        return None
    shards = {shard.name: shard for shard in version.shards}
    entries = functools.lru_cache(8)(lambda name: read_entries(version.file(shards[name].files[2])))
    parts: list[object] = []
    for name, where in (("across_splits", "in two splits"), ("across_labels", "under two labels")):
        finding = version.manifest["duplicates"][name]
        groups = [
            [(shards[copy["shard"]], entries(copy["shard"])[copy["position"]]) for copy in copies]
            for copies in finding["examples"][:_ROWS]
        ]
        pictures = thumbnails(version, [group[0] for group in groups], 96)
        cards = [
            tag("figure", _picture(pictures, group[0]), tag("figcaption", (_copy(*pick) for pick in group)))
            for group in groups
        ]
        if cards:
            shown = f" (the first {len(cards)})" if finding["images"] > len(cards) else ""
            parts += [
                tag("h3", f"{counted(finding['images'], 'image')} {where}{shown}"),
                tag("div", cards, class_="cards"),
            ]
    if not parts:
        return _section("Identical images", tag("p", "No image is in two splits or under two labels."), class_="good")
    why = "These files have the same bytes. Across splits they inflate scores; under two labels, one label is wrong."
    return _section("Identical images", tag("p", why), parts, class_="alert")


def _copy(shard: Any, entry: Any) -> Html:
    label = "" if entry.label is None else f" · {str(entry.label)[:60]}"
    return tag("div", tag("code", entry.key[-120:]), tag("span", f" {shard.split}{label}", class_="quiet"))


def _classes(version: Version) -> Html | None:
    manifest = version.manifest
    classes = class_counts(manifest)
    if not classes:
        picks = pick_by_label(version, {None: 48})[None] if manifest["image"] else []
        pictures = thumbnails(version, picks, 96)
        captions = ("" if entry.label is None else str(entry.label)[:80] for _, entry in picks)
        cards = (
            tag("figure", _picture(pictures, p), tag("figcaption", c)) for p, c in zip(picks, captions, strict=True)
        )
        return _section("Samples", tag("div", cards, class_="cards small")) if picks else None
    totals = {item["id"]: sum(item["records"].values()) for item in classes}
    least, most = min(totals.values()), max(totals.values())
    note = f"{counted(most, 'record')} a class." if least == most else f"From {least:,} to {most:,} records a class."
    if len(classes) > _CLASSES:
        by_size = sorted(classes, key=lambda item: -totals[item["id"]])
        classes = by_size[: _CLASSES // 2] + by_size[-_CLASSES // 2 :]
        note += f" The {_CLASSES // 2} largest and smallest are shown."
    each = min(_PER_CLASS, _THUMBNAILS // len(classes)) if manifest["image"] else 0
    is_named, offset = manifest["label"]["kind"] == "name", manifest["settings"]["label_offset"]
    given = {item["id"]: item["name"] if is_named else item["id"] - offset for item in classes}
    by_label = pick_by_label(version, {given[label]: min(each, totals[label]) for label in given})
    pictures = thumbnails(version, [pick for picks in by_label.values() for pick in picks], 96 if each > 4 else 56)
    splits, most = list(manifest["splits"]), max(totals.values())
    legend = (
        tag("th", tag("i", class_=f"key c{place % _COLOURS}"), name, class_="n") for place, name in enumerate(splits)
    )
    rows = [tag("tr", tag("th", "id", class_="n"), tag("th", "class"), legend, tag("th", "balance"), tag("th"))]
    for item in classes:
        counts = [item["records"][split] for split in splits]
        cells = (
            tag("td", str(item["id"]), class_="n quiet"),
            tag("td", (item["name"] or str(item["id"]))[:200], class_="name"),
            (tag("td", count, class_="n" if count else "n none") for count in counts),
            tag("td", _bar(counts, most), class_="balance"),
            tag("td", (_picture(pictures, pick) for pick in by_label.get(given[item["id"]], ())), class_="strip"),
        )
        rows.append(tag("tr", cells))
    return _section("Classes", tag("p", note, class_="quiet"), tag("div", tag("table", rows), class_="scroll"))


def _sources(manifest: dict[str, Any]) -> Html:
    listed = (
        tag(
            "p",
            tag("code", source["source"]),
            f" → {source['split'] or 'its own splits'}",
            tag("small", source["layout"]),
        )
        for source in manifest["sources"][:_ROWS]
    )
    sides = {f"{int(side) // 2 + 1:,} to {int(side):,} px": count for side, count in manifest["source_sides"].items()}
    charts = (tag("h3", "Formats"), _bars(manifest["source_formats"]), tag("h3", "Longer side"), _bars(sides))
    return _section("Sources", listed, charts if manifest["image"] else None)


def _shards(version: Version) -> Html:
    parts = []
    most = max(1, *(shard.bytes for shard in version.shards))
    for place, split in enumerate(list(version.manifest["splits"])[:_ROWS]):
        if shards := version.shards_of(split):
            sizes = " to ".join(dict.fromkeys(byte_size(pick(shard.bytes for shard in shards)) for pick in (min, max)))
            columns = (
                tag("i", class_=f"c{place % _COLOURS}", style=f"height:{100 * s.bytes / most:.0f}%", title=s.name)
                for s in shards[:: -(-len(shards) // 128)]
            )
            parts += [
                tag("h3", f"{split}: {counted(len(shards), 'shard')} of {sizes}"),
                tag("div", columns, class_="columns"),
            ]
    return _section("Shards", parts)


def _rejects(version: Version) -> Html:
    counts: Counter[str] = Counter()
    first: dict[str, list[dict[str, Any]]] = defaultdict(list)
    with storage.at(version.path).open(version.file(REJECTS)) as file:
        for reject in map(json.loads, file):
            kind = re.sub(r"\B'.*?'\B|\b[0-9][0-9,.x]*", "…", re.split("[:;] ", reject["reason"])[0])[:120]
            counts[kind] += 1
            if len(first[kind]) < 3:
                first[kind].append(reject)
    parts: list[object] = [] if counts else [tag("p", "Every listed row was written.")]
    for kind, count in counts.most_common(_ROWS):
        places = (
            f"{posixpath.basename(r['source'])}:{r['line']}  {posixpath.basename(r['path'])[:120]}" for r in first[kind]
        )
        parts += [tag("h3", f"{count:,} × {kind}"), [tag("div", tag("code", place)) for place in places]]
    return _section("Rejects", parts)


def _changes(version: Version) -> Html:
    manifest = version.manifest
    if manifest["parent"] is None:
        return _section("Changes", tag("p", "This is the first version."))
    name = version_name(manifest["parent"])
    try:
        parent = read_version(storage.join(posixpath.dirname(version.path), name)).manifest
    except FileNotFoundError:  # pruned
        parent = manifest
    changed = different_settings(parent["settings"] | parent["codecs"], manifest["settings"] | manifest["codecs"])
    rows = {setting: f"{was} → {now}" for setting, (was, now) in changed.items()}
    old_classes = set(parent["classes"])
    if new := [label for label in manifest["classes"] if label not in old_classes]:
        rows["new classes"] = ", ".join(new[:_ROWS]) + (", …" if len(new) > _ROWS else "")
    return _section(f"Changes since {name}", _bars(manifest["changes"]), _pairs(rows))


def _settings(manifest: dict[str, Any]) -> Html:
    settings = manifest["settings"]
    names = ("size", "fit", "filter", "encoding") * bool(manifest["image"]) + (
        "schema",
        "shuffle",
        "seed",
        "compression",
    )
    rows = {name: str(settings[name]) for name in names}
    if settings["split"]:
        rows["split"] = ", ".join(f"{name} {share:.3g}" for name, share in settings["split"].items())
    return _section("Settings", _pairs(rows))
