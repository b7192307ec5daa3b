import asyncio
import gzip
import itertools

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from pydantic_ai import Agent, InstrumentationSettings

from mcpolly.events.times import SECOND
from tests.support.captures import attributes
from tests.support.clock import Clock

START = Clock().now - 100 * SECOND
PROTOBUF = {"Content-Type": "application/x-protobuf"}


def span(number, parent, values, trace=1, failure=None, name="work"):
    """A span begins after those of lower numbers, and ends before them."""
    return {
        "traceId": f"{trace + 0xAB00:032X}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str((START + (20 * trace + number) * SECOND) * 1000),
        "endTimeUnixNano": (START + (20 * trace + 19 - number) * SECOND) * 1000,
        "attributes": attributes(values),
        "status": {"code": 2, "message": failure} if failure else {},
    }


def traces(*spans, library="one"):
    resource = {"attributes": attributes({"service.name": "app"})}
    return {
        "resourceSpans": [
            {"resource": resource, "scopeSpans": [{"scope": {"name": library}, "spans": spans}]}
        ]
    }


def kind(name, **more):
    return {"openinference.span.kind": name} | {k.replace("__", "."): it for k, it in more.items()}


def planner(trace=1):
    tokens = {"llm.token_count.prompt": 17_903, "llm.token_count.prompt_details.cache_read": 17_817}
    return [
        span(1, None, kind("AGENT", agent__name="planner"), trace),
        span(2, 1, kind("LLM", llm__model_name="gpt-4o", llm__cost__total=0.25) | tokens, trace),
        span(3, 1, kind("TOOL", tool__name="search"), trace, failure="timed out"),
    ]


@pytest.mark.parametrize("processor", [BatchSpanProcessor, SimpleSpanProcessor])
async def test_the_real_exporter_of_an_instrumented_agent(api, client, processor):
    exporter = OTLPSpanExporter(
        str(client.make_url("/v1/traces")), headers=api.headers, compression=Compression.Gzip
    )
    provider = TracerProvider()
    provider.add_span_processor(processor(exporter))
    agent = Agent("test", name="weather")
    agent.instrument = InstrumentationSettings(tracer_provider=provider)

    @agent.tool_plain
    def forecast(city: str) -> str:
        return "sunshine"

    usage = (await asyncio.to_thread(agent.run_sync, "Will it rain?")).usage
    await asyncio.to_thread(provider.shutdown)

    [seen] = await api.get("/agents")
    assert (seen["name"], seen["current_state"]) == ("weather", "completed")
    assert [(it["tool_name"], it["input_summary"]) for it in await api.calls(seen)] == [
        ("forecast", "city=a")
    ]
    counts = {name: getattr(usage, name) for name in ("requests", "input_tokens", "output_tokens")}
    assert seen["usage"].items() >= (counts | {"cost_usd": None, "cost_basis": "unknown"}).items()
    assert not [it for it in ("sunshine", "rain") if it in str(await api.get("/events"))]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
async def test_spans_count_once_in_any_order_and_however_often(api, order):
    for trace in (1, 2):
        for index in order * 2:
            assert await api.export("traces", traces(planner(trace)[index])) == {}

    [agent] = await api.get("/agents")
    assert (agent["name"], agent["current_state"]) == ("planner", "completed")
    calls = [(it["tool_name"], it["status"], it["duration_ms"]) for it in await api.calls(agent)]
    assert calls == [("search", "error", 13_000)] * 2
    used = agent["usage"]
    assert (used["input_tokens"], used["cache_read_tokens"]) == (2 * 86, 2 * 17_817)
    assert (used["cost_usd"], used["cost_basis"]) == (0.5, "reported")
    assert await api.get("/errors") == []


async def test_work_finds_its_agent_through_spans_that_come_one_by_one(api):
    chain = [span(4, 3, kind("TOOL")), span(3, 2, {}), span(2, 1, kind("CHAIN")), planner()[0]]
    for it in chain:
        await api.export("traces", traces(it))

    [agent] = await api.get("/agents")
    assert (agent["name"], len(await api.calls(agent))) == ("planner", 1)


async def test_an_agent_inside_another_is_its_subagent(api):
    inner = [span(4, 3, kind("AGENT", agent__name="coder")), span(5, 4, kind("TOOL"))]

    await api.export("traces", traces(*planner(), *inner))

    agents = await api.named()
    assert agents["coder"]["parent_id"] == agents["planner"]["id"]
    assert [len(await api.calls(it)) for it in agents.values()] == [1, 1]


