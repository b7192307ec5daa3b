"""The official conformance suite. It runs whole, and whatever does not pass is named here."""

import json
import re
from uuid import uuid4

import pytest
from aiohttp import ClientSession, web

from tests.web.mcp.wire import BATCHING, HANDSHAKE, MODERN

SCENARIOS = {
    BATCHING: {"server-session-lifecycle"},
    "2025-06-18": {
        "ping",
        "prompts-list",
        "resources-list",
        "server-initialize",
        "server-session-lifecycle",
        "tools-list",
    },
    HANDSHAKE: {
        "dns-rebinding-protection",
        "ping",
        "prompts-list",
        "resources-list",
        "server-initialize",
        "server-session-lifecycle",
        "server-sse-multiple-streams",
        "tools-list",
    },
    MODERN: {
        "caching",
        "dns-rebinding-protection",
        "http-header-validation",
        "prompts-list",
        "resources-list",
        "sep-2164-resource-not-found",
        "server-sse-multiple-streams",
        "server-stateless",
        "tools-list",
    },
}
OTHER_SCENARIOS = (
    # They call the suite's fixture tools.
    "elicitation-",
    "http-custom-header-",
    "input-required-result-",
    "json-schema-2020-12",
    "server-sse-polling",
    "tools-call-",
    # They test capabilities that MCPolly does not declare.
    "completion-",
    "logging-",
    "resources-subscribe",
    "resources-unsubscribe",
    # They read the suite's fixture prompts and resources.
    "prompts-get-",
    "resources-read-",
    "resources-templates-read",
)
# The suite skips these when DELETE is answered with 405, as the specification allows.
UNMET_HANDSHAKE_CHECKS = {"server-session-delete-accepted", "server-session-terminated-returns-404"}
UNMET_MODERN_CHECKS = {
    # They call the suite's fixture tools.
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-missing-capability-http-400",
    "sep-2575-server-no-log-without-loglevel",
    "sep-2575-server-rejects-undeclared-capability",
}


@pytest.fixture
async def keyed_url(api, aiohttp_server):
    """A proxy that adds the key, which the suite cannot send."""

    await api.index("a.md", "A document, for the suite to list and read.")
    await api.skill(files={"references/a.md": "Notes"})
    await api.post("/skills", 201, content="---\nname: Zigzag\ndescription: Use when: asked\n---\n")

    async def forward(request):
        headers, body = request.headers.copy(), await request.read()
        headers.update(api.headers)
        # The suite calls fixture tools to have the lists change.
        if b"test_trigger_" in body:
            await api.put("/skills/deploy", content=str(uuid4()))
        url = api.client.make_url("/mcp")
        async with session.request(request.method, url, headers=headers, data=body) as upstream:
            response = web.StreamResponse(status=upstream.status, headers=upstream.headers)
            await response.prepare(request)
            async for piece in upstream.content.iter_any():
                await response.write(piece)
            return response

    proxy = web.Application()
    proxy.router.add_route("*", "/mcp", forward)
    async with ClientSession() as session, await aiohttp_server(proxy) as server:
        yield str(server.make_url("/mcp"))


@pytest.fixture
def conformance(node, keyed_url, tmp_path):
    async def run(*options):
        suite = ("node_modules/@modelcontextprotocol/conformance/dist/index.js", "server")
        ran = await node(*suite, "--url", keyed_url, *options, "-o", tmp_path)
        return ran, {
            re.fullmatch(r"server-(.+)-\d{4}-.+Z", path.parent.name)[1]: json.loads(
                path.read_bytes()
            )
            for path in tmp_path.glob("*/checks.json")
        }

    return run


@pytest.mark.parametrize("scenario", ["directory", "enumeration", "manifest"])
async def test_the_scenarios_for_skills_pass(conformance, scenario):
    run, results = await conformance("--scenario", f"sep-2640-skills-{scenario}")

    assert run.returncode == 0, run.stdout + run.stderr
    [checks] = results.values()
    assert {it["id"]: it.get("errorMessage") for it in checks if it["status"] != "SUCCESS"} == {}


@pytest.mark.parametrize("version", SCENARIOS)
async def test_every_check_that_applies_passes(conformance, version):
    run, results = await conformance("--suite", "all", "--spec-version", version)

    applying = SCENARIOS[version]
    assert applying <= results.keys(), run.stdout + run.stderr
    assert [it for it in results.keys() - applying if not it.startswith(OTHER_SCENARIOS)] == []
    unmet = {
        check["id"]: check.get("errorMessage")
        for scenario in applying
        for check in results[scenario]
        if check["status"] not in ("SUCCESS", "INFO")
    }
    expected = UNMET_MODERN_CHECKS if version == MODERN else UNMET_HANDSHAKE_CHECKS
    assert unmet.keys() == expected, unmet
    for scenario in applying:
        assert any(check["status"] == "SUCCESS" for check in results[scenario]), scenario
