import json
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mcpolly.events.refusals import Invalid
from mcpolly.web import json_parsing
from mcpolly.web.form_parsing import parse_urlencoded
from mcpolly.web.limits import Limits
from mcpolly.web.otlp import from_json, from_protobuf, wire_format
from tests.benchmarks.spans import _as_protobuf
from tests.support.captures import capture
from tests.support.payloads import build_spans, encode_json


@given(st.lists(st.text('\\",[a'), min_size=1), st.integers(1, 9))
def test_separator_count_skips_strings_at_any_chunk_size(strings, chunk_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_parsing, "_SCAN_CHUNK_BYTES", chunk_bytes)
        count = json_parsing._count_separators_outside_strings(encode_json(strings), 10**6)

    assert count == len(strings)


def test_large_json_with_few_objects_parses_like_the_standard_library():
    body = b'{"a": [1, 2.5e3, "\\ud83d\n", NaN, null, {"b": true}]}'.ljust(2 * 2**20)

    assert repr(json_parsing.parse_json(body, Limits())) == repr(json.loads(body, strict=False))


@pytest.mark.parametrize("client_name", ["claude-code", "codex", "gemini"])
def test_compacted_otlp_json_gives_the_same_records(client_name):
    for request in capture(f"{client_name}/otlp-logs"):
        body = encode_json(request).ljust(json_parsing.MAX_SMALL_JSON_BYTES + 1)

        assert from_json.parse("logs", body, Limits()) == from_json.logs(request)


def test_protobuf_counts_match_the_encoded_message():
    body = _as_protobuf(build_spans(3, 7))

    assert wire_format.count_records(body, 100) == 3
    # A resource, a scope, and for each span: itself, its status, and two messages an attribute.
    assert wire_format.count_items(body, TracesData.DESCRIPTOR, 100) == 2 + 3 * (2 + 2 * 7)


@pytest.mark.parametrize("body", [b"\x0a", b"\x0a\x05\x12", b"\x0f", b"\xff" * 11])
def test_malformed_protobuf_is_invalid(body):
    with pytest.raises(Invalid, match="not an OTLP request"):
        from_protobuf.measure("traces", body, Limits())


@pytest.mark.parametrize("offset", range(9))
def test_urlencoded_value_is_decoded_across_segment_boundaries(offset):
    fields = {"name 1": "a" * offset + "内+% " * 10_000, "empty": ""}

    assert parse_urlencoded(urlencode(fields).encode()) == fields


def test_urlencoded_value_of_percent_signs_is_kept():
    assert parse_urlencoded(b"a=" + b"%" * 70_000) == {"a": "%" * 70_000}
