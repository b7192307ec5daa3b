import asyncio
import json
import random

import pytest

from mcpolly.events.erasure import TextErased
from mcpolly.events.places import path_of
from mcpolly.events.proof import NotVerified
from mcpolly.events.refusals import Conflict
from mcpolly.events.sqlite.backups import new_name
from mcpolly.events.verify import verify_export, verify_log
from mcpolly.handlers import erasure, retention_reactor
from mcpolly.handlers.backing_up import back_up
from mcpolly.handlers.context import Context
from mcpolly.handlers.exports import export_log
from mcpolly.handlers.keyring import HOST, ITSELF
from mcpolly.handlers.knowledge.embedders.ollama import Ollama
from mcpolly.handlers.reactors import start_reactors
from mcpolly.handlers.recorder import open_recorder
from mcpolly.handlers.restoring import restore
from mcpolly.handlers.upkeep import check_projections
from mcpolly.projections.agents import AGENTS
from mcpolly.projections.runner.erasing import Eraser
from mcpolly.projections.search import SEARCH
from tests.support import verifier
from tests.support.ollama import StandIn
from tests.support.reactors import USUAL
from tests.support.sql import on_sqlite, run_sql, stored_bytes

# The full-text indexes store a word as what follows the word before, so the start may be missing.
SECRET, TRACE = "zqxjplanted", b"qxjplant"


@pytest.fixture
async def embedder(aiohttp_server):
    return Ollama(str((await aiohttp_server(StandIn().app)).make_url("/")), "any")


async def all_is_sound(api, recorder):
    assert [it for it in await check_projections(recorder, HOST, {}) if it.difference] == []
    await verify_log(recorder.log)
    export = await api.get("/export")
    verify_export(export.encode().splitlines(True))
    return verifier.verify(export)


async def mingle(api, count):
    """Many agents' reports, a third of them from agents that hold the secret."""
    chance = random.Random(1)
    names = [f"{SECRET if n % 3 == 0 else 'kept'}-{n}" for n in range(count)]
    items = [
        {"tool": "register_agent", "arguments": {"name": it, "description": it, "session_id": it}}
        for it in chance.sample(names, count)
    ]
    for name in chance.choices(names, k=2000):
        text = f"{name} " * chance.choice((1, 1, 10, 600))
        tool = chance.choice(("post_status", "post_error", "post_tool_call"))
        fields = {"message": text, "stack_trace": text, "input_summary": text, "tool_name": name}
        items.append({"tool": tool, "arguments": {"agent_id": name, "state": "running", **fields}})
    for start in range(0, len(items), 50):
        await api.post("/batch", items=items[start : start + 50])
    return [it for it in names if SECRET in it]


def without_text(agents):
    return [(it["id"], it["current_state"], it["last_update_at"]) for it in agents]


async def test_erased_agents_leave_no_byte_and_states_counts_and_chain_stay(
    api, recorder, database, caught_up
):
    planted = await mingle(api, 150)
    await caught_up()
    agents, groups = await api.get("/agents"), await api.get("/errors/groups", limit=1000)
    assert TRACE in stored_bytes(database)

    for name in planted:
        await api.post("/erasures", agent_id=name, reason="Asked for")

    assert TRACE not in stored_bytes(database)
    after = await api.get("/agents")
    assert without_text(after) == without_text(agents)
    assert sum(it["name"] == "[erased]" for it in after) == len(planted)
    counts = [it["count"] for it in await api.get("/errors/groups", limit=1000)]
    assert counts == [it["count"] for it in groups]
    assert (await api.get("/search", q=SECRET))["activity"] == []
    assert (await api.get("/search", q="kept"))["activity"]
    await all_is_sound(api, recorder)


async def test_an_erasure_records_who_and_why_and_covers_only_its_positions(api, recorder):
    agent = await api.register()
    for number in range(5):
        await api.status(agent, message=f"message {number}")

    done = await api.post("/erasures", positions=[3, "5-6", 5], reason="A pasted password")

    assert (done["events"], done["backups"]) == (3, [])
    events = await all_is_sound(api, recorder)
    assert [it["position"] for it in events if it.get("erased_by") == done["position"]] == [3, 5, 6]
    record = events[done["position"] - 1]
    assert (record["actor"], record["text"]) == (
        events[1]["actor"],
        {"reason": "A pasted password"},
    )
    assert events == await api.get("/events")


@pytest.mark.parametrize("by", ["name", "positions"])
async def test_an_erased_document_leaves_no_word_chunk_or_vector(api, recorder, database, by):
    await api.index("kept.md", "other words")
    first = await api.head() + 1
    for version in range(3):
        await api.index(f"{SECRET}.md", "".join(f"# {n}\n{SECRET} {version}\n" for n in range(300)))
    target = {"document": f"{SECRET}.md"} if by == "name" else {"positions": f"{first}-{first + 2}"}

    assert (await api.post("/erasures", reason="Asked for", **target))["events"] == 3

    assert TRACE not in stored_bytes(database)
    assert run_sql(database, "SELECT count(*) FROM vectors, embeddings") == [(1,)]
    assert [it["source_name"] for it in await api.get("/embeddings/sources")] == ["kept.md"]
    await all_is_sound(api, recorder)


