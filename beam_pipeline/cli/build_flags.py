"""The flags of `build`."""

import argparse
import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from beam_pipeline.cli.build_help import add_help
from beam_pipeline.cli.config import PAIRS, read_config
from beam_pipeline.dataset.spec import Spec
from beam_pipeline.errors import Question, UsageError
from beam_pipeline.launch.commands import with_commands
from beam_pipeline.model.settings import flag_name, rules_of
from beam_pipeline.sources.arguments import Named, named_sources
from beam_pipeline.sources.options import CHOICES, DELIMITERS, FEATURE_TYPES, LABEL_TYPES
from beam_pipeline.steps.run import DEFAULT_MAX_SHRINK
from beam_pipeline.wording import counted

_SWITCH = argparse.BooleanOptionalAction
_NOT_OPTIONS = ("help", "help_all", "config", "json", "verbose", "quiet")
_LABEL_TYPE_HELP = (
    "what the label is: int, a class name, free text, a float, several (multi), flags of 0 and 1 (multi-hot), "
    "the image's folder, or none (default auto)"
)
_GROUPS = {
    "images": None,
    "records": None,
    "splits and shards": None,
    "curating": "These are applied in this order, and decode no image that is already stored.",
    "reading": "Needed only if a source is not read rightly without them. A COLUMN is a name, or a number from 1.",
    "running and rebuilding": None,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [SPLIT=]SOURCE... -o OUT [options] [-- BEAM_FLAGS]"
    parser.epilog = "example: shardwright build train.txt -o out --size 224 --split train=0.9,val=0.1"
    add_help(parser)
    add_flags(parser)


def add_flags(parser: argparse.ArgumentParser) -> None:
    add: Callable[..., object] = parser.add_argument
    add("sources", nargs="*", metavar="SOURCE", help="a list, folder, glob, archive, array, table or annotation file")
    add("-o", "--out", help="the folder that holds the dataset's versions")
    add("--config", metavar="FILE", help="read sources and settings from a TOML file; flags overrule it")

    groups = {title: parser.add_argument_group(title, text) for title, text in _GROUPS.items()}
    for name, rule in rules_of(Spec).items():
        add = functools.partial(groups[rule.group].add_argument, flag_name(name), help=rule.help)
        if rule.kind is bool:
            add(action=_SWITCH)
        elif rule.kind is Mapping:
            add(action="append", metavar=rule.metavar)
        else:
            add(type=rule.kind or str, choices=rule.choices, metavar=rule.metavar)

    add = groups["splits and shards"].add_argument
    add("--split-by", metavar="COLUMN|key:REGEX", help="keep rows with the same value, such as a patient, in one split")

    add = groups["reading"].add_argument
    add("--root", action="append", metavar="DIR", help="where relative paths start; once, or once for each source")
    add("--list-encoding", metavar="NAME", help="the text encoding of lists, such as gbk (default UTF-8 or UTF-16)")
    add("--delimiter", metavar="NAME", help="what separates the columns: " + ", ".join(DELIMITERS))
    add("--header", action=_SWITCH, help="whether the list has a header")
    add("--path-column", metavar="COLUMN", help="the column that names or holds the images")
    add("--label-column", metavar="COLUMN", help="the column that holds the label, or several joined by commas")
    add(
        "--split-column",
        metavar="COLUMN",
        help="the column that names each row's split, perhaps with codes, as in part:0=train,1=test; "
        "`folder` follows folders such as val/, and `none` follows nothing",
    )
    add("--label-type", metavar="TYPE", choices=LABEL_TYPES, help=_LABEL_TYPE_HELP)
    add("--path-pattern", metavar="PATTERN", help="make paths of ids, as in 'train/{}.jpg' or '{label}/{}.png'")
    add("--replace-prefix", action="append", metavar="OLD=NEW", help="swap the start of paths, as in 'D:\\data='")
    add("--feature", action="append", metavar="COLUMN=TYPE", help=f"store a column as {', '.join(FEATURE_TYPES)}")
    add("--image", action=_SWITCH, help="--no-image converts a table that names no images")
    add("--labels", action="append", metavar="FILE", help="an array's labels, or a second list to join on its ids")
    add(
        "--masks",
        action="append",
        metavar="DIR|PATTERN",
        help="where the class masks are, as in masks, 'gt/{}_mask.png' or '{}.seg.png'; once, or once for each source",
    )
    add("--mask-column", metavar="COLUMN", help="the column that names or holds each image's class mask")
    add("--shape", metavar="HxWxC", help="the shape of flat pixels in an array or a list, such as 28x28 or 3x32x32")
    add("--ignore", action="append", metavar="GLOB", help="files of a folder or archive to leave out of the dataset")
    add("--paired-images", action=_SWITCH, help="take images that pair with others by name as photos too")
    add("--unannotated", choices=CHOICES["unannotated"], help="leave out or keep images that have no file of labels")
    add("--annotation", choices=CHOICES["annotation"], help="which one counts, where an image was labelled repeatedly")
    add("--run-order", choices=CHOICES["run_order"], help="which way the run-length masks in a CSV file count")
    add("--sheet", metavar="NAME", help="the sheet of an .xlsx list")
    add("--decimal", choices=CHOICES["decimal"], help="the decimal mark of a list's numbers")
    add("--box-format", choices=CHOICES["box_format"], help="what the four numbers of a box in a list are")
    add("--box-units", choices=CHOICES["box_units"], help="whether those numbers are pixels, or run from 0 to 1")

    add_running_arguments(groups["running and rebuilding"].add_argument)


def add_running_arguments(add: Callable[..., object]) -> None:
    """Those that `rebuild` has too."""
    add(
        "--max-shrink",
        metavar="P%",
        help=f"refuse a version that loses more of its records, labels or objects (default {DEFAULT_MAX_SHRINK}%)",
    )
    add("--fail-on-leakage", action=_SWITCH, help="fail if identical images are in two splits or under two labels")
    add("--renumber-classes", action=_SWITCH, help="let this one build change the ids of existing classes")
    add("--checksum", action=_SWITCH, help="find changes by content, not by size and time")
    add("--full", action=_SWITCH, help="decode every image again")
    add("--keep", type=int, metavar="N", help="after the build, delete all but N versions")
    add("--workers", type=int, metavar="N", help="decoder processes (default: every core; 1 per worker on a cluster)")
    add("--dry-run", action=_SWITCH, help="show the plan and write nothing")
    add("--wait", action=_SWITCH, help="--no-wait returns once a cluster has the job")
    add("--quiet", action="store_true", help="print no progress and no summary; with --json, only errors go to stderr")


def _options_of(parser: argparse.ArgumentParser) -> dict[str, argparse.Action]:
    """The arguments that are options of the build, and not of how it is shown."""
    return {action.dest: action for action in parser._actions if action.dest not in _NOT_OPTIONS}


def given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    values = {name: getattr(arguments, name) for name in _options_of(arguments.parser)}
    given = {name: value for name, value in values.items() if value not in (None, [])}
    given |= {name: _pairs(name, given[name]) for name in PAIRS if name in given}
    if arguments.beam_flags:
        given["beam_args"] = arguments.beam_flags
    return given


@contextmanager
def commands_for(verb: str, arguments: argparse.Namespace) -> Iterator[None]:
    """A question's commands are the user's own, with what each answer adds."""
    try:
        yield
    except Question as question:
        options = build_options(arguments, needs_out=False)
        if not arguments.config:
            raise with_commands(question, verb, options) from None
        given = {name: options[name] for name in given_options(arguments) if name in options}
        config = {} if "sources" in given else read_config(arguments.config, _options_of(arguments.parser))
        raise with_commands(question, verb, {"config": arguments.config, **given}, config) from None


def build_options(arguments: argparse.Namespace, needs_out: bool = True) -> dict[str, Any]:
    """The keyword arguments for `build`."""
    options = given_options(arguments)
    repeatable = {name: options.pop(name) for name in ("root", "masks") if name in options}
    if arguments.config:
        options = read_config(arguments.config, _options_of(arguments.parser)) | options
    if "sources" not in options or (needs_out and "out" not in options):
        raise UsageError("name a source and an output folder, as in `shardwright build train.txt -o out`")
    for name, values in repeatable.items():
        if len(set(values)) > 1:
            options["sources"] = _one_for_each(named_sources(options["sources"]), name, values)
        else:
            options[name] = values[0]
    return options


def _one_for_each(sources: list[Named], name: str, values: list[str]) -> list[object]:
    if len(sources) != len(values):
        raise UsageError(
            f"--{name} is given {len(values)} times for {counted(len(sources), 'source')}; give it once for them all, "
            "or once for each, in their order"
        )
    pairs = zip(sources, values, strict=True)
    return [source._replace(own_options=source.own_options | {name: value}).as_given() for source, value in pairs]


def _pairs(name: str, texts: list[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text[1:]:
            raise UsageError(f"{flag_name(name)} {text} needs an equals sign, as in A=B")
    return dict(text.split("=", 1) for text in texts)
