"""Count what a protobuf body holds without building it: two bytes can become two hundred."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

_VARINT, _LENGTH_DELIMITED = 0, 2
# By wire type: 64 bits, the start and the end of a group, and 32 bits.
_FIXED_SIZES = {1: 8, 3: 0, 4: 0, 5: 4}
# In each signal, the field numbers of a request's resources, their scopes and their records.
_RECORD_PATH = (1, 2, 2)


def count_records(body: bytes, max_count: int) -> int:
    """Count the spans, log records or metrics, and stop once past `max_count`.

    A resource or a scope that has none counts as one.
    """

    def count(start: int, end: int, depth: int) -> int:
        total = 0
        for number, field_start, field_end in _iterate_fields(body, start, end):
            if number == _RECORD_PATH[depth]:
                is_record = depth == len(_RECORD_PATH) - 1
                total += 1 if is_record else max(1, count(field_start, field_end, depth + 1))
                if total > max_count:
                    break
        return total

    return count(0, len(body), 0)


def count_items(body: bytes, descriptor: Any, max_count: int) -> int:
    """Count nested messages and elements of repeated fields, and stop once past `max_count`."""

    def count(start: int, end: int, fields: Any) -> int:
        total = 0
        for number, field_start, field_end in _iterate_fields(body, start, end):
            if not (field := fields.get(number)):
                continue
            if message_type := field.message_type:
                total += 1 + count(field_start, field_end, message_type.fields_by_number)
            elif field.is_repeated:
                # A packed element may take as little as a byte.
                total += max(1, field_end - field_start) if field.is_packed else 1
            if total > max_count:
                break
        return total

    return count(0, len(body), descriptor.fields_by_number)


def _iterate_fields(body: bytes, offset: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Yield the number, start and end of each length-delimited field of one message."""
    while offset < end:
        tag, offset = _read_varint(body, offset)
        wire_type = tag & 7
        if wire_type == _LENGTH_DELIMITED:
            length, start = _read_varint(body, offset)
            offset = start + length
            if offset > end:
                raise DecodeError("A field runs past the end of its message.")
            yield tag >> 3, start, offset
        elif wire_type == _VARINT:
            offset = _read_varint(body, offset)[1]
        elif wire_type in _FIXED_SIZES:
            offset += _FIXED_SIZES[wire_type]
        else:
            raise DecodeError(f"Wire type {wire_type} does not exist.")


def _read_varint(body: bytes, offset: int) -> tuple[int, int]:
    if body[offset] < 0x80:
        return body[offset], offset + 1
    value = 0
    for index, byte in enumerate(body[offset : offset + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, offset + index + 1
    raise DecodeError("A varint has no end.")
