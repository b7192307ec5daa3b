"""What the API's description leaves out: pages, forms, MCP, hooks and telemetry."""

import copy
import re
from urllib.parse import quote, urlencode

from hypothesis import strategies as st
from mcp_types import INTERNAL_ERROR
from yarl import URL

from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.table import OPERATIONS
from mcpolly.handlers.upkeep import check_projections
from mcpolly.web import pages
from tests.fuzzing.inputs import binary, damaged, examples, places, spoiled, texts, values
from tests.handlers.capture.test_spans import planner, traces
from tests.support.captures import capture
from tests.web.mcp.wire import ERAS, Wire

NAMED = {it.name: it for it in OPERATIONS}
PAGES = [
    re.sub(r":\[.*}", "}", it.path)
    for it in pages.ROUTES
    if it.method == "GET" and it.path != "/live"
]
QUERY = """at from to since until span days status offset sheet agents clients keys logins rules
    base version condition name next q rule sent through token type agent_id actor deleted
    source_type collections event client""".split()  # noqa: SIM905
ZONES = ["UTC", "Pacific/Kiritimati", "America/Adak", "Asia", "."]
TABS = ["", "runs", "calls", "errors", "usage", "info", "feed", "history", "changes", "uses"]
FORMS = {
    **{
        f"/do/{it}": list(NAMED[it].arguments.model_fields)
        for it in (*pages.actions.PLAIN, *pages.actions._WITH_NOTICE)
        if it in NAMED
    },
    "/do/save_rule": list(NAMED["change_rule"].arguments.model_fields),
    "/knowledge/new": ["source_type", "source_name", "content"],
    "/skills/_preview": ["name", "content"],
    "/skills/_save": ["name", "content", "collections", "base_version", "folder"],
    "/login": ["api_key", "next"],
    "/reset": ["code", "all_keys"],
}
URL_ENCODED = {"Content-Type": "application/x-www-form-urlencoded"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}
MCP_REQUESTS = [
    *((f"{it}/list", {"cursor": "1"}) for it in ("prompts", "resources", "skills", "tools")),
    ("tools/call", {"name": "skill_deploy", "arguments": {"agent_id": "builder", "file": "a"}}),
    ("prompts/get", {"name": "deploy", "arguments": {}}),
    ("resources/read", {"uri": "skill://deploy/SKILL.md"}),
    ("resources/directory/read", {"uri": "skill://deploy"}),
    ("skills/get", {"uri": "skill://deploy/SKILL.md"}),
]
CODERS = ("claude-code", "codex", "gemini")
CURSOR_EVENTS = ("beforeSubmitPrompt", "preToolUse", "postToolUse", "subagentStop", "stop")
HOOKS = [(client, it) for client in CODERS for it in capture(f"{client}/hooks")]
HOOKS += [
    ("cursor", it | {"hook_event_name": event, "conversation_id": "c", "duration": 1})
    for event in CURSOR_EVENTS
    for it in capture("claude-code/hooks")[2:4]
]
TELEMETRY = [("metrics", it) for it in capture("claude-code/otlp-metrics")] + [
    ("logs", {"resourceLogs": [group | {"scopeLogs": [{"logRecords": [record]}]}]})
    for client in CODERS
    for request in capture(f"{client}/otlp-logs")
    for group in request["resourceLogs"]
    for scope in group["scopeLogs"]
    for record in scope["logRecords"]
]


@st.composite
def with_odd_attributes(draw, value):
    """Still OTLP, so that it gets past the decoder."""
    value = copy.deepcopy(value)
    attributes = [holder for holder, key in places(value) if key == "key"]
    for attribute in draw(st.lists(st.sampled_from(attributes), max_size=5)):
        kind = draw(st.sampled_from(["stringValue", "intValue", "doubleValue"]))
        attribute["value"] = {kind: draw(values)}
    return value


def encoded(fields):
    return urlencode(fields, errors="surrogatepass")


