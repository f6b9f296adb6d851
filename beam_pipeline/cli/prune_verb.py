import argparse

from beam_pipeline import storage
from beam_pipeline.cli.arguments import add_dataset, whole_number
from beam_pipeline.cli.output import print_json, show
from beam_pipeline.dataset.head import Head, read_head
from beam_pipeline.dataset.history import check_current, prune, surplus
from beam_pipeline.dataset.names import version_name, version_number
from beam_pipeline.dataset.workspace import resumable_ids, sweep


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser, versioned=False)
    keep = "keep N versions: the current one, its parent, then the newest; tagged ones always stay"
    parser.add_argument("--keep", type=whole_number(1), required=True, metavar="N", help=keep)
    parser.add_argument("--dry-run", action="store_true", help="show what would go, and delete nothing")


def run(arguments: argparse.Namespace) -> None:
    out = storage.absolute(arguments.out)
    check_current(out)
    head = read_head(out)
    if arguments.dry_run:
        pruned = [version_number(name) for name in surplus(out, head, arguments.keep)]
    else:
        pruned = prune(out, arguments.keep)
        sweep(out, spare=resumable_ids(out))
        head = read_head(out)
    kept = [version_number(name) for name in head.versions if version_number(name) not in pruned]
    if arguments.json:
        print_json({"pruned": pruned, "kept": kept, "dry_run": arguments.dry_run})
    else:
        labels = [_with_tags(head, version_name(number)) for number in kept]
        names = ", ".join(map(version_name, pruned)) or "nothing"
        show(f"{'Would prune' if arguments.dry_run else 'Pruned'} {names}; keeping {', '.join(labels)}")


def _with_tags(head: Head, name: str) -> str:
    tags = head.tags_of(name)
    return f"{name} (tagged {', '.join(tags)})" if tags else name
