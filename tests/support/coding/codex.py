"""Codex CLI, and the Responses API that it calls."""

import json
from uuid import uuid4

from tests.support.coding.script import Call

NAME = "codex"
PROGRAM = "codex"
CONTINUE_ARGUMENTS = ["resume", "--last"]
# It skips hooks that the user has not reviewed, unless it is given this option.
TRUST_HOOKS = "--dangerously-bypass-hook-trust"


def prepare(home, project):
    """Trust the project and choose a model that calls its tools directly, not from JavaScript."""
    (home / ".codex").mkdir(exist_ok=True)
    (home / ".codex" / "config.toml").write_text(
        f'model = "gpt-5.5"\n\n[projects."{project}"]\ntrust_level = "trusted"\n'
    )


def environment(model_url):
    return {"SCRIPTED_API_KEY": "made-up"}


def arguments(prompt, model_url, options):
    provider = f'{{name = "scripted", base_url = "{model_url}/v1", env_key = "SCRIPTED_API_KEY"}}'
    return [
        *("exec", "--json", "--sandbox", "workspace-write"),
        *("-c", f"model_providers.scripted={provider}", "-c", "model_provider=scripted"),
        *options,
        prompt,
    ]


def shell(command):
    return Call("exec_command", {"cmd": command})


def mcp(server, tool, arguments):
    return Call(tool.replace("-", "_"), arguments, namespace=f"mcp__{server}")


def is_generation(path):
    return path == "/v1/responses"


def prompts(body):
    """What the user has said, if this is a request for a turn."""
    messages = [it for it in body["input"] if it.get("role") == "user"]
    return [part.get("text", "") for it in messages for part in it["content"]]


def stream(turn, body):
    usage = {
        "input_tokens": turn.usage.fresh + turn.usage.cached,
        "input_tokens_details": {"cached_tokens": turn.usage.cached},
        "output_tokens": turn.usage.output + turn.usage.reasoning,
        "output_tokens_details": {"reasoning_tokens": turn.usage.reasoning},
    }
    usage["total_tokens"] = usage["input_tokens"] + usage["output_tokens"]
    response = {"id": f"resp_{uuid4().hex}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": _item(turn)},
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]


def _item(turn):
    if not isinstance(turn, Call):
        content = [{"type": "output_text", "text": turn.text}]
        return {"type": "message", "role": "assistant", "content": content}
    call = {"call_id": turn.id, "name": turn.tool, "namespace": turn.namespace}
    if isinstance(turn.input, str):
        return call | {"type": "custom_tool_call", "input": turn.input}
    return call | {"type": "function_call", "arguments": json.dumps(turn.input)}