def arguments(names, known, odd):
    sound = {it: known[it] for it in names if it in known}
    # With no URL of its own making, a rule can name nothing beyond this machine.
    free = [it for it in names if it != "webhook_url"] or ["unknown"]
    return st.dictionaries(st.sampled_from(free), odd, max_size=2).map(lambda it: sound | it)


async def assert_unharmed(api, known, faults, recorder):
    """What was accepted must also be fit to show, and to fold again."""
    for path in PAGES:
        await faults.send(api, "GET", path.format(**known))
    for agent in await api.get("/agents", limit=2):
        for tab in ("activity", "runs", "calls", "usage"):
            await faults.send(api, "GET", f"/agents/{agent['id']}?tab={tab}")
    assert not faults.found, str(faults)
    assert not [it for it in await check_projections(recorder, HOST, {}) if it.difference]


@st.composite
def visits(draw, known):
    if draw(st.integers(0, 5)) == 5:
        known = dict.fromkeys(known, quote(draw(texts), safe="", errors="surrogatepass"))
    path = draw(st.sampled_from(PAGES)).format(**known)
    query = draw(st.dictionaries(st.sampled_from(QUERY), texts, max_size=5))
    query["tab"] = draw(st.sampled_from(TABS))
    return URL(f"{path}?{encoded(query)}", encoded=True), draw(st.sampled_from(ZONES))


async def test_no_address_breaks_a_page(api, known, faults):
    for url, zone in examples(100, visits(known)):
        await faults.send(api, "GET", url, {"Cookie": f"mcpolly_zone={zone}"})

    assert not faults.found, str(faults)


async def test_no_form_breaks_the_server(api, known, faults, recorder):
    forms = st.one_of(st.tuples(st.just(it), arguments(FORMS[it], known, texts)) for it in FORMS)

    for path, fields in examples(60, forms):
        await faults.send(api, "POST", path, URL_ENCODED, data=encoded(fields))

    await assert_unharmed(api, known, faults, recorder)


@st.composite
def messages(draw, api, known):
    wire = Wire(api, draw(st.sampled_from(ERAS)))
    if draw(st.booleans()):
        message, routing = wire.frame(*draw(st.sampled_from(MCP_REQUESTS)))
        message["params"] = draw(spoiled(message["params"]))
    else:
        tool = draw(st.sampled_from([it.name for it in OPERATIONS if it.tool]))
        given = draw(arguments(NAMED[tool].arguments.model_fields, known, values))
        message, routing = wire.frame("tools/call", {"name": tool, "arguments": given})
    return message, wire.headers | routing


async def test_no_mcp_message_breaks_the_server(api, known, faults, recorder):
    for message, headers in examples(100, messages(api, known)):
        reply = await faults.send(api, "POST", "/mcp", headers, json=message)
        assert f'"code":{INTERNAL_ERROR}' not in reply, message

    await assert_unharmed(api, known, faults, recorder)


@st.composite
def hooks(draw):
    client, payload = draw(st.sampled_from(HOOKS))
    return client, draw(spoiled(payload | {"session_id": f"s{draw(st.integers(0, 20))}"}))


async def test_no_hook_breaks_the_server(api, known, faults, recorder):
    for client, payload in examples(100, hooks()):
        await faults.send(api, "POST", f"/api/v1/hooks/{client}", json=payload)

    await assert_unharmed(api, known, faults, recorder)


@st.composite
def exports(draw):
    spans = st.integers(1, 10**6).map(lambda it: ("traces", traces(*planner(it))))
    signal, body = draw(spans | st.sampled_from(TELEMETRY))
    return signal, draw(spoiled(body) | with_odd_attributes(body) | damaged(binary(signal, body)))


async def test_no_telemetry_breaks_the_server(api, known, faults, recorder):
    for signal, body in examples(80, exports()):
        how = {"headers": PROTOBUF, "data": body} if isinstance(body, bytes) else {"json": body}
        await faults.send(api, "POST", f"/v1/{signal}", **how)

    await assert_unharmed(api, known, faults, recorder)
