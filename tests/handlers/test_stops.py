import pytest

from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.stops import check_stop_signal


@pytest.fixture
async def agent(api):
    agent_id = await api.register()
    await api.status(agent_id, "waiting")
    return agent_id


async def state(api, agent):
    return (await api.get(f"/agents/{agent}"))["current_state"]


@pytest.mark.parametrize("ending", ["stopped", "completed"])
async def test_a_stop_stays_pending_until_the_agent_finishes(api, agent, recorder, ending):
    asked = await api.post(f"/agents/{agent}/stop", reason="Over budget", requested_by="ops")
    assert await state(api, agent) == "stopping"
    signal = await check_stop_signal(recorder, HOST, {"agent_id": agent})
    assert (signal.stop_requested, signal.reason) == (True, "Over budget")

    assert (await api.status(agent, "running"))["stop_requested"]
    assert (await api.put(f"/agents/{agent}/status", state=ending))["stop_requested"]
    assert not (await api.status(agent, ending))["stop_requested"]

    request = await api.get(f"/agents/{agent}/stop")
    assert request["id"] == asked["stop_request_id"]
    assert (request["status"], request["requested_by"]) == ("acknowledged", "ops")
    assert request["resolved_at"] > request["created_at"]
    signal = await check_stop_signal(recorder, HOST, {"agent_id": agent})
    assert signal.model_dump() == {"stop_requested": False}


async def test_cancelling_restores_the_state_before(api, agent):
    await api.request("POST", f"/agents/{agent}/stop")
    await api.status(agent, "stopping")

    reply = await api.delete(f"/agents/{agent}/stop")

    assert reply == {"status": "cancelled", "reverted_to": "waiting"}
    assert await state(api, agent) == "waiting"
    assert (await api.get(f"/agents/{agent}/stop"))["status"] == "cancelled"
    await api.delete(f"/agents/{agent}/stop", 404)


async def test_cancelling_keeps_what_the_agent_has_said_since(api, agent):
    await api.post(f"/agents/{agent}/stop")
    await api.post("/errors", agent_id=agent, message="boom")

    assert (await api.delete(f"/agents/{agent}/stop"))["reverted_to"] == "error"


async def test_there_must_be_something_to_stop(api, agent):
    silent, done = await api.register("silent"), await api.register("done")
    await api.status(done, "completed")
    await api.post(f"/agents/{agent}/stop")
    head = await api.head()

    for unstoppable, cause in ((silent, "never reported"), (done, "completed"), (agent, "pending")):
        assert cause in (await api.post(f"/agents/{unstoppable}/stop", 409))["error"]
    await api.get(f"/agents/{silent}/stop", 404)
    assert await api.head() == head


async def poll_stop_signal(recorder, api, agent_id):
    caller = await recorder.keyring.identify("key", api.key)
    return await check_stop_signal(recorder, caller, {"agent_id": agent_id})


async def test_agent_that_completes_before_delivery_did_not_obey(api, agent):
    await api.post(f"/agents/{agent}/stop")

    await api.status(agent, "completed")

    [latest, *_] = await api.get(f"/agents/{agent}/activity")
    assert latest["message"] == "Finished before the stop arrived"
    request = await api.get(f"/agents/{agent}/stop")
    assert (request["status"], request["outcome"]) == ("acknowledged", "finished_before_delivery")


@pytest.mark.parametrize("role", ["agent", "admin"])
async def test_check_stop_signal_by_the_reporting_key_is_one_delivery(api, recorder, role):
    reporter_api = await api.as_role(role)
    agent_id = await reporter_api.register()
    await reporter_api.status(agent_id)
    await api.post(f"/agents/{agent_id}/stop")

    for _ in range(2):
        await poll_stop_signal(recorder, reporter_api, agent_id)
    await reporter_api.status(agent_id, "completed")

    assert len(await api.get("/events", type="agent.stop_delivered")) == 1
    assert (await api.get(f"/agents/{agent_id}/stop"))["outcome"] == "obeyed"


@pytest.mark.parametrize(
    ("role", "has_same_owner"),
    [("viewer", True), ("operator", True), ("admin", True), ("agent", False)],
)
async def test_check_stop_signal_by_an_observer_is_no_delivery(
    api, agent, recorder, role, has_same_owner
):
    observer_api = await api.as_role(role, owner=await api.get_owner() if has_same_owner else None)
    await api.post(f"/agents/{agent}/stop")

    assert (await poll_stop_signal(recorder, observer_api, agent)).stop_requested

    assert (await api.get(f"/agents/{agent}/stop"))["delivered_at"] is None


async def test_resume_of_an_agent_without_hooks_cancels_its_pending_stop(api, agent):
    await api.post(f"/agents/{agent}/stop")

    assert (await api.post(f"/agents/{agent}/resume"))["state"] == "waiting"

    assert (await api.get(f"/agents/{agent}/stop"))["status"] == "cancelled"
    assert not (await api.status(agent))["stop_requested"]
