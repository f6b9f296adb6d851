"""Parse Examples with the protobuf runtime alone."""

import functools
from collections.abc import Container
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from beam_pipeline.model.features import BYTES, FLOAT, INT64, Feature, Record

_ProtoField = descriptor_pb2.FieldDescriptorProto
_KINDS = {"bytes_list": BYTES, "float_list": FLOAT, "int64_list": INT64}


@functools.cache
def _message_class(message: str) -> Any:
    """In a pool of its own: the default one would clash with TensorFlow's definitions."""
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    many = _ProtoField.LABEL_REPEATED
    feature = file.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    types = (_ProtoField.TYPE_BYTES, _ProtoField.TYPE_FLOAT, _ProtoField.TYPE_INT64)
    for number, (name, value_type) in enumerate(zip(_KINDS, types, strict=True), 1):
        file.message_type.add(name=name.title()).field.add(name="value", number=1, type=value_type, label=many)
        feature.field.add(name=name, number=number, type_name=f".{name.title()}", oneof_index=0)
    entry = file.message_type.add(name="Entry")  # a map is a repeated entry on the wire
    entry.field.add(name="key", number=1, type=_ProtoField.TYPE_STRING)
    entry.field.add(name="value", number=2, type_name=".Feature")
    file.message_type.add(name="Features").field.add(name="feature", number=1, type_name=".Entry", label=many)
    file.message_type.add(name="Example").field.add(name="features", number=1, type_name=".Features")
    file.message_type.add(name="Name").field.add(name="key", number=1, type=_ProtoField.TYPE_STRING)
    file.message_type.add(name="Names").field.add(name="entry", number=1, type_name=".Name", label=many)
    file.message_type.add(name="Sequence").field.add(name="lists", number=2, type_name=".Names")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(message))


def parse_example(payload: bytes, only: Container[str] | None = None) -> Record | None:
    """None if the bytes are no `tf.train.Example`. Leaving features out with `only` saves time."""
    try:
        example = _message_class("Example").FromString(payload)
    except DecodeError:
        return None
    record: Record = {}
    entries = example.features.feature
    for entry in entries:
        name = entry.key
        if only is None or name in only:
            value = entry.value
            field = value.WhichOneof("kind")
            record[name] = Feature(_KINDS[field], getattr(value, field).value) if field else Feature(None, ())
    if not entries and len(payload) > 2:  # protobuf passes over fields that it does not know
        return None
    return record


def feature_list_names(payload: bytes) -> list[str]:
    """A SequenceExample parses as an Example of its context; these are what that leaves out."""
    try:
        return sorted(entry.key for entry in _message_class("Sequence").FromString(payload).lists.entry)
    except DecodeError:
        return []
