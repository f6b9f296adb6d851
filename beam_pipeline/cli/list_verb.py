import argparse
import os

from beam_pipeline import storage
from beam_pipeline.cli.output import is_stdout, print_json, say, short, to_stdout
from beam_pipeline.errors import DataError, Question, UsageError
from beam_pipeline.launch.commands import with_commands
from beam_pipeline.model.labels import json_label
from beam_pipeline.model.sample import PassedOver, Sample
from beam_pipeline.sources.arguments import named_sources
from beam_pipeline.sources.description import DatasetDescription, FolderDescription, RecordsDescription
from beam_pipeline.sources.escaping import list_text
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read.source import Source
from beam_pipeline.sources.resolve import resolve_sources
from beam_pipeline.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="class folders, perhaps under split folders; or a glob")
    parser.add_argument("-o", "--out", metavar="FILE", help="write here, with paths from FILE's folder, not from DIR")
    parser.add_argument("--label-type", choices=("auto", "name", "folder", "none"), default="auto", help="as for build")
    parser.add_argument("--ignore", action="append", metavar="GLOB", help="as for build")
    parser.add_argument("--paired-images", action="store_true", help="as for build")


def _folder_source(arguments: argparse.Namespace) -> Source:
    options = {name: getattr(arguments, name) for name in ("label_type", "paired_images")}
    options["ignore"] = arguments.ignore or ()
    try:
        source, *others = resolve_sources(named_sources(arguments.folder), ReadOptions(**options)).sources
    except Question as question:
        same_folder = [one for one in question.choices if one.sources == [arguments.folder]]
        possible = [one for one in same_folder if one.options.keys() <= options.keys()]
        if not possible:
            raise DataError(f"{question.problem}; see `shardwright describe`") from None
        raise with_commands(question.with_choices(possible), "list", options | {"out": arguments.out}) from None
    if isinstance(source.description, RecordsDescription | DatasetDescription):
        raise UsageError(
            f"{arguments.folder} holds records, and `list` takes a folder of images; "
            "`shardwright inspect` shows the records, and `shardwright export` writes them out with a list"
        )
    if others or not isinstance(source.description, FolderDescription):
        raise UsageError(f"{arguments.folder} is no folder of labelled images; --label-type none lists any")
    return source


def run(arguments: argparse.Namespace) -> int:
    source = _folder_source(arguments)
    target = storage.absolute(arguments.out) if arguments.out and not is_stdout(arguments.out) else None
    if target and (present := storage.at(target).stat(target)) and present.size:
        raise UsageError(f"{arguments.out} exists, and is not overwritten; remove it or name another file")
    wanted = {"path": True, "label": source.label_type != "none", "split": source.split is None}
    columns = [column for column, is_wanted in wanted.items() if is_wanted]
    rows, problems, passed_over = [], [], 0
    for item in source.read():
        if isinstance(item, PassedOver):
            passed_over += item.files
        elif not isinstance(item, Sample):
            continue
        elif item.problem:
            problems.append(f"{short(item.path)}: {item.problem}")
        else:
            path = _relative(item.path, storage.parent(target) if target else source.path)
            rows.append({"path": path, "label": json_label(item.label), "split": item.split})
    data = list_text(columns, rows, line_end="\n").encode(errors="surrogateescape")
    if target:
        storage.save_output(target, data)
    if arguments.json:
        print_json(
            {"listed": len(rows), "passed_over": passed_over, "path": target, "rows": rows, "problems": problems}
        )
    elif not target:
        with to_stdout() as stream:
            stream.buffer.write(data)
    say(*(f"left out: {problem}" for problem in problems))
    say(f"{counted(len(rows), 'image')} listed, {counted(passed_over, 'other file')} passed over")
    return 1 if problems else 0


def _relative(path: str, folder: str) -> str:
    if storage.is_remote(path) or storage.is_remote(folder):
        return path.removeprefix(folder + "/")
    return os.path.relpath(path, folder or "/")
