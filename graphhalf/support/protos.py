"""Protobuf message classes from a compact table, so that neither protoc nor TensorFlow is needed.

A table has one unindented line per message or enum, and one indented line per field:

    Shape
        2 dim Dim*            a repeated field
        3 attr string:Value   a map
        4 text bytes kind     a member of the oneof `kind`
    enum Colour
        RED=0 GREEN=1
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_LONGEST_VARINT = 10


def build_messages(package: str, table: str) -> dict[str, Any]:
    """Returns the table's message classes by name, in a descriptor pool of their own."""
    file = descriptor_pb2.FileDescriptorProto(name=package, package=package, syntax="proto3")
    enum = None
    for line in filter(str.strip, table.splitlines()):
        words = line.split()
        if not line[0].isspace():
            enum = file.enum_type.add(name=words[1]) if words[0] == "enum" else None
            if enum is None:
                file.message_type.add(name=words[0])
        elif enum is None:
            _add_field(file.message_type[-1], int(words[0]), *words[1:])
        else:
            for name, _, number in (word.partition("=") for word in words):
                enum.value.add(name=name, number=int(number))

    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    messages = pool.FindFileByName(package).message_types_by_name
    return {name: message_factory.GetMessageClass(message) for name, message in messages.items()}


def _add_field(message: Any, number: int, name: str, kind: str, oneof: str = "") -> None:
    if ":" in kind:
        key, value = kind.split(":")
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        _add_field(entry, 1, "key", key)
        _add_field(entry, 2, "value", value)
        kind = entry.name + "*"

    label = _Field.LABEL_REPEATED if kind.endswith("*") else _Field.LABEL_OPTIONAL
    field = message.field.add(name=name, number=number, label=label)
    kind = kind.rstrip("*")
    if kind.islower():
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        field.type_name = kind
    if oneof:
        if not message.oneof_decl or message.oneof_decl[-1].name != oneof:
            message.oneof_decl.add(name=oneof)
        field.oneof_index = len(message.oneof_decl) - 1


def read_varint(buffer: bytes, position: int) -> tuple[int, int]:
    """Returns a varint and the position after it.

    Raises ValueError if it is cut short or too long.
    """
    value = shift = 0
    for byte in buffer[position : position + _LONGEST_VARINT]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, position + shift // 7
    raise ValueError("a number is cut short or too long")


def encode_varint(value: int) -> bytes:
    """Returns a number that is not negative as a protobuf varint."""
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
