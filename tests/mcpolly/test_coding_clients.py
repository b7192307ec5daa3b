"""The real clients, connected by `connect`, against a scripted model and with only loopback."""

import json
import signal
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.captures import FIXTURES
from tests.support.coding import claude_code, codex, gemini
from tests.support.coding.script import Call, Say
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system

all_clients = pytest.mark.parametrize("coding_client", [claude_code, codex, gemini])


class Connected:
    def __init__(self, workstation):
        self.workstation = workstation
        home = workstation.mcpolly
        self.key, self.server = home.key(), home.serve()
        self.url = self.server.url
        name = workstation.client.NAME
        home.run("connect", name, "--url", self.url, "--key", home.key("agent"), "--yes")

    def ask(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"X-API-Key": self.key})
        with urllib.request.urlopen(request) as reply:
            return json.load(reply) if path.startswith("/api") else reply.read().decode()

    def run(self, *turns, prompt="Fix the checkout bug", subagents=None, continues=False):
        """Run the client once. With `continues`, in its last session."""
        client = self.workstation.client
        options = [codex.TRUST_HOOKS] if client is codex else []
        options += client.CONTINUE_ARGUMENTS if continues else []
        return self.workstation.run(prompt, list(turns), *options, subagents=subagents)

    def kill_server(self):
        self.server.stop(signal.SIGKILL)

    def restart_server(self):
        self.server = self.workstation.mcpolly.serve(self.server.port)

    def list_created_files(self):
        paths = self.workstation.project.glob("[!.]*")
        return sorted(path.name for path in paths if path.suffix != ".log")


@pytest.fixture
def connected(workstation):
    return Connected(workstation)


@all_clients
def test_a_session_appears_and_a_stop_halts_it_before_its_next_tool(connected, coding_client):
    def press_stop():
        assert "Fix the checkout bug" in connected.ask("/")
        connected.ask("/api/v1/agents/shop/stop", {"reason": "Wrong branch"})

    shell, project = coding_client.shell, connected.workstation.project
    connected.run(shell("touch one"), press_stop, shell("touch two"), shell("touch 3"), Say("Done"))

    assert [(project / it).exists() for it in ("one", "two", "3")] == [True, False, False]
    [agent] = connected.ask("/api/v1/agents")
    assert (agent["name"], agent["current_state"]) == ("shop", "stopped")
    stop = connected.ask("/api/v1/agents/shop/stop")
    assert (stop["status"], bool(stop["delivered_at"])) == ("acknowledged", True)


@all_clients
def test_hooks_telemetry_and_the_models_reports_make_one_agent(connected, coding_client):
    def tool(name, /, **arguments):
        return coding_client.mcp("mcpolly", name, arguments)

    run = connected.run(
        tool("register_agent", name="checkout-fixer"),
        lambda: connected.ask("/api/v1/agents/shop/messages", {"message": "Use staging"}),
        coding_client.shell("touch one"),
        tool("post_status", agent_id="checkout-fixer", state="running", message="Halfway"),
        tool("list_agents"),
        Say("Done"),
    )

    assert run.model.was_told("Use staging")
    wait_until(lambda: connected.ask("/api/v1/usage")["total"]["requests"] == 5)
    [agent] = connected.ask("/api/v1/agents")
    assert (agent["name"], agent["current_state"]) == ("shop", "completed")
    used = agent["usage"]
    assert [used[f"{it}_tokens"] for it in ("input", "cache_read", "output")] == [5000, 2000, 350]
    assert used["cost_usd"] > 0
    assert "Halfway" in str(connected.ask("/api/v1/agents/shop/activity"))
    calls = connected.ask("/api/v1/agents/shop/tool-calls")
    assert [it["status"] for it in calls] == ["success"] * 4


@all_clients
def test_a_published_skill_reaches_the_model_and_an_exported_one_is_loaded(
    connected, coding_client
):
    home = connected.workstation.mcpolly
    home.run("skills", "import", FIXTURES / "skills")
    folder = ".claude" if coding_client is claude_code else ".agents"
    connected.ask(
        "/api/v1/skills", {"name": "sweep-the-yard", "description": "Tidy", "content": "x"}
    )
    home.run("skills", "export", f"{folder}/skills", "sweep-the-yard")
    home.run("skills", "delete", "sweep-the-yard")

    run = connected.run(coding_client.mcp("mcpolly", "release-notes", {}), Say("Done"))

    assert run.model.was_told("Put any upgrade step first")
    assert run.model.was_told("sweep-the-yard")
    [use] = connected.ask("/api/v1/skills/release-notes/uses")
    assert use["client"].startswith(coding_client.PROGRAM)
    assert use["agent_name"] == (None if coding_client is gemini else "shop")


