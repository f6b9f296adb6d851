import argparse

from beam_pipeline import storage
from beam_pipeline.cli.arguments import add_dataset, check_page, whole_number
from beam_pipeline.cli.output import is_stdout, print_json, short, show, show_table
from beam_pipeline.cli.progress import showing_progress
from beam_pipeline.dataset.versions import check_outside_versions, open_version
from beam_pipeline.errors import UsageError, check_choice
from beam_pipeline.sources.escaping import ENCODED
from beam_pipeline.tools.audit import KINDS, Audit, read_audit
from beam_pipeline.tools.audit_page import SIGNATURE, render_audit
from beam_pipeline.wording import counted

_FOUND = 3  # an exit status that no failure has
_MEANINGS = {
    "leaks": "with a near copy in another split",
    "conflicts": "with a near copy under another label",
    "duplicates": "repeating an earlier one of the same split",
    "blanks": "of one colour, or nearly so",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Beam's flags go after --."
    add_dataset(parser)
    parser.add_argument("-o", "--out", dest="page", metavar="PAGE", help="write an HTML page of the pairs")
    parser.add_argument(
        "--write-corrections", metavar="FILE", help="write a new list that leaves out the training copy of each leak"
    )
    parser.add_argument(
        "--fail-on",
        default="leaks",
        metavar="KIND,...",
        help=f"exit {_FOUND} on finding any of {', '.join(KINDS)}; or none (default leaks)",
    )
    parser.add_argument("--workers", type=whole_number(1), metavar="N", help="decoders (default: one for each core)")


def run(arguments: argparse.Namespace) -> int:
    gates = [] if arguments.fail_on == "none" else arguments.fail_on.split(",")
    for kind in gates:
        check_choice("--fail-on", kind, KINDS)
    page, corrections = _destination(arguments.page), _destination(arguments.write_corrections)
    if page and page == corrections:
        raise UsageError("-o and --write-corrections name the same file")
    audit = _audit(arguments, page, corrections)
    written = []
    if corrections:
        written += _write_corrections(audit, corrections)
    if page:
        storage.save_output(page, render_audit(audit).encode(errors="replace"))
        written.append(f"Wrote {short(page)}")
    failed = [kind for kind in KINDS if kind in gates and audit.affected[kind]]
    if arguments.json:
        print_json({"ok": not failed, **audit.as_dict(), "page": page, "corrections": corrections})
    else:
        _summarise(audit)
        show(*written)
        if failed:
            show(f"FAILED: there are {' and '.join(failed)}")
    return _FOUND if failed else 0


def _destination(given: str | None) -> str | None:
    if given is None:
        return None
    path = storage.absolute(given)
    if is_stdout(path):
        raise UsageError(f"{given} is where the summary goes; name a file")
    check_outside_versions(path)
    return path


def _not_overwritten(path: str) -> UsageError:
    return UsageError(
        f"{short(path)} exists, and is not overwritten; name a new file. If you build with this one, add the new "
        "file's rows to it afterwards"
    )


def _audit(arguments: argparse.Namespace, page: str | None, corrections: str | None) -> Audit:
    # Beam is slow to import, and --help needs none of it.
    from beam_pipeline.launch.audit import run_audit
    from beam_pipeline.launch.waiting import waiting_runner

    runner = waiting_runner("audit", arguments.beam_flags, [arguments.out])
    if corrections and storage.exists(corrections):
        raise _not_overwritten(corrections)
    if page:
        check_page(page, SIGNATURE, "audit's page")
    version = open_version(arguments.out, arguments.version)
    with showing_progress() as callbacks:
        outcome = run_audit(version, runner, arguments.workers, callbacks)
    return read_audit(version, outcome)


def _write_corrections(audit: Audit, path: str) -> list[str]:
    """Returns what to tell the user."""
    text, count = audit.corrections(), len(audit.training_copies())
    if not storage.at(path).create_new(path, text.encode(errors="surrogateescape")):
        raise _not_overwritten(path)
    lines = [f"Wrote {short(path)}, which leaves out {counted(count, 'training image')}"]
    if count:
        lines.append(f"  Build again with --corrections {short(path)}")
        lines.append("  If you already build with such a file, add these rows to it instead, without the header.")
    if text.startswith("key" + ENCODED):
        lines.append(f"  In that case, head its key column `key{ENCODED}` too, and write any % in its own keys as %25.")
    return lines


def _summarise(audit: Audit) -> None:
    if audit.version.manifest.image:
        show(f"Audited {audit.version.name}: {counted(audit.images, 'image')}")
        show_table((kind, len(audit.affected[kind]), _MEANINGS[kind] + _by_split(audit, kind)) for kind in KINDS)
    if channels := audit.channels:
        mean, std = ([round(value, 6) for value in values] for values in (channels.mean, channels.std))
        show(f"Channels of train, from 0 to 1: mean={mean}, std={std}")
    show(*audit.notes())


def _by_split(audit: Audit, kind: str) -> str:
    counts = [f"{count:,} in {split}" for split, count in audit.counts(kind).items() if count]
    return f": {', '.join(counts)}" if counts else ""
