import json
import signal
import sys
from dataclasses import replace
from pathlib import Path

import aiohttp
import pytest

from mcpolly.handlers.assistant.setup import Limits, ToolServer
from tests.support.api import Api
from tests.support.models import KEY, Call
from tests.support.talk import Talk, everything
from tests.support.waiting import async_wait_until

UNRULY = [sys.executable, str(Path(__file__).with_name("unruly.py"))]


@pytest.fixture
def talk(api, model):
    return Talk(api)


@pytest.fixture
def offer(recorder, model):
    def set_up(*servers, **limits):
        given = {"servers": lambda: servers, "limits": Limits(**limits)}
        recorder.assistant = replace(recorder.assistant, **given)

    return set_up


@pytest.fixture
def unruly(tmp_path):
    allowed = frozenset(("crash", "hang", "flood"))
    return ToolServer("unruly", UNRULY, cwd=str(tmp_path), allowed=allowed)


def is_alive(folder):
    return Path("/proc", (folder / "pid").read_text()).exists()


async def test_only_the_approved_call_runs(talk, model, offer, unruly, tmp_path):
    offer(unruly)
    model.plan([Call("unruly__touch", name="no"), Call("unruly__touch", name="yes")], ["Done."])

    await (await talk.ask()).waiting()
    await talk.decide(False, call=0)
    await talk.decide(True, call=1)
    await talk.ended()

    assert [it["status"] for it in talk.calls] == ["denied", "success"]
    assert [(tmp_path / it).exists() for it in ("no", "yes")] == [False, True]
    assert not is_alive(tmp_path)


async def test_a_child_gets_only_its_variables_and_repeats_no_secret(
    talk, model, offer, monkeypatch
):
    monkeypatch.setenv("NOT_FOR_THE_CHILD", "1")
    env = {"NAMED": "open-sesame"}
    offer(ToolServer("all", everything(), env, allowed={"get-env"}, secrets=["open-sesame"]))
    model.plan([Call("all__get-env")], ["Done."])

    await talk.answered()

    seen = json.loads(talk.calls[0]["result"])
    assert set(seen) - {"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"} == {"NAMED"}
    assert "open-sesame" not in model.last_seen


async def test_a_server_over_http_gets_its_headers(api, client, talk, model, offer):
    url = str(client.make_url("/mcp"))
    offer(
        ToolServer("other", url=url, headers=api.headers, allowed={"register_agent"}),
        ToolServer("keyless", url=url),
    )
    model.plan([Call("other__register_agent", name="by-http", description="A test")], ["Done."])

    await talk.answered()

    assert "by-http" in await api.named()
    assert [it.split()[0] for it in talk.turn["problems"]] == ["keyless"]


@pytest.mark.parametrize(
    ("tool", "status", "said"),
    [
        ("crash", "error", "It said: Out of biscuits"),
        ("hang", "timeout", "did not answer within 2 seconds"),
        ("flood", "success", "cut from 1,100,000 characters"),
    ],
)
async def test_a_call_that_goes_wrong_is_explained(
    talk, model, offer, unruly, tmp_path, tool, status, said
):
    offer(unruly, call_seconds=2)
    model.plan([Call(f"unruly__{tool}")], ["Sorry."])

    await talk.answered()

    [call] = talk.calls
    assert call["status"] == status
    assert said in call["result"]
    assert len(call["result"]) < 25_000
    assert not is_alive(tmp_path)


async def test_servers_that_do_not_start_spoil_nothing_else(talk, model, offer, tmp_path):
    offer(
        ToolServer("missing", ["no-such-program"]),
        ToolServer("dying", ["sh", "-c", "echo No token >&2"]),
        ToolServer("mute", ["sh", "-c", "printf $$ >pid; exec sleep 100"], cwd=str(tmp_path)),
        start_seconds=1,
    )
    model.plan(["Fine."])

    missing, dying, mute = (await talk.answered()).turn["problems"]

    assert "no-such-program" in missing
    assert "No token" in dying
    assert "did not start within 1 seconds" in mute
    assert not is_alive(tmp_path)


async def test_cancelling_ends_a_hanging_server(talk, model, offer, unruly, tmp_path):
    offer(unruly)
    model.plan([Call("unruly__hang")])
    await talk.ask()
    await async_wait_until((tmp_path / "hanging").exists)

    await talk.cancel()

    await async_wait_until(lambda: not is_alive(tmp_path))
    assert (await talk.ended()).calls[0]["status"] == "unfinished"


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
async def test_a_conversation_survives_a_restart_and_no_child_does(home, models, how):
    servers = {"unruly": {"command": UNRULY[0], "args": UNRULY[1:]}}
    (home.folder / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    env = {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": models.url}
    env |= {"MCPOLLY_ASSISTANT_SERVERS": "servers.json"}
    server = home.serve(env=env)
    models.plan([Call("unruly__touch")], ["Back again."])
    connector = aiohttp.TCPConnector(force_close=True)
    async with aiohttp.ClientSession(server.url, connector=connector) as client:
        talk = Talk(Api(client, home.key()))
        await (await talk.ask("Before")).waiting()

        server.stop(how)
        await async_wait_until(lambda: not is_alive(home.folder))
        home.serve(server.port, env)

        await talk.ended()
        assert talk.turn["problem"] == "The server stopped. Ask again."
        await talk.answered("After")
    assert "Before" in models.last_seen
    assert not (home.folder / "touched").exists()
