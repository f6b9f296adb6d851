import argparse

from beam_pipeline import storage
from beam_pipeline.cli.arguments import add_dataset, check_page
from beam_pipeline.cli.output import is_stdout, print_json, short, show, to_stdout
from beam_pipeline.dataset.versions import open_version
from beam_pipeline.tools.report import SIGNATURE, render_report
from beam_pipeline.wording import byte_size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument("-o", "--out", dest="page", default="report.html", metavar="FILE", help="default report.html")


def run(arguments: argparse.Namespace) -> None:
    version, path = open_version(arguments.out, arguments.version), storage.absolute(arguments.page)
    if is_stdout(path):
        with to_stdout() as stream:
            stream.buffer.write(render_report(version).encode(errors="replace"))
        return
    check_page(path, SIGNATURE, "report")
    page = render_report(version).encode(errors="replace")
    storage.save_output(path, page)
    if arguments.json:
        found = version.manifest.duplicates
        leaks = {"across_splits": found.across_splits.images, "across_labels": found.across_labels.images}
        print_json({"path": path, "version": version.manifest.version, "bytes": len(page), "duplicates": leaks})
    else:
        show(f"Wrote {short(path)} ({byte_size(len(page))})")
