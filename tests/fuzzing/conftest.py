import logging

import pytest
import structlog
from aiohttp.http_exceptions import BadHttpMessage

from tests.support.captures import Session
from tests.support.models import Call
from tests.support.talk import Talk

NOWHERE = "http://127.0.0.1:1/"


class Faults(logging.Handler):
    """The server's own failures, each with the first request that caused it."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.found, self.sent = {}, None

    def emit(self, record):
        # aiohttp logs what it answers with a 400, such as a URL that is too long.
        if not (record.exc_info and isinstance(record.exc_info[1], BadHttpMessage)):
            self.found.setdefault(self.format(record), self.sent)

    def process(self, _, level, entry):
        if level in ("error", "exception"):
            self.found.setdefault(entry.get("exception", entry["event"]), self.sent)
        raise structlog.DropEvent

    def judge(self, status, text):
        if status >= 500:
            self.found.setdefault(f"{status} {text[:200]}", self.sent)

    async def send(self, api, method, path, headers=None, **options):
        self.sent = method, path, headers, options
        headers = api.headers | (headers or {})
        async with api.client.request(
            method, path, headers=headers, allow_redirects=False, **options
        ) as reply:
            text = await reply.text(errors="replace")
        self.judge(reply.status, text)
        return text

    def __str__(self):
        return "\n\n".join(f"{fault}\nafter {sent!a:.3000}" for fault, sent in self.found.items())


@pytest.fixture
def faults():
    """Reads the server's log too, since MCP, batches and streams fail with a status of 200."""
    made, before = Faults(), structlog.get_config()
    structlog.configure(processors=[structlog.processors.format_exc_info, made.process])
    logging.root.addHandler(made)
    yield made
    logging.root.removeHandler(made)
    structlog.configure(**before)


@pytest.fixture
async def known(api, caught_up, model):
    """A sound value for each argument, in a filled log. No reactor runs, so no alert is sent."""
    agent = await api.register()
    rule = await api.rule(NOWHERE)
    await api.status(agent, message="compiling")
    await api.error(agent)
    call = await api.post("/tool-calls", agent_id=agent, tool_name="grep", duration_ms=5)
    await api.post("/usage", agent_id=agent, model="gpt-4o", input_tokens=100)
    await api.post(f"/agents/{agent}/messages", 201, message="Hello")
    await api.post(f"/agents/{agent}/stop")
    await Session(api).use()
    await api.skill(files={"notes.md": "Notes"})
    await api.put("/skills/deploy", content="More steps")
    document = await api.index("a.md", "# Plan\n\nboom 内部")
    model.plan([Call("list_agents")], *[["One."]] * 10_000)
    talk = await Talk(api).answered()
    await caught_up()
    [group] = await api.get("/errors/groups")
    return {
        **dict.fromkeys(("agent_id", "parent_id"), agent),
        **dict.fromkeys(("rule_id", "alert_rule_id"), rule["id"]),
        **dict.fromkeys(("name", "skill"), "deploy"),
        **dict.fromkeys(("source_name", "document_name", "document"), "a.md"),
        **dict.fromkeys(("path", "file"), "notes.md"),
        **dict.fromkeys(("q", "query", "task", "question", "message", "content"), "boom"),
        **dict.fromkeys(("reason", "label", "description", "tool_name", "model"), "words"),
        **dict.fromkeys(("version", "base", "minutes", "rating", "position", "input_tokens"), 1),
        "alert_id": (await api.post(f"/alerts/{rule['id']}/test"))["id"],
        "answer": talk.turn["answers"][0]["position"],
        "approved": False,
        "call": 0,
        "client": "claude-code",
        "condition": "agent_error",
        "conversation_id": talk.id,
        "document_id": document["document_id"],
        "group_id": group["id"],
        "key_id": (await api.post("/keys", 201, label="spare"))["id"],
        "parent_span_id": call["id"],
        "source_type": "prd",
        "state": "running",
        "type": "agent.error_posted",
        "webhook_url": NOWHERE,
    }
