"""Gemini CLI, and the Gemini API that it calls."""

import json
from uuid import uuid4

from tests.support.coding.script import Call

NAME = "gemini"
PROGRAM = "gemini"
CONTINUE_ARGUMENTS = ["--resume", "latest"]


def prepare(home, project):
    """Trust the project and sign in by API key, as the first interactive run asks a user to."""
    folder = home / ".gemini"
    folder.mkdir(exist_ok=True)
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "trustedFolders.json").write_text(json.dumps({str(project): "TRUST_FOLDER"}))


def environment(model_url):
    return {"GEMINI_API_KEY": "made-up", "GOOGLE_GEMINI_BASE_URL": model_url}


def arguments(prompt, model_url, options):
    # With a model named, it does not first ask another which to use.
    return [
        "-p",
        prompt,
        "--model",
        "gemini-2.5-pro",
        "--yolo",
        "--output-format",
        "json",
        *options,
    ]


def shell(command):
    return Call("run_shell_command", {"command": command})


def mcp(server, tool, arguments):
    return Call(f"mcp_{server}_{tool}", arguments)


def is_generation(path):
    return ":streamGenerateContent" in path


def prompts(body):
    """What the user has said, if this is a request for a turn."""
    contents = [it for it in body["contents"] if it["role"] == "user"]
    return [part.get("text", "") for it in contents for part in it["parts"]]


def stream(turn, body):
    if isinstance(turn, Call):
        part = {"functionCall": {"name": turn.tool, "args": turn.input}}
    else:
        part = {"text": turn.text}
    usage = {
        "promptTokenCount": turn.usage.fresh + turn.usage.cached,
        "candidatesTokenCount": turn.usage.output,
        "thoughtsTokenCount": turn.usage.reasoning,
    }
    usage |= {"totalTokenCount": sum(usage.values()), "cachedContentTokenCount": turn.usage.cached}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": usage, "responseId": uuid4().hex}]
