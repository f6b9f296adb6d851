import argparse

from beam_pipeline import storage
from beam_pipeline.cli.arguments import add_dataset
from beam_pipeline.cli.output import print_json, say, show_table
from beam_pipeline.dataset.names import version_name
from beam_pipeline.tools.listing import VersionSummary, list_versions
from beam_pipeline.wording import byte_size, first_few


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser, versioned=False)


def run(arguments: argparse.Namespace) -> None:
    versions = list_versions(storage.absolute(arguments.out))
    if arguments.json:
        print_json({"current": next(item.version for item in versions if item.current), "versions": versions})
        return
    header = ("version", "built (UTC)", "records", "rejected", "size", "splits", "digest", "tags", "")
    show_table([header, *map(_row, versions)])
    say(*(f"warning: {item.problem}" for item in versions if item.problem))


def _row(item: VersionSummary) -> tuple[object, ...]:
    marks = ", ".join(mark for mark, holds in (("current", item.current), ("damaged", item.problem)) if holds)
    name, tags = version_name(item.version), ", ".join(item.tags)
    if item.created is None:
        return name, "", "", "", "", "", "", tags, marks
    splits = first_few([f"{name} {count:,}" for name, count in item.splits.items()], 4)
    built = item.created[:16].replace("T", " ")
    return name, built, item.records, item.rejected, byte_size(item.bytes or 0), splits, item.digest, tags, marks
