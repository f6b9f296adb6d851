import argparse

from beam_pipeline.cli.arguments import add_dataset
from beam_pipeline.cli.output import print_json, short, show
from beam_pipeline.tools.targets import find_target
from beam_pipeline.tools.verify import Fault, verify
from beam_pipeline.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser, or_files=True)


def run(arguments: argparse.Namespace) -> int:
    target = find_target(arguments.out, arguments.version)
    found = verify(target)
    if arguments.json:
        print_json(found)
        return 0 if found.ok else 1
    show(*map(_line, found.faults), *(f"note: {_line(note)}" for note in found.notes))
    checked = f"{counted(found.records, 'record')} in {counted(found.files, 'file')}"
    if found.ok:
        show(f"OK: {checked}")
        return 0
    verdict = f"FAILED: {counted(found.fault_count, 'fault')} among {checked}"
    if not isinstance(target, list):
        verdict += "; building again with --checksum redoes what is damaged"
    show(verdict)
    return 1


def _line(fault: Fault) -> str:
    if fault.record is None:
        return f"{short(fault.file)}: {fault.problem}"
    return f"{short(fault.file)}: record {fault.record} at offset {fault.offset}: {fault.problem}"
