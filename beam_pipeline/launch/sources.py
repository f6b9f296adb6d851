"""A call's keyword arguments as a `Spec` and reading options, and its sources as readers. This needs no Beam."""

import dataclasses
from typing import Any

from beam_pipeline import storage
from beam_pipeline.dataset.spec import Spec
from beam_pipeline.errors import UsageError
from beam_pipeline.launch.recording import files_among, last_build_of, not_at_default
from beam_pipeline.sources.arguments import OF_THE_SPEC, Sources, named_sources
from beam_pipeline.sources.curation_files import read_class_map
from beam_pipeline.sources.detect.list_checks import check_some_row_reads
from beam_pipeline.sources.options import ReadOptions
from beam_pipeline.sources.read.class_files import ClassFile, read_class_file
from beam_pipeline.sources.read.source import Source
from beam_pipeline.sources.resolve import Reading, resolve_sources


def take_fields(options: dict[str, Any], kind: type) -> dict[str, Any]:
    """Remove and return the options that are fields of a dataclass."""
    return {field.name: options.pop(field.name) for field in dataclasses.fields(kind) if field.name in options}


def settings_of(spec: Spec, options: dict[str, Any]) -> tuple[Spec, ReadOptions]:
    """The options that are used are removed."""
    of_spec, reading = take_fields(options, Spec), ReadOptions(**take_fields(options, ReadOptions))
    class_file = ClassFile([], {})
    files = files_among(not_at_default(spec) | of_spec)
    if "classes" in files:
        class_file = read_class_file(files["classes"], reading.list_encoding)
        of_spec["classes"] = class_file.names
    if "class_map" in files:
        of_spec["class_map"] = read_class_map(files["class_map"], reading.list_encoding)
    spec = dataclasses.replace(spec, **of_spec)
    if reading.split_by is not None and spec.split is None:
        raise UsageError("--split-by needs --split, such as --split train=0.9,val=0.1")
    if reading.split_by is not None and spec.stratify:
        raise UsageError("--split-by cannot go with --stratify; drop one of them")
    return spec, dataclasses.replace(
        reading,
        **{name: getattr(spec, name) for name in OF_THE_SPEC},
        given_classes=tuple(spec.classes or ()),
        first_class_number=class_file.first_number,
        classes_state_zero=class_file.states_zero,
        class_aliases=class_file.aliases,
        curation_files=tuple(path for name, path in files.items() if name != "classes"),
        is_divided=spec.split is not None,
    )


def spec_for(spec: Spec, reading: Reading) -> Spec:
    """Annotations choose the schema, unless another than the default was given."""
    schema = reading.schema if reading.schema and spec.schema == "standard" else spec.schema
    return dataclasses.replace(spec, schema=schema, exif=spec.exif and not reading.forbids_turning)


def describe(sources: Sources, out: str = "", **options: Any) -> list[Source]:
    """Options that do not concern reading are ignored."""
    out = out and storage.absolute(out)
    _, reading = settings_of(Spec(), options)
    found = resolve_sources(named_sources(sources), reading, out, last_build_of(out) if out else None).sources
    for source in found:
        check_some_row_reads(source.description)
    return found
