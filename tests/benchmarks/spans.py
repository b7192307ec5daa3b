"""OTLP requests of 100 spans: ten runs, each of five requests to a model and four tool calls."""

import json
import random
import time

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tests.benchmarks import fleet
from tests.benchmarks.load import Traffic
from tests.support.captures import attributes

# The end of every trace's id, which the load generator makes new for each request.
_MARKER = b"@@@@"


def _run(chance, agent):
    trace, root = chance.randbytes(12) + _MARKER, chance.randbytes(8)
    # In the future, so that each is taken to happen as it arrives.
    end = time.time_ns() + 10**13

    def span(operation, values, span_id=None):
        values |= {"gen_ai.operation.name": operation, "gen_ai.agent.name": agent}
        return {
            "traceId": trace.hex(),
            "spanId": (span_id or chance.randbytes(8)).hex(),
            "parentSpanId": "" if span_id else root.hex(),
            "name": operation,
            "startTimeUnixNano": str(end - chance.randint(1, 10**9)),
            "endTimeUnixNano": str(end + bool(span_id)),
            "attributes": attributes(values),
        }

    def chat():
        return {
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.usage.input_tokens": chance.randint(500, 30_000),
            "gen_ai.usage.output_tokens": chance.randint(20, 900),
        }

    def tool():
        arguments = json.dumps({"query": fleet.message(chance)})
        return {
            "gen_ai.tool.name": chance.choice(fleet.TOOLS),
            "gen_ai.tool.call.arguments": arguments,
        }

    steps = [span("chat", chat()) for _ in range(5)] + [
        span("execute_tool", tool()) for _ in range(4)
    ]
    return [*steps, span("invoke_agent", {}, root)]


def _request(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def _requests():
    chance = random.Random(4)
    for _ in range(40):
        yield [it for _ in range(10) for it in _run(chance, f"traced-{chance.randrange(200)}")]


def _as_protobuf(spans):
    ids = {"traceId": "trace_id", "spanId": "span_id", "parentSpanId": "parent_span_id"}
    rest = [{name: it[name] for name in it.keys() - ids.keys()} for it in spans]
    message = ParseDict(_request(rest), TracesData())
    for span, made in zip(spans, message.resource_spans[0].scope_spans[0].spans, strict=True):
        for name, field in ids.items():
            setattr(made, field, bytes.fromhex(span[name]))
    return message.SerializeToString()


def in_protobuf():
    headers = {"Content-Type": "application/x-protobuf"}
    return Traffic(
        "/v1/traces", headers, list(map(_as_protobuf, _requests())), 100, _MARKER.decode()
    )


def in_json():
    return Traffic("/v1/traces", {}, list(map(_request, _requests())), 100, _MARKER.hex())
