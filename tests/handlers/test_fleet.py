import random

import pytest


async def rows(api, **query):
    return [
        ("  " * it["depth"] + it["agent"]["name"])
        for it in (await api.get("/fleet", **query))["rows"]
    ]


async def test_those_who_need_a_person_come_first_with_their_families(api):
    for name, parent, state in (
        ("done", None, "completed"),
        ("busy", None, "running"),
        ("lead", None, "running"),
        ("idle child", "lead", "completed"),
        ("child", "lead", "running"),
        ("grandchild", "child", "waiting"),
        ("broken", None, "errored"),
    ):
        await api.status(await api.register(name, parent_id=parent), state)
    await api.register("new")

    assert await rows(api) == [
        *("lead", "  child", "    grandchild", "  idle child"),
        *("broken", "busy", "new", "done"),
    ]
    fleet = await api.get("/fleet", condition="working", limit=2, offset=1)
    assert fleet["counts"] == {
        "working": 3,
        "attention": 1,
        "errored": 1,
        "offline": 1,
        "finished": 2,
    }
    assert (fleet["total"], fleet["matching"], len(fleet["rows"])) == (8, 3, 2)
    assert await rows(api, name="CHILD") == ["child", "  grandchild", "idle child"]
    assert await rows(api, at=5) == ["busy", "done"]


async def test_the_reason_is_what_set_the_state(api):
    agent = await api.register()
    await api.status(agent, message="compiling")
    await api.post("/errors", agent_id=agent, message="boom")
    [row] = (await api.get("/fleet"))["rows"]
    assert (row["reason"], row["needs_person"]) == ("boom", True)

    await api.status(agent, message="recovered")
    [row] = (await api.get("/fleet"))["rows"]
    assert (row["reason"], row["needs_person"]) == ("recovered", False)

    await api.status(agent, "errored")
    assert (await api.get("/fleet"))["rows"][0]["reason"] == "boom"
    await api.post(f"/agents/{agent}/stop", reason="runaway spend")
    assert (await api.get("/fleet"))["rows"][0]["reason"] == "runaway spend"


async def test_an_agent_that_ignores_a_stop_needs_attention(api):
    agent = await api.register()
    await api.status(agent)
    await api.post(f"/agents/{agent}/stop")
    await api.status(agent)

    assert (await api.get("/fleet"))["counts"] == {"attention": 1}


async def test_the_trend_counts_reports_by_five_minutes(api, clock):
    agent = await api.register()
    await api.status(agent)
    clock.advance(1000)
    await api.status(agent)
    await api.post("/tool-calls", agent_id=agent, tool_name="grep")

    assert (await api.get("/fleet"))["rows"][0]["trend"] == [0] * 8 + [1, 0, 0, 2]
    assert (await api.get("/fleet", at=3))["rows"][0]["trend"] == [0] * 11 + [1]


async def test_pages_of_any_size_make_up_the_same_list_now_and_in_the_past(api):
    chance, agents = random.Random(1), []
    for number in range(40):
        parent = chance.choice(agents) if agents and chance.random() < 0.5 else None
        agents.append(await api.register(f"{'ab'[number % 2]}{number}", parent_id=parent))
    states = ("completed", "completed", "stopped", "offline", "running", "waiting")
    for agent in chance.sample(agents, 40):
        await api.status(agent, chance.choice(states))
    filters = ({}, {"name": "a"}, {"condition": "finished"}, {"condition": "working"})

    async def listed(size, **query):
        pages = [await api.get("/fleet", limit=size, offset=n, **query) for n in range(0, 40, size)]
        rows = [(it["agent"]["id"], it["depth"]) for page in pages for it in page["rows"]]
        assert pages[0]["matching"] == len(rows)
        return rows, pages[0]["counts"]

    whole, position = [await listed(40, **it) for it in filters], await api.head()
    assert [await listed(3, **it) for it in filters] == whole
    for agent in agents[::3]:
        await api.status(agent, chance.choice(states))
    assert [await listed(3, at=position, **it) for it in filters] == whole


@pytest.mark.parametrize(("typed", "found"), [("STRASSE", 1), ("%", 1), ("a_", 0), ("!", 0)])
async def test_a_name_is_matched_in_any_case_and_letter_for_letter(api, typed, found):
    for name in ("Straße", "100%"):
        await api.register(name)

    assert (await api.get("/fleet", name=typed))["matching"] == found