async def test_documents_erased_one_by_one_leave_no_word(api, database):
    chance = random.Random(2)
    words = ["".join(chance.choices("bcdfghjklmnpqrtvwxz", k=16)) for _ in range(60)]
    for word in words:
        await api.index(word, word)

    for word in words:
        await api.post("/erasures", document=word, reason="Asked for")
        assert word[4:].encode() not in stored_bytes(database)


async def test_two_processes_finish_one_erasure_once(api, recorder, database, clock, caught_up):
    await mingle(api, 3)
    erasing = TextErased(ranges=[[2, await api.head()]])
    position = await Context(recorder, HOST).change(lambda it: erasure.begin(it, erasing))

    async with open_recorder(database, clock=clock) as other:
        counts = await asyncio.gather(*(it.eraser.finish(position) for it in (recorder, other)))

    assert counts == [2003, 2003]
    assert len(await api.get("/events", type="log.erasure_finished")) == 1
    await all_is_sound(api, recorder)


async def test_an_export_during_erasures_verifies_and_restores_none_of_their_text(
    api, recorder, tmp_path, monkeypatch
):
    monkeypatch.setattr("mcpolly.events.log.PAGE", 2)
    agent = await api.register()
    for _ in range(6):
        await api.status(agent, message=SECRET)
    pieces = (await export_log(recorder, HOST, {})).pieces
    read = [await anext(pieces) for _ in range(5)]

    for positions in ("3-6", "7-8"):
        await api.post("/erasures", positions=positions, reason="r")
        await api.status(agent)
    (tmp_path / "log.jsonl").write_bytes(b"".join(read + [it async for it in pieces]))

    assert TRACE in (tmp_path / "log.jsonl").read_bytes()
    await restore(tmp_path / "log.jsonl", tmp_path / "new.db", None, force=False)
    assert TRACE not in (tmp_path / "new.db").read_bytes()


async def test_a_whole_export_goes_on_to_an_erasure_of_what_it_has_yet_to_read(
    api, recorder, monkeypatch
):
    agent = await api.register()
    await api.status(agent, message=SECRET)
    sound = recorder.log._page

    async def erase_first(*arguments):
        monkeypatch.undo()
        await api.post("/erasures", positions=[3], reason="r")
        return await sound(*arguments)

    monkeypatch.setattr(recorder.log, "_page", erase_first)

    assert verifier.verify(await api.get("/export"))[-1]["type"] == "log.erased"


