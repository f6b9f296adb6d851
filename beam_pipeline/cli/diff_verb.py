import argparse

from beam_pipeline import storage
from beam_pipeline.cli.arguments import add_dataset
from beam_pipeline.cli.output import print_json, show, show_table
from beam_pipeline.model.settings import changes_in_words
from beam_pipeline.tools.comparison import compare
from beam_pipeline.wording import change_word, changes_text

_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser, versioned=False)
    parser.add_argument("first", nargs="?", metavar="A", help="default: the version that B was built from")
    parser.add_argument("second", nargs="?", metavar="B", help="default: the current version")


def run(arguments: argparse.Namespace) -> None:
    found = compare(storage.absolute(arguments.out), arguments.first, arguments.second)
    if arguments.json:
        print_json(found.as_dict())
        return
    totals = changes_text({change: len(keys) for change, keys in found.keys.items()})
    show(f"{found.before.name} -> {found.after.name}: {totals}")
    for change, keys in found.keys.items():
        _show_part(change_word(change), [(key,) for key in keys])
    for name, pairs in found.counts.items():
        _show_part(name, [(key, f"{was or 0} -> {now or 0}") for key, (was, now) in pairs.items()])
    for name, pairs in found.making.items():
        _show_part(name, [(key, f"{was} -> {now}") for key, (was, now) in changes_in_words(pairs).items()])


def _show_part(name: str, rows: list[tuple[str, ...]]) -> None:
    if len(rows) > _SHOWN:
        show(f"{name.capitalize()} (the first {_SHOWN} of {len(rows):,}; --json lists all)")
    elif rows:
        show(name.capitalize())
    show_table(rows[:_SHOWN])
