import pytest


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/status", {"state": "running"}),
        ("/errors", {"message": "boom"}),
        ("/tool-calls", {"tool_name": "grep"}),
        ("/agents/register", {"name": "builder"}),
    ],
)
async def test_a_repeat_appends_nothing_and_gets_the_same_reply(api, path, fields):
    body = {"agent_id": await api.register(), **fields}
    first = await api.post(path, idempotency_key="k", **body)
    head = await api.head()

    assert await api.request("POST", path, json=body, headers={"Idempotency-Key": "k"}) == first
    assert await api.head() == head


async def test_the_reply_to_a_repeat_is_fresh(api):
    agent = await api.register()
    await api.status(agent, "completed", idempotency_key="k")
    await api.status(agent, "running")
    await api.post(f"/agents/{agent}/stop")

    assert (await api.status("builder", "completed", idempotency_key="k"))["stop_requested"]


async def test_the_same_key_with_other_arguments_is_a_conflict(api):
    agent = await api.register()
    await api.status(agent, message="one", idempotency_key="k")

    await api.post(
        "/status", 409, agent_id=agent, state="running", message="two", idempotency_key="k"
    )


async def test_a_key_is_scoped_to_the_api_key_the_tool_and_the_agent(api):
    one, two = await api.register("1"), await api.register("2")
    other = await api.as_role("agent", owner=await api.get_owner())
    head = await api.head()

    await api.status(one, idempotency_key="k")
    await api.status(two, idempotency_key="k")
    await other.status(one, idempotency_key="k")
    await api.post("/errors", agent_id=one, message="m", idempotency_key="k")

    assert await api.head() == head + 4
