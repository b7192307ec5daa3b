"""Short, redacted lines from what a client sends. File contents and outputs are never kept.

`mcpolly hook` imports this to minimize what it spools, so it must import no other handler.
"""

import hmac
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from mcpolly.events.redaction import is_secret_name, redact
from mcpolly.events.text import MAX_NAME, mend, one_line

WIDTH = 300
# In a spooled event's tool input, it holds the hash of the input that the summary replaced.
INPUT_HASH_FIELD = "mcpolly_input_hash"
# Far past what is kept, so that no secret is cut in two before it is found.
_SEARCHED = 4000
# JSON inside a string escapes the limits on a request's body.
_MAX_NESTED_JSON_ITEMS = 50_000
_LONGEST_ARGUMENT = 80
# The argument that says most about a call, in the order to look for it.
_TELLING = ("command", "cmd", "pattern", "query", "url", "file_path", "notebook_path", "path")
_CONTENT = re.compile(
    "content|text|body|data|code|source|string|patch|diff|edit|script|prompt|message|input",
    re.IGNORECASE,
)
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)", re.MULTILINE)
_REPORTING_TOOL = re.compile(r"(?:register_agent|post_(?:status|error|tool_call|usage))$")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NONZERO_EXIT_CODE = re.compile(r"^Exit Code: [1-9]\d*$", re.MULTILINE)


def line(value: object, width: int = WIDTH) -> str | None:
    """The start of a text. Anything else gives None."""
    if not isinstance(value, str):
        return None
    text = redact(mend(value[:_SEARCHED]))
    if len(text) <= width and text.isprintable():
        return text.strip() or None
    return one_line(text, width) or None


def name(value: object) -> str | None:
    return _name(value[:_SEARCHED]) if isinstance(value, str) else None


@lru_cache(maxsize=256)
def _name(value: str) -> str | None:
    """The same few tools and models are named again and again."""
    return line(value, MAX_NAME)


def of_input(arguments: Any) -> str | None:
    if isinstance(arguments, str):
        if sum(map(arguments.count, ",[{")) > _MAX_NESTED_JSON_ITEMS:
            return None
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    if isinstance(arguments, str):
        return _of_command(arguments)
    if not isinstance(arguments, dict):
        return None
    for key in _TELLING:
        if isinstance(value := arguments.get(key), list):
            value = " ".join(map(str, value))
        if value and isinstance(value, str):
            return _of_command(value)
    return line(" ".join(f"{key}={it}" for key, it in arguments.items() if _is_brief(key, it)))


def _of_command(command: str) -> str | None:
    """Later lines of a command are often a file that it writes."""
    if "\n" not in command:
        return line(command)
    if files := _PATCHED_FILE.findall(command):
        return line(", ".join(files))
    first, _, rest = command.strip().partition("\n")
    return line(f"{first} …" if rest else first)


def _is_brief(key: str, value: object) -> bool:
    if isinstance(value, str):
        fits = len(value) <= _LONGEST_ARGUMENT and "\n" not in value
        return fits and not _CONTENT.search(key) and not is_secret_name(key)
    return isinstance(value, int | float) and not is_secret_name(key)


def of_failure(text: object) -> str | None:
    """The first lines say what went wrong. The rest is output."""
    if not isinstance(text, str):
        return None
    return line(" ".join(redact(mend(text[:_SEARCHED])).strip().split("\n")[:2]))


def hash_input(arguments: Any, key_digest: bytes) -> str:
    """Return a hash of a tool's whole input, or the hash that the hook computed when it spooled.

    It is keyed with `key_digest`, so that it cannot confirm a guess at a redacted secret.
    """
    if isinstance(arguments, dict) and isinstance(arguments.get(INPUT_HASH_FIELD), str):
        return str(arguments[INPUT_HASH_FIELD])
    return hmac.digest(key_digest, json.dumps(arguments, sort_keys=True).encode(), "sha256").hex()


def is_reporting_tool(tool_name: str) -> bool:
    """Return whether `tool_name` is an MCPolly tool with which a model registers or reports."""
    return bool(_REPORTING_TOOL.search(tool_name))


def find_uuid(output: object) -> str | None:
    """Return the first UUID in a tool's `output`, such as the id that register_agent returns."""
    match = _UUID.search(str(output))
    return match[0] if match else None


def find_gemini_failure(tool_name: str | None, output: Mapping[str, Any]) -> str | None:
    """Return the error or nonzero exit code in a Gemini CLI tool's `output`, if there is one."""
    if error := output.get("error"):
        message = error.get("message") if isinstance(error, dict) else error
        return str(message) if type(message) in (str, int) and str(message).strip() else "Failed"
    content = output.get("llmContent") if tool_name == "run_shell_command" else None
    exit_line = _NONZERO_EXIT_CODE.search(content) if isinstance(content, str) else None
    return exit_line[0] if exit_line else None
