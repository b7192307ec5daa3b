"""Request bodies that are large, or that expand when they are read."""

import json
import zlib

from tests.support.captures import attributes

MIB = 1024 * 1024
PROTOBUF = {"Content-Type": "application/x-protobuf"}
GZIP = {"Content-Encoding": "gzip"}


def encode_json(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def build_array(element, count):
    return b"[" + (element + b",") * (count - 1) + element + b"]"


def build_json_traces(spans):
    """`spans` is an encoded array."""
    return b'{"resourceSpans":[{"scopeSpans":[{"spans":' + spans + b"}]}]}"


def encode_field(number, content):
    """Encode one length-delimited protobuf field."""
    length, prefix = len(content), bytearray([number << 3 | 2])
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes(prefix) + bytes([length]) + content


def build_protobuf_records(record, count):
    """Encode a request of any signal with `count` copies of the encoded `record`."""
    return encode_field(1, encode_field(2, encode_field(2, record) * count))


def build_gzip_bomb(size_mib):
    compressor = zlib.compressobj(wbits=31)
    chunks = [compressor.compress(b" " * MIB) for _ in range(size_mib)]
    return b"".join(chunks) + compressor.flush()


def build_spans(count, attribute_count):
    """Build model requests of one agent, in traces of ten."""
    values = {
        "gen_ai.operation.name": "chat",
        "gen_ai.agent.name": "traced",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.output_tokens": 20,
    }
    values |= {f"app.attribute.{n}": f"value {n}" for n in range(attribute_count - len(values) - 1)}
    return [
        {
            "traceId": f"{index // 10 + 1:032x}",
            "spanId": f"{index + 1:016x}",
            "parentSpanId": "",
            "name": "chat",
            "startTimeUnixNano": "1790000000000000000",
            "endTimeUnixNano": "1790000001000000000",
            "attributes": attributes(values | {"gen_ai.usage.input_tokens": index + 1}),
            "status": {},
        }
        for index in range(count)
    ]
