"""What the real clients sent gives the totals that they showed."""

import random
from collections import Counter

import pytest

from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.upkeep import check_projections
from tests.support.captures import capture

HOOKS = [("hook", it) for it in capture("claude-code/hooks")]
LOGS = [("logs", it) for it in capture("claude-code/otlp-logs")]
METRICS = [("metrics", it) for it in capture("claude-code/otlp-metrics")]


def one_by_one(request):
    [group] = request["resourceLogs"]
    return [
        ("logs", {"resourceLogs": [group | {"scopeLogs": [{"logRecords": [record]}]}]})
        for record in group["scopeLogs"][0]["logRecords"]
    ]


def shuffled(seed):
    signals = [*HOOKS, *METRICS, *one_by_one(LOGS[0][1]) * 2]
    random.Random(seed).shuffle(signals)
    return signals


async def send(api, signals, client="claude-code"):
    for kind, body in signals:
        reply = await (api.hook(body, client) if kind == "hook" else api.export(kind, body))
        assert reply == {}


ORDERS = {
    "hooks first": HOOKS + LOGS + METRICS + LOGS,
    "telemetry first": LOGS + LOGS + METRICS + HOOKS,
    "telemetry midway": HOOKS[:13] + LOGS + HOOKS[13:] + LOGS,
    "backwards": (HOOKS + LOGS)[::-1],
    **{f"shuffled {seed}": shuffled(seed) for seed in range(4)},
}


@pytest.mark.parametrize("order", ORDERS)
async def test_claude_code_is_one_parent_and_one_subagent_in_any_order(api, recorder, order):
    await send(api, ORDERS[order])

    agents = await api.named()
    assert agents.keys() == {"shop", "shop/general-purpose"}
    parent, child = agents["shop"], agents["shop/general-purpose"]
    assert child["parent_id"] == parent["id"]
    assert [(it["tool_name"], it["input_summary"]) for it in await api.calls(child)] == [
        ("Bash", "echo sub")
    ]
    assert Counter((it["tool_name"], it["status"]) for it in await api.calls(parent)) == Counter(
        [("Bash", "success"), ("Bash", "error"), ("Read", "success"), ("Write", "error")]
        + [("Agent", "success"), ("mcp__mcpolly__fail", "error")]
        + [(f"mcp__mcpolly__{it}", "success") for it in ("echo", "add_skill", "skill_new")]
    )
    assert (parent["usage"]["cost_usd"], child["usage"]["cost_usd"]) == (0.089, 0.0178)
    assert (await api.get("/usage", days=9999))["total"] == {
        "requests": 12,
        "input_tokens": 14_400,
        "output_tokens": 960,
        "cache_read_tokens": 60_000,
        "cache_write_tokens": 3600,
        "cost_usd": 0.1068,
        "cost_basis": "reported",
        "unpriced_requests": 0,
    }
    assert not any(it.difference for it in await check_projections(recorder, HOST, {}))


async def test_the_run_ends_completed_with_its_cost_although_tools_failed(api):
    await send(api, HOOKS + LOGS)

    agents = await api.named()
    assert {it["current_state"] for it in agents.values()} == {"completed"}
    assert await api.get("/errors") == []
    [run] = await api.get(f"/agents/{agents['shop']['id']}/runs")
    assert (run["outcome"], run["usage"]["cost_usd"]) == ("completed", 0.089)
    [revised] = await api.get("/events", type="agent.tool_call_revised")
    assert revised["text"]["output_summary"] == "Denied"
    durations = [it["duration_ms"] for it in await api.calls(agents["shop"])]
    assert durations == [11, 9, 32, 4, 5, 9, 5, None, 185]


async def test_no_file_contents_or_outputs_are_stored(api):
    await send(api, HOOKS + LOGS)

    log = str(await api.get("/events", limit=1000))
    assert "cart.py" in log
    assert not [it for it in ("total = 1", "x = 1", "SUBTASK") if it in log]


async def test_a_session_that_needs_permission_waits_for_a_person(api):
    await send(api, [("hook", it) for it in capture("claude-code/hooks-permission-prompt")[:4]])

    [row] = (await api.get("/fleet"))["rows"]
    assert (row["agent"]["current_state"], row["needs_person"]) == ("waiting", True)
    assert row["reason"] == "Needs permission: Write /home/dev/shop/new.py"


@pytest.mark.parametrize("logs_first", [False, True])
@pytest.mark.parametrize(
    ("sender", "agents", "failed", "tokens"),
    [("codex", 2, 3, (11_000, 4400, 770)), ("gemini", 1, 3, (10_000, 4000, 700))],
)
async def test_codex_and_gemini(api, sender, agents, failed, tokens, logs_first):
    hooks = [("hook", it) for it in capture(f"{sender}/hooks")]
    logs = [("logs", it) for it in capture(f"{sender}/otlp-logs")]

    await send(api, logs + hooks + logs if logs_first else hooks + logs + logs, sender)

    found = await api.get("/agents")
    assert sorted(bool(it["parent_id"]) for it in found) == [False, True][:agents]
    statuses = Counter([call["status"] for it in found for call in await api.calls(it)])
    assert statuses == {"success": 9 - failed, "error": failed}
    total = (await api.get("/usage", days=9999))["total"]
    assert (total["input_tokens"], total["cache_read_tokens"], total["output_tokens"]) == tokens
    assert total["cost_basis"] == "estimated"
