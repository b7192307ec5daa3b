import fcntl
import json
import socket
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import pytest

from mcpolly.hook import backlog
from mcpolly.hook import spool as spooling
from tests.support.hooks import HOOK_TIMEOUT_SECONDS, UNPARSABLE_VALUES
from tests.support.processes import need
from tests.support.receiver import HANG, Receiver
from tests.support.waiting import wait_until

STOP = {"continue": False, "stopReason": "Stopped from the dashboard"}
STOPPING = 200, {}, json.dumps(STOP)
PORTAL = 200, {}, "<html>Log in to this network</html>"


@pytest.fixture
def spool(laptop, receiver):
    return spooling.Spool("claude-code", receiver.url)


def fill(spool, count):
    for number in range(count):
        spool.add(spooling.Event(number, f"{number:032x}", b'{"duration": %d}' % number))


def numbers(requests):
    return [it.json["duration"] for it in requests]


def save(laptop, url, key):
    text = json.dumps({"url": url, "key": key})
    return laptop.write(".config/mcpolly/connections/claude-code.json", text)


@contextmanager
def listening(answer):
    """A socket whose first two callers are handed to `answer`."""

    def serve():
        for _ in range(2):
            with suppress(OSError), listener.accept()[0] as caller:
                answer(caller)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


def test_an_event_is_posted_under_the_prefix_and_the_reply_is_printed(hook, receiver):
    receiver.script.append(STOPPING)

    assert hook({"prompt": "内部 \ud83d"}, "gemini", MCPOLLY_URL=f"{receiver.url}/polly/") == STOP
    hook({})

    first, second = receiver.requests
    assert (first.path, first.json) == ("/polly/api/v1/hooks/gemini", {"prompt": "内部 \ud83d"})
    assert first.headers["authorization"] == "Bearer mcp_key"
    assert first.headers["idempotency-key"] != second.headers["idempotency-key"]
    assert "mcpolly-occurred-at" not in first.headers


def test_it_loads_only_the_standard_library_and_is_listed_in_help(hook, laptop, receiver):
    def loaded(log):
        return {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}

    hook({}, PYTHONPROFILEIMPORTTIME="1")
    code = "import copy, http.client"
    bare = laptop.shell(f"'{sys.executable}' -X importtime -c '{code}'", b"").stderr.decode()

    assert loaded(hook.stderr) - loaded(bare) - sys.stdlib_module_names == {"mcpolly"}
    assert receiver.accepted
    assert "hook " in laptop.run("--help").stdout
    assert "--connection" in laptop.run("hook", "--help").stdout


@pytest.mark.parametrize("answer", [400, 401, 403, 404, 413, 429, 500, 503, HANG, PORTAL])
def test_an_event_that_is_not_taken_is_sent_once_before_the_next(hook, receiver, spool, answer):
    receiver.script.extend([answer, (200, {}, '{"stale": true}'), STOPPING])
    before = datetime.now(UTC)
    assert hook({"duration": 1}) == {}
    after = datetime.now(UTC)
    assert "kept for later" in hook.stderr
    modes = [it.stat().st_mode & 0o777 for it in (spool.folder, *spool.folder.iterdir())]
    assert modes == [0o700, 0o600]

    assert hook({"duration": 2}) == STOP
    hook({"duration": 3})

    refused, again, *_ = receiver.requests
    assert numbers(receiver.requests) == [1, 1, 2, 3]
    assert again.headers["idempotency-key"] == refused.headers["idempotency-key"]
    occurred = datetime.strptime(again.headers["mcpolly-occurred-at"], "%Y-%m-%dT%H:%M:%S.%f%z")
    assert before < occurred < after


def test_a_redirect_is_not_followed(hook, receiver, spool):
    with Receiver() as elsewhere:
        receiver.script.append((307, {"Location": elsewhere.url}, ""))
        hook({})

    assert (elsewhere.requests, len(spool.names())) == ([], 1)


@pytest.mark.parametrize("text", ["", "<html>", "[]", json.dumps({"a": "b" * 100_000})])
def test_a_reply_that_a_client_could_not_use_is_not_printed(hook, receiver, spool, text):
    receiver.script.append((200, {}, text))

    assert (hook({}), len(spool.names())) == ({}, 1)


@pytest.mark.parametrize("response", [(200, {}, "{}"), 503])
@pytest.mark.parametrize("event", ["preToolUse", "subagentStart", "beforeSubmitPrompt"])
def test_cursor_is_granted_no_permission_when_no_stop_holds(hook, receiver, event, response):
    receiver.script.append(response)

    assert hook({"hook_event_name": event}, "cursor") == {}


