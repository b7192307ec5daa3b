"""Claude Code, and the Messages API that it calls."""

import json
from uuid import uuid4

from tests.support.coding.script import Call

NAME = "claude-code"
PROGRAM = "claude"
CONTINUE_ARGUMENTS = ["--continue"]


def prepare(home, project):
    """It runs with no settings."""


def environment(model_url):
    return {
        "ANTHROPIC_API_KEY": "made-up",
        "ANTHROPIC_BASE_URL": model_url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def arguments(prompt, model_url, options):
    return [
        "-p",
        prompt,
        "--output-format",
        "json",
        "--allowedTools",
        "Bash,Write,mcp__mcpolly__release-notes",
        *options,
    ]


def shell(command):
    return Call("Bash", {"command": command})


def mcp(server, tool, arguments):
    return Call(f"mcp__{server}__{tool}", arguments)


def is_generation(path):
    return path.partition("?")[0] == "/v1/messages"


def prompts(body):
    """What the user has said, if this is a request for a turn."""
    if not body.get("tools"):
        return []
    contents = [it["content"] for it in body["messages"] if it["role"] == "user"]
    blocks = [[{"text": it}] if isinstance(it, str) else it for it in contents]
    return [it.get("text", "") for content in blocks for it in content]


def stream(turn, body):
    if isinstance(turn, Call):
        block = {"type": "tool_use", "id": turn.id, "name": turn.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(turn.input)}
        reason = "tool_use"
    else:
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": turn.text}
        reason = "end_turn"
    usage = {
        "input_tokens": turn.usage.fresh,
        "cache_read_input_tokens": turn.usage.cached,
        "cache_creation_input_tokens": 0,
        "output_tokens": turn.usage.output + turn.usage.reasoning,
    }
    message = {
        "id": f"msg_{uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [],
        "usage": usage | {"output_tokens": 0},
    }
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]
