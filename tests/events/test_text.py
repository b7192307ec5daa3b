import json

import pytest

from tests.support.sql import stored_bytes

SECRET = "ghp_" + "a1B2c3D4e5" * 4


async def stored(api, **fields):
    await api.status(await api.register(), **fields)
    return (await api.get("/events", type="agent.status_posted"))[-1]["text"]


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ("cut mid-emoji \ud83d", "cut mid-emoji \ufffd"),
        ("before\x00after", "before\x00after"),
        ('{"a":1}', '{"a":1}'),
        ("  indented\n", "  indented\n"),
        (404, "404"),
        ({"file": "a.py"}, '{"file": "a.py"}'),
        (f"cloning with {SECRET} now", "cloning with [REDACTED] now"),
        ("at commit 5e5ed168887aca68966dcd67688fea385e99a364",) * 2,
    ],
)
async def test_a_message_is_kept_as_meant(api, sent, kept):
    assert await stored(api, message=sent) == {"message": kept}
    assert (await api.get("/agents"))[0]["last_message"] == kept


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ('{"a":1}', {"a": 1}),
        ({"\ud83d": ["\ud83d", 1.5]}, {"\ufffd": ["\ufffd", 1.5]}),
        ({"loss": float("nan")}, {"loss": None}),
        ({"env": [f"x {SECRET}"], SECRET: 1}, {"env": ["x [REDACTED]"], "[REDACTED]": 1}),
        ({"password": "swordfish", "max_tokens": 5}, {"password": "[REDACTED]", "max_tokens": 5}),
        ({"secrets": {"db": "swordfish"}}, {"secrets": {"db": "[REDACTED]"}}),
        ({"password": 4711}, {"password": "[REDACTED]"}),
        ("a note", "a note"),
    ],
)
async def test_metadata_is_one_json_string_cleaned_value_by_value(api, sent, kept):
    assert json.loads((await stored(api, metadata=sent))["metadata"]) == kept


def nested(levels):
    return {"a": nested(levels - 1)} if levels else 1


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"a": "x" * 65_536}, "limit is 65,536"),
        (nested(33), "32 levels"),
        ("[" * 5000 + "]" * 5000, "nested"),
    ],
    ids=["size", "depth", "depth in a string"],
)
async def test_metadata_past_its_limits_is_refused(api, metadata, cause):
    agent = await api.register(metadata=nested(32))
    reply = await api.post("/status", 400, agent_id=agent, state="running", metadata=metadata)

    assert cause in reply["error"]


@pytest.mark.parametrize("lines", [20_000, 150_000])
async def test_a_long_stack_trace_is_redacted_then_cut_in_the_middle(api, database, lines):
    agent = await api.register()
    trace = f"top {SECRET}\n" + f"内 {SECRET}\n" * 3000 + "内部 frame\n" * lines + "KeyError: 'x'"
    await api.post("/errors", agent_id=agent, message="m", stack_trace=trace)

    kept = (await api.get(f"/agents/{agent}/errors"))[0]["stack_trace"]
    assert kept.startswith("top [REDACTED]\n")
    assert kept.endswith("KeyError: 'x'")
    assert f"cut from {len(trace):,} characters" in kept
    assert 250 * 1024 < len(kept.encode()) <= 256 * 1024
    assert b"ghp_" not in stored_bytes(database)


async def test_a_name_is_trimmed_and_may_be_a_number(api):
    assert (await api.post("/agents/register", 201, name=" a\x00b\n"))["name"] == "a b"
    assert (await api.post("/agents/register", 201, name=42))["name"] == "42"
    await api.register("x" * 200)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("x" * 201, "1 to 200"), (f"bot {SECRET}", "secret"), (" ", "required"), ([1], "a string")],
)
async def test_an_unfit_name_is_refused(api, name, cause):
    error = (await api.post("/agents/register", 400, name=name))["error"]

    assert error.startswith("name ")
    assert cause in error
    assert SECRET not in error


async def test_no_secret_of_ours_reaches_the_database(api, database):
    agent = await api.register(description=f"uses {api.key}")
    await api.status(agent, message=api.key, metadata={"k": api.key}, idempotency_key=api.key)
    await api.post("/errors", agent_id=agent, message=api.key, stack_trace=api.key)
    await api.post("/tool-calls", agent_id=agent, tool_name="t", input_summary=api.key)
    await api.post(f"/agents/{agent}/stop", reason=api.key)

    assert api.key[:-4].encode() not in stored_bytes(database)
    assert (
        api.key not in (await api.post("/status", 404, agent_id=api.key, state="running"))["error"]
    )