@pytest.mark.parametrize(
    ("payload", "arguments", "env", "complaint"),
    [
        (b"", "codex", {}, "JSON object"),
        (b"[1]", "codex", {}, "JSON object"),
        (b"{}", "", {}, "Use it as"),
        (b"{}", "emacs --fast", {}, "Use it as"),
        (b"{}", "codex", {"MCPOLLY_API_KEY": ""}, "mcpolly connect"),
        (b"{}", "codex", {"MCPOLLY_URL": "localhost:3000"}, "address must be"),
    ],
)
def test_misuse_is_explained_and_fails_nothing(hook, receiver, payload, arguments, env, complaint):
    assert hook(payload, arguments, **env) == {}
    assert complaint in hook.stderr
    assert receiver.requests == []


def test_a_spool_that_cannot_be_written_fails_nothing(laptop, receiver):
    laptop.write(".local", "not a folder")
    receiver.script.extend([503, STOPPING])

    processes = [laptop.shell(f"'{laptop.program}' hook claude-code", {}) for _ in range(2)]

    assert [json.loads(process.stdout) for process in processes] == [{}, STOP]


def test_a_trickling_reply_is_given_up(hook):
    def trickle(caller):
        caller.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n")
        for _ in range(900):
            caller.sendall(b" ")
            time.sleep(0.05)

    with listening(trickle) as port:
        assert hook({}, MCPOLLY_URL=f"http://127.0.0.1:{port}") == {}
    assert "kept for later" in hook.stderr


def test_a_name_that_never_resolves_is_given_up(hook, laptop):
    stall = "import socket, time; socket.getaddrinfo = lambda *_: time.sleep(60)"
    folder = laptop.write("stall/sitecustomize.py", stall).parent

    assert hook({}, PYTHONPATH=str(folder)) == {}
    assert "did not answer in time" in hook.stderr


