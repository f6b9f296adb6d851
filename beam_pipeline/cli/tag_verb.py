import argparse

from beam_pipeline import storage
from beam_pipeline.cli.arguments import add_dataset
from beam_pipeline.cli.output import print_json, show, show_table
from beam_pipeline.dataset.names import version_name
from beam_pipeline.dataset.tags import remove_tag, set_tag
from beam_pipeline.errors import UsageError
from beam_pipeline.tools.listing import list_versions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser, versioned=False)
    parser.add_argument("name", nargs="?", metavar="NAME", help="without one, the tags are listed")
    parser.add_argument("version", nargs="?", metavar="VERSION", help="a number or a tag; default: the current version")
    parser.add_argument("--move", action="store_true", help="allow a tag that names another version to move")
    parser.add_argument("--remove", action="store_true", help="remove the tag, so that its version can be pruned")


def run(arguments: argparse.Namespace) -> None:
    out, tag = storage.absolute(arguments.out), arguments.name
    if tag is None and (arguments.move or arguments.remove):
        raise UsageError("--move and --remove need the tag's name, as in `shardwright tag OUT NAME --remove`")
    if arguments.remove:
        if arguments.move or arguments.version is not None:
            raise UsageError("--remove takes only the tag's name, without a version or --move")
        remove_tag(out, tag)
        if not arguments.json:
            show(f"Removed the tag {tag}")
    elif tag is not None:
        version = set_tag(out, tag, arguments.version, move=arguments.move)
        if not arguments.json:
            show(f"{tag} names {version.name}, with digest {version.manifest.digest}")
    if tag is None or arguments.json:
        _list_tags(out, arguments.json)


def _list_tags(out: str, as_json: bool) -> None:
    tags = sorted((tag, item.version, item.digest) for item in list_versions(out) for tag in item.tags)
    if as_json:
        print_json({"tags": {tag: {"version": number, "digest": digest} for tag, number, digest in tags}})
    elif tags:
        show_table((tag, version_name(number), digest or "damaged") for tag, number, digest in tags)
    else:
        show("There are no tags.")
