import argparse

from beam_pipeline import storage
from beam_pipeline.cli.output import add_dataset, print_json, show, show_table
from beam_pipeline.dataset.diff import diff, versions_to_compare

_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser, versioned=False)
    parser.add_argument("first", nargs="?", metavar="A", help="default: the version that B was built from")
    parser.add_argument("second", nargs="?", metavar="B", help="default: the current version")


def run(arguments: argparse.Namespace) -> None:
    before, after = versions_to_compare(storage.absolute(arguments.out), arguments.first, arguments.second)
    found = diff(before, after)
    if arguments.json:
        print_json(found)
        return
    show(
        f"{before.name} -> {after.name}: " + ", ".join(f"{len(keys):,} {name}" for name, keys in found["keys"].items())
    )
    parts: dict[str, list[tuple[str, ...]]] = {name: [(key,) for key in keys] for name, keys in found["keys"].items()}
    for name in ("splits", "classes", "settings", "codecs"):
        absent = 0 if name in ("splits", "classes") else "none"
        changed = {key: [absent if value is None else value for value in pair] for key, pair in found[name].items()}
        parts[name] = [(key, f"{was} -> {now}") for key, (was, now) in changed.items()]
    for name, rows in parts.items():
        if rows:
            show(name.capitalize() + (f" (the first {_SHOWN}; --json lists all)" if len(rows) > _SHOWN else ""))
            show_table(rows[:_SHOWN])