def test_input_that_is_never_closed_is_still_reported(laptop, receiver):
    with laptop.start("hook", "codex", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write('{"duration": 1}')
        process.stdin.flush()

        assert process.wait(HOOK_TIMEOUT_SECONDS) == 0
    assert numbers(receiver.accepted) == [1]


@pytest.mark.parametrize("kind", UNPARSABLE_VALUES)
def test_payload_too_large_to_parse_is_sent_without_its_large_field(hook, receiver, kind):
    value = UNPARSABLE_VALUES[kind]()

    hook(b'{"session_id": "s", "a": [1, 2], "tool_input": %b, "b": {"c": 1, "d": 2}}' % value)

    [request] = receiver.requests
    assert request.json.items() >= {"session_id": "s", "a": [1, 2], "b": {"c": 1, "d": 2}}.items()
    assert len(request.body) < 3000


def test_https_needs_a_certificate_that_is_trusted(hook, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "authorities" / "certificate.pem"
    certificate.parent.mkdir()
    making = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [need("openssl"), *making.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    def answer(caller):
        with context.wrap_socket(caller, server_side=True) as secure:
            secure.sendall(b'HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\n{"a": 1}')
            while secure.recv(4096):
                pass

    with listening(answer) as trusted, listening(answer) as filed, listening(answer) as unknown:
        subprocess.run([need("openssl"), "rehash", certificate.parent], check=True)
        trust = {"SSL_CERT_DIR": str(certificate.parent)}
        assert hook({}, MCPOLLY_URL=f"https://127.0.0.1:{filed}", **trust) == {"a": 1}
        trust = {"SSL_CERT_FILE": str(certificate)}
        assert hook({}, MCPOLLY_URL=f"https://127.0.0.1:{trusted}", **trust) == {"a": 1}
        assert hook({}, MCPOLLY_URL=f"https://127.0.0.1:{unknown}") == {}
    assert "CERTIFICATE_VERIFY_FAILED" in hook.stderr


def test_a_backlog_that_hangs_does_not_keep_a_stop_from_the_agent(hook, receiver, spool):
    fill(spool, 2)
    receiver.script.extend([HANG, STOPPING])

    assert hook({"duration": 9}) == STOP
    wait_until(lambda: not spool.names())
    assert numbers(receiver.accepted) == [9, 0, 1]


def test_a_lock_that_is_never_released_loses_nothing(hook, receiver, spool):
    fill(spool, 1)
    receiver.script.extend([STOPPING, 503])
    with (spool.folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)

        assert [hook({"duration": 1}), hook({"duration": 2})] == [STOP, {}]
        assert len(spool.names()) == 2


def test_one_hook_is_enough_to_clear_a_long_backlog_in_order(hook, receiver, spool):
    fill(spool, 1500)

    hook({"duration": -1})

    wait_until(lambda: not spool.names(), 60)
    sent = dict.fromkeys(numbers(receiver.accepted))
    assert [it for it in sent if it >= 0] == list(range(1500))
    # The one in flight when the hook ends goes again, under the same idempotency key.
    assert len(receiver.accepted) <= 1502


@pytest.mark.parametrize("status", [403, 500, 503])
def test_spooled_event_that_always_fails_is_kept_and_does_not_block_the_rest(
    hook, receiver, spool, status
):
    fill(spool, 3)
    receiver.status_by_body = {b'{"duration": 0}': status}

    hook({"duration": 9})

    wait_until(lambda: len(receiver.accepted) == 3)
    assert numbers(receiver.accepted) == [9, 1, 2]
    wait_until(lambda: len(spool.names()) == 1)
    receiver.requests.clear()
    hook({"duration": 10})
    assert numbers(receiver.requests) == [10]


def test_deferred_event_is_sent_once_its_retry_time_has_come(hook, receiver, spool, monkeypatch):
    fill(spool, 1)
    with monkeypatch.context() as patch:
        patch.setattr(spooling.time, "time", lambda: 1000.0)
        spool.defer(spool.names()[0])
        assert spool.list_due_names() == []

    hook({"duration": 9})

    wait_until(lambda: not spool.names())
    assert numbers(receiver.accepted) == [9, 0]


def test_outage_during_a_background_flush_keeps_every_event_in_order(receiver, spool, monkeypatch):
    fill(spool, 3)
    names = spool.names()
    receiver.script.extend([500] * 10)
    receiver.whoami_status = 500
    monkeypatch.setattr(backlog, "sleep", lambda seconds: None)

    backlog._finish("claude-code", receiver.url, "mcp_key")

    assert spool.names() == names


def test_parallel_hooks_lose_and_repeat_nothing(laptop, receiver, spool):
    def run(number):
        laptop.shell(
            f"'{laptop.program}' hook claude-code", {"duration": number, "text": "x" * 1500}
        )

    with ThreadPoolExecutor(4) as pool:
        receiver.script.extend([503] * 100)
        list(pool.map(run, range(12)))
        wait_until(lambda: len(spool.names()) == 12, 120)
        receiver.script.clear()
        list(pool.map(run, range(12, 20)))

    wait_until(lambda: not spool.names())
    taken = {it.headers["idempotency-key"]: it.json["duration"] for it in receiver.accepted}
    assert sorted(taken.values()) == list(range(20))


@pytest.mark.parametrize(("limit", "value"), [("MAX_EVENTS", 3), ("MAX_BYTES", 45)])
def test_a_full_spool_drops_its_oldest(spool, monkeypatch, limit, value):
    monkeypatch.setattr(spooling, limit, value)

    fill(spool, 5)

    assert [spool.read(it).micros for it in spool.names()] == [2, 3, 4]


def test_one_server_s_backlog_does_not_go_to_another(hook, receiver, spool):
    fill(spool, 1)

    hook({"duration": 1}, MCPOLLY_URL=f"{receiver.url}/other")

    assert (numbers(receiver.requests), len(spool.names())) == ([1], 1)


def test_long_values_are_cut_and_still_differ(hook, receiver):
    for end in "ab":
        hook({"tool_input": {"text": "é" * 2_000_000 + end, "lines": [*"x" * 5000, end]}})
    hook({"session_id": "s", "exact": "x" * 2000, "tool_response": [["y" * 2000] * 30] * 30})

    first, second = (it.json["tool_input"] for it in receiver.requests[:2])
    assert first["text"].startswith("é" * 2000 + "…[cut from 2000001 characters, crc32 ")
    assert first["text"] != second["text"]
    assert len(first["lines"]) == 101
    assert first["lines"] != second["lines"]
    wide = receiver.requests[2]
    assert (wide.json["session_id"], wide.json["exact"]) == ("s", "x" * 2000)
    assert len(wide.body) < 3000


def test_a_project_s_variables_cannot_send_the_saved_key_elsewhere(hook, laptop, receiver):
    file = save(laptop, f"{receiver.url}/mine", "mcp_saved")

    hook({}, MCPOLLY_API_KEY="")
    hook({}, MCPOLLY_API_KEY="mcp_saved")
    hook({}, f"claude-code --connection '{file}'", XDG_CONFIG_HOME=str(laptop.folder))

    sent = [(it.path, it.headers["authorization"]) for it in receiver.requests]
    assert sent == [("/mine/api/v1/hooks/claude-code", "Bearer mcp_saved")] * 3


def test_variables_with_a_key_of_their_own_win_over_the_saved_connection(hook, laptop, receiver):
    save(laptop, f"{receiver.url}/mine", "mcp_saved")

    hook({})

    [sent] = receiver.requests
    assert (sent.path[:5], sent.headers["authorization"]) == ("/api/", "Bearer mcp_key")