@pytest.mark.sqlite
async def test_a_wal_that_a_reader_held_is_emptied_afterwards(api, recorder, database, monkeypatch):
    monkeypatch.setattr("mcpolly.projections.runner.erasing._CHECKPOINT_TRIES", 1)
    monkeypatch.setattr(retention_reactor, "POLL_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr("mcpolly.handlers.persistence.RESTART_SECONDS", 0.01)
    start_reactors(recorder, USUAL, "")
    await api.register(SECRET)
    async with recorder.log.database.snapshot() as reader:
        await reader.fetch("SELECT count(*) FROM events")
        assert (
            "long read" in (await api.post("/erasures", 503, agent_id=SECRET, reason="r"))["error"]
        )

    async with asyncio.timeout(20):
        while TRACE in stored_bytes(database):
            await asyncio.sleep(0.02)


async def test_a_rebuild_in_progress_is_ended_and_keeps_nothing(api, recorder, database, clock):
    await api.status(await api.register(SECRET), message=SECRET)
    async with open_recorder(database, clock=clock) as other:
        rebuilder = other.rebuilder
        async with rebuilder.aside([AGENTS, SEARCH]) as replay:
            await rebuilder.approach(replay, 2)
            await replay.fold(other.log.database, 3)

            await api.post("/erasures", agent_id=SECRET, reason="Asked for")

            assert TRACE not in stored_bytes(database)
            with pytest.raises(Conflict, match="erasure"):
                await other.writer.run(lambda it: replay.save(it.sql), alone=True)
    assert TRACE not in stored_bytes(database)


@pytest.mark.parametrize("step", ["_remove", "_close", on_sqlite("clear_deleted")])
async def test_an_interrupted_erasure_finishes_at_the_next_start(
    api, recorder, database, monkeypatch, step
):
    async def die(*_):
        raise SystemError

    await api.status(await api.register(SECRET), message=SECRET)
    with monkeypatch.context() as patch:
        patch.setattr(Eraser, step, die)
        reply = await api.client.post(
            "/api/v1/erasures", json={"agent_id": SECRET, "reason": "r"}, headers=api.headers
        )
    assert reply.status >= 500
    assert TRACE in stored_bytes(database)
    await verify_log(recorder.log)

    recorder.start(retention_reactor.run_erasure_loop(Context(recorder, ITSELF), None))

    async with asyncio.timeout(20):
        while TRACE in stored_bytes(database):
            await asyncio.sleep(0.02)
    assert len(await api.get("/events", type="log.erasure_finished")) == 1


async def test_the_backups_that_still_hold_the_text_are_named(api, database):
    async def backup():
        path = new_name(path_of(database), "backup")
        await back_up(database, path)
        return str(path)

    await backup()
    await api.register(SECRET)
    holding = await backup()

    assert (await api.post("/erasures", agent_id=SECRET, reason="r"))["backups"] == [holding]


@pytest.mark.parametrize(
    ("given", "status", "cause"),
    [
        ({"positions": [2]}, 400, "reason is required"),
        ({"reason": "r"}, 400, "Say what to erase"),
        ({"reason": "r", "positions": [2], "agent_id": "builder"}, 400, "only one"),
        ({"reason": "r", "positions": [2, 99]}, 400, "no position 99"),
        ({"reason": "r", "positions": "2-1"}, 400, "ranges such as"),
        ({"reason": "r", "positions": [0]}, 400, "ranges such as"),
        ({"reason": "r", "document": "none.md"}, 404, "No document"),
    ],
)
async def test_a_bad_request_erases_nothing(api, given, status, cause):
    await api.register()

    assert cause in (await api.post("/erasures", status, **given))["error"]
    assert await api.head() == 2


async def test_retention_expires_old_activity_alone_and_its_space_is_used_again(
    api, recorder, database, clock
):
    reactor = retention_reactor.RetentionReactor(Context(recorder, ITSELF), 1)
    agent = await api.register("kept", description="kept")
    await api.index("kept.md", "kept")
    await api.rule("http://127.0.0.1:1/", name="kept")
    await reactor.run_check()
    sizes = []
    for day in range(4):
        for _ in range(25):
            clock.advance(3600)
            await reactor.run_check()
        report = {"agent_id": agent, "state": "running", "message": f"day {day} " + "x " * 700}
        await api.post("/batch", items=[{"tool": "post_status", "arguments": report}] * 500)
        sizes.append(await recorder.log.database.size())

    texts = [it["text"] for it in await all_is_sound(api, recorder)]
    assert {it["message"][:5] for it in texts if it and "message" in it} == {"day 3"}
    assert sum("kept" in json.dumps(it) for it in texts) == 3
    assert sizes[3] - sizes[2] < 500 * 1400 / 2


@pytest.fixture
async def lines(api):
    """Positions 2 to 5 are two agents and their statuses. 6 erases the first agent."""
    agents = [await api.register(it) for it in "ab"]
    for agent in agents:
        await api.status(agent, message="words")
    await api.post("/erasures", agent_id="a", reason="r")
    return [json.loads(it) for it in (await api.get("/export")).splitlines()]


def check(lines):
    return verify_export(json.dumps(it).encode() for it in lines)


@pytest.mark.parametrize(
    ("position", "erased_by"),
    [(5, 6), (1, 6), (5, 7), (5, 5), (5, 99), (5, None), (5, "6"), (4, 7)],
)
def test_text_removed_in_the_name_of_an_erasure_is_caught(lines, position, erased_by):
    assert check(lines).erased == 2
    lines[position] |= {"text": None, "salt": None, "erased_by": erased_by}

    with pytest.raises(NotVerified, match=f"Position {position}: its text was removed"):
        check(lines)


async def test_a_range_that_ends_before_an_erasure_vouches_for_it_and_no_other(api, lines):
    export = await api.get("/export", through=5)
    verifier.verify(export)
    ranged = [json.loads(it) for it in export.splitlines()]
    assert check(ranged).erased == 2

    ranged[5] |= {"text": None, "salt": None, "erased_by": 6}

    with pytest.raises(NotVerified, match="text was removed"):
        check(ranged)


async def test_one_erased_event_of_a_range_cannot_be_traded_for_another(api):
    agent = await api.register()
    for _ in range(2):
        await api.status(agent, message="words")
    before = [json.loads(it) for it in (await api.get("/export", through=4)).splitlines()]
    await api.post("/erasures", positions=[3], reason="r")
    ranged = [json.loads(it) for it in (await api.get("/export", through=4)).splitlines()]

    ranged[4] |= {name: ranged[3][name] for name in ("text", "salt", "erased_by")}
    ranged[3] = before[3]

    with pytest.raises(NotVerified, match="Position 4"):
        check(ranged)


async def test_a_session_takes_its_subagents_but_not_an_agent_that_only_names_it(api, database):
    session = {"session_id": "s", "cwd": f"/home/dev/{TRACE.decode()}"}
    await api.hook(session | {"hook_event_name": "SessionStart"})
    started = {"hook_event_name": "SubagentStart", "agent_id": "sub", "agent_type": "Explore"}
    await api.hook(session | started)
    await api.register("helper", parent_id=TRACE.decode())

    await api.post("/erasures", agent_id=TRACE.decode(), reason="Asked for")

    assert TRACE not in stored_bytes(database)
    assert sorted(it["name"] for it in await api.get("/agents")) == [*["[erased]"] * 2, "helper"]
