def item(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


async def test_items_run_in_order_and_each_fails_alone(api):
    once = item("post_error", agent_id="a", message="boom 1", idempotency_key="k")
    items = [
        item("register_agent", name="a"),
        item("post_status", agent_id="a", state="done"),
        item("post_status", agent_id="b", state="running"),
        item("stop_agent", agent_id="a"),
        "text",
        once,
        once,
        item("post_error", agent_id="a", message="boom 2"),
        item("post_status", agent_id="a", state="completed"),
    ]

    results = (await api.post("/batch", items=items))["results"]

    assert [n for n, result in enumerate(results) if "error" in result] == [1, 2, 3, 4]
    assert results[0]["created"]
    assert results[-1] == {"status": "ok", "stop_requested": False}
    assert (await api.get("/agents/a"))["current_state"] == "completed"
    assert [group["count"] for group in await api.get("/errors/groups")] == [2]


async def test_a_batch_holds_up_to_a_thousand_items(api):
    items = [item("post_status", agent_id=await api.register(), state="running")] * 1000

    assert len((await api.post("/batch", items=items))["results"]) == 1000
    assert "at most 1,000" in (await api.post("/batch", 400, items=items + items[:1]))["error"]
    assert await api.post("/batch", items=[]) == {"results": []}
    assert await api.head() == 1002
    assert len(await api.get("/events", limit=5000)) == 1000


async def test_a_batch_sent_twice_with_one_idempotency_key_is_recorded_once(api):
    body = {"items": [item("post_status", agent_id=await api.register(), state="running")] * 2}
    for _ in range(2):
        await api.request("POST", "/batch", json=body, headers={"Idempotency-Key": "k"})

    assert await api.head() == 4