async def test_requests_outside_any_agent_belong_to_their_service(api):
    old_names = {"gen_ai.request.model": "gpt-4o", "gen_ai.usage.prompt_tokens": "1000"}
    for trace in (1, 2):
        await api.export("traces", traces(span(1, None, {}, trace), span(2, 1, old_names, trace)))

    [agent] = await api.get("/agents")
    assert (agent["name"], agent["current_state"]) == ("app", "completed")
    assert (agent["usage"]["cost_usd"], agent["usage"]["cost_basis"]) == (0.005, "estimated")


async def test_a_request_that_has_several_spans_counts_once(api):
    tokens = {"gen_ai.usage.input_tokens": 10}
    chat, run = ({"gen_ai.operation.name": it} | tokens for it in ("chat", "invoke_agent"))
    inner, outer, another, twin = (
        span(3, 2, chat),
        span(2, 1, chat),
        span(4, 1, chat),
        span(5, 1, chat),
    )

    for it in (inner, outer, another, span(1, None, run)):
        await api.export("traces", traces(it))
    await api.export("traces", traces(twin, library="other"))

    assert (await api.get("/usage"))["total"]["input_tokens"] == 20


async def test_work_that_comes_after_its_run_or_again_stays_with_its_agent(api):
    steps, run = [span(3, 2, kind("CHAIN")), span(2, 1, kind("CHAIN"))], planner()[0]
    early, late = span(4, 3, kind("TOOL")), span(5, 2, kind("TOOL"))

    for spans in ([early], [*steps, run], steps[:1], [late]):
        await api.export("traces", traces(*spans))

    [agent] = await api.get("/agents")
    assert (agent["name"], len(await api.calls(agent))) == ("planner", 2)


async def test_a_failed_run_is_an_error(api):
    await api.export("traces", traces(span(1, None, kind("AGENT"), failure="KeyError: 'x'")))

    [agent] = await api.get("/agents")
    assert (agent["current_state"], agent["last_error_message"]) == ("errored", "KeyError: 'x'")


async def test_spans_that_are_each_others_parents_do_no_harm(api):
    await api.export("traces", traces(span(1, 2, kind("TOOL")), span(2, 1, kind("TOOL"))))

    [agent] = await api.get("/agents")
    assert len(await api.calls(agent)) == 2


async def test_what_is_not_about_an_agent_is_dropped_and_counted(api, client):
    head = await api.head()
    request = logs_service_pb2.ExportLogsServiceRequest()
    request.resource_logs.add().scope_logs.add().log_records.add().body.string_value = "hello"

    reply = await api.export("traces", traces(span(1, None, {"http.route": "/"})))
    logged = await client.post(
        "/v1/logs", data=request.SerializeToString(), headers=api.headers | PROTOBUF
    )

    assert reply["partialSuccess"]["rejectedSpans"] == "1"
    answer = logs_service_pb2.ExportLogsServiceResponse.FromString(await logged.read())
    assert answer.partial_success.rejected_log_records == 1
    assert await api.head() == head
    metrics = await (await client.get("/metrics", headers=api.headers)).text()
    assert 'mcpolly_telemetry_dropped_total{signal="traces"} 1.0' in metrics


@pytest.mark.parametrize("signal", ["traces", "logs", "metrics"])
async def test_replies_are_in_the_requests_own_encoding(api, client, signal):
    async def post(data, headers):
        reply = await client.post(f"/v1/{signal}", data=data, headers=headers)
        return reply.status, reply.content_type, await reply.read()

    assert await post(b"", api.headers | PROTOBUF) == (200, "application/x-protobuf", b"")
    assert await api.export(signal, {"somethingNew": 1}) == {}
    for headers, expected in ((api.headers, 400), ({}, 401)):
        status, _, body = await post(b"\xff\xff", headers | PROTOBUF)
        assert (status, bool(Status.FromString(body).message)) == (expected, True)
    status, content_type, body = await post("[1]", api.headers)
    assert (status, content_type, b'"message"' in body) == (400, "application/json", True)


async def test_a_body_that_unpacks_past_the_limit_is_refused(api, client):
    headers = api.headers | PROTOBUF | {"Content-Encoding": "gzip"}

    reply = await client.post("/v1/traces", data=gzip.compress(bytes(17 << 20)), headers=headers)

    assert reply.status == 413