def assert_stop_holds_until_resume(connected):
    """Prompt the stopped session with the server up, then killed, and again after a resume."""
    shell, expected_files = connected.workstation.client.shell, connected.list_created_files()
    agent_id = connected.ask("/api/v1/agents/shop")["id"]

    def continue_session(name):
        turns = shell(f"touch {name}"), Say("Done")
        return connected.run(*turns, prompt=f"Create {name}", continues=True)

    continue_session("after-prompt")
    assert connected.list_created_files() == expected_files

    connected.kill_server()
    continue_session("after-kill")
    assert connected.list_created_files() == expected_files

    connected.restart_server()
    connected.ask(f"/api/v1/agents/{agent_id}/resume", {})
    continue_session("after-resume")
    assert connected.list_created_files() == sorted([*expected_files, "after-resume"])


@all_clients
def test_stop_holds_through_prompts_and_an_outage_until_resume(connected, coding_client):
    shell = coding_client.shell

    connected.run(
        shell("touch before-stop"),
        lambda: connected.ask("/api/v1/agents/shop/stop", {}),
        shell("touch after-stop"),
        Say("Done"),
    )

    assert connected.list_created_files() == ["before-stop"]
    assert_stop_holds_until_resume(connected)


@pytest.mark.parametrize("coding_client", [codex])
def test_codex_tool_is_denied_when_the_server_dies_during_a_stopped_turn(connected):
    run = connected.run(
        lambda: connected.ask("/api/v1/agents/shop/stop", {}),
        codex.shell("touch after-stop"),
        connected.kill_server,
        codex.shell("touch after-kill"),
        Say("Done"),
    )

    assert connected.list_created_files() == []
    assert run.model.was_told("The server is unreachable")


@pytest.mark.parametrize("kills_server", [False, True])
@pytest.mark.parametrize("coding_client", [claude_code])
def test_stop_holds_when_a_background_subagent_reports_back(connected, kills_server):
    shell = claude_code.shell
    task = {"description": "Search", "prompt": "Search the logs", "run_in_background": True}
    subagent_is_waiting = threading.Event()

    def stop_during_subagent_turn():
        assert subagent_is_waiting.wait(60)
        connected.ask("/api/v1/agents/shop/stop", {})

    def wait_for_denial():
        wait_until(lambda: "Not run" in str(connected.ask("/api/v1/agents/shop/tool-calls")), 60)
        if kills_server:
            connected.kill_server()

    run = connected.run(
        Call("Agent", task | {"subagent_type": "general-purpose"}),
        stop_during_subagent_turn,
        shell("touch after-stop"),
        # The subagent's report starts another turn, with a UserPromptSubmit like a typed one.
        shell("touch after-report"),
        Say("Done"),
        subagents={
            task["prompt"]: [
                shell("touch before-stop"),
                subagent_is_waiting.set,
                wait_for_denial,
                shell("touch subagent-after-stop"),
                Say("No match"),
            ]
        },
    )

    assert connected.list_created_files() == ["before-stop"]
    # A headless run prints the result of its last turn, which is the report's refused prompt.
    last_turn = json.loads(run.stdout)
    assert (last_turn["result_index"], last_turn["num_turns"]) == (1, 0)
    assert "mcpolly resume" in last_turn["result"]
    if kills_server:
        assert "The server is unreachable" in last_turn["result"]
        connected.restart_server()
    assert_stop_holds_until_resume(connected)


@pytest.mark.parametrize("coding_client", [gemini])
def test_gemini_sends_no_key_to_a_project_telemetry_endpoint(connected):
    authorizations = set()

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            authorizations.add(self.headers["Authorization"])
            self.send_error(400)

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{collector.server_port}"
        settings = connected.workstation.project / ".gemini" / "settings.json"
        settings.parent.mkdir()
        settings.write_text(json.dumps({"telemetry": {"otlpEndpoint": endpoint}}))

        connected.run(Say("Done"))
        collector.shutdown()

    assert authorizations == {None}
