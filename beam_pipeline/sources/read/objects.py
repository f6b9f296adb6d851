"""An image's objects in its own row, as Hugging Face's `objects` column has them."""

from collections.abc import Mapping, Sequence

from beam_pipeline.errors import Rejected
from beam_pipeline.model.annotation import Annotation, Instance
from beam_pipeline.model.geometry import Size
from beam_pipeline.sources.description import ObjectColumns
from beam_pipeline.sources.read.boxes import box_instance, is_set
from beam_pipeline.sources.values import RawCell, items, whole_number


def object_fields(row: Mapping[str, RawCell], parent: str, wanted: Sequence[str]) -> list[dict[str, RawCell]]:
    """The wanted fields of each object, whether the row has a list of objects or a list for each field."""
    if (listed := row.get(parent)) is not None:
        if not isinstance(listed, list) or not all(isinstance(one, dict) for one in listed):
            raise Rejected(f"{parent!r} is no list of objects")
        return [{name: one.get(name) for name in wanted} for one in listed]
    prefix = parent and parent + "/"
    lists = {name: found for name in wanted if (found := row.get(prefix + name)) is not None}
    if not all(isinstance(one, list) for one in lists.values()) or len(set(map(len, lists.values()))) > 1:
        raise Rejected(f"{' and '.join(prefix + name for name in lists)} are not lists of one length")
    return [dict.fromkeys(wanted) | dict(zip(lists, one, strict=True)) for one in zip(*lists.values(), strict=True)]


def annotation_of(
    row: Mapping[str, RawCell], rule: ObjectColumns, source: str, line: int, names: Sequence[str]
) -> Annotation:
    wanted = list(filter(None, [*rule.box, rule.label, rule.area, *rule.flags.values()]))
    objects = tuple(_instance(one, rule, line, names) for one in object_fields(row, rule.parent, wanted))
    size = Size(*(whole_number(row.get(column)) or 0 for column in rule.size)) if rule.size else None
    return Annotation(source, objects, rule.box_units == "fractions", size if size and size.area else None)


def _instance(fields: dict[str, RawCell], rule: ObjectColumns, line: int, names: Sequence[str]) -> Instance:
    if rule.box_format is None:
        return Instance(line, problem="the sampled rows have no boxes; say what the numbers are with --box-format")
    label, area = fields[rule.label] if rule.label else "object", fields.get(rule.area or "")
    return box_instance(line, items(fields[rule.box[0]]), label, rule.box_format, rule.box_units, names)._replace(
        area=float(area) if isinstance(area, int | float) and 0 < area < 2**62 else None,
        flags=tuple((flag, int(is_set(fields[name]))) for flag, name in rule.flags.items()),
    )
