async def test_errors_group_across_agents(api, clock):
    one, two = await api.register("one"), await api.register("two")
    for agent, message in (
        (one, "GET /users/17 returned 401"),
        (one, "GET /users/17 returned 500"),
        (two, "\x1b[31mGET /users/9 returned 401\x1b[0m"),
    ):
        clock.advance(60)
        await api.post("/errors", agent_id=agent, message=message)

    unauthorized, failing = await api.get("/errors/groups")

    assert (unauthorized["title"], unauthorized["count"]) == ("GET /users/9 returned 401", 2)
    assert (unauthorized["first_seen"][11:16], unauthorized["last_seen"][11:16]) == (
        "03:01",
        "03:03",
    )
    assert [it["group_id"] for it in await api.get(f"/agents/{one}/errors")] == [
        failing["id"],
        unauthorized["id"],
    ]
    assert [it["agent_id"] for it in await api.get("/errors", group_id=unauthorized["id"])] == [
        two,
        one,
    ]
    assert len(await api.get("/errors")) == 3
    await api.get("/errors", 404, group_id=one)


async def test_a_traceback_is_titled_by_its_cause(api):
    trace = "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'name'\n"
    await api.post("/errors", agent_id=await api.register(), message=trace)

    assert (await api.get("/errors/groups"))[0]["title"] == "KeyError: 'name'"


async def test_a_resolved_group_is_reopened_by_its_next_error(api, clock):
    one, two = await api.register("one"), await api.register("two")
    await api.post("/errors", agent_id=one, message="boom 1", stack_trace="old")
    [group] = await api.get("/errors/groups", resolved="false")
    path = f"/errors/groups/{group['id']}"

    await api.post(f"{path}/resolve", 204)
    await api.post(f"{path}/resolve", 409)
    assert await api.get("/errors/groups", resolved="false") == []
    assert (await api.get("/events"))[-1]["type"] == "error_group.resolved"

    clock.advance(2.5 * 3600)
    for n in (2, 3):
        await api.post("/errors", agent_id=two, message=f"boom {n}", stack_trace="new")
    found = await api.get(path)
    assert (found["status"], found["agent_count"], found["latest"]["stack_trace"]) == (
        "reopened",
        2,
        "new",
    )
    assert [(it["name"], it["count"]) for it in found["most_affected"]] == [("two", 2), ("one", 1)]
    assert found["trend"] == [0] * 21 + [1, 0, 2]


async def test_reopening_a_resolved_group_restores_its_earlier_status(api):
    await api.error(await api.register())
    [group] = await api.get("/errors/groups")
    path = f"/errors/groups/{group['id']}"
    await api.post(f"{path}/reopen", 409)
    await api.post(f"{path}/resolve", 204)
    await api.post(f"{path}/reopen", 400, reason="An unknown argument")

    await api.post(f"{path}/reopen", 204)

    assert await api.get("/errors/groups", resolved="false") == [group]
    assert (await api.get("/events"))[-1]["type"] == "error_group.reopened"
