"""Reduce a payload to what the server would store of it, before it is written to the spool.

The server stores the same events for the result as for the original. This module imports the
server's own summaries, which is slow, so only a hook that must spool imports it.
"""

from typing import Any

from mcpolly.events import secrets
from mcpolly.events.redaction import redact_json
from mcpolly.handlers.capture import summaries

# The server derives agent and call ids from these, so redacting one could split a session.
ID_FIELDS = (
    *("session_id", "conversation_id", "parent_conversation_id"),
    *("agent_id", "subagent_id", "tool_use_id"),
)
METADATA_FIELDS = (
    *("hook_event_name", "cwd", "workspace_roots", "agent_type", "subagent_type", "tool_name"),
    *("source", "status", "notification_type", "failure_type", "duration", "duration_ms"),
)
TEXT_FIELDS = (
    *("prompt", "task", "message", "error_details"),
    *("last_assistant_message", "prompt_response", "summary"),
)
FAILURE_FIELDS = ("error", "error_message")
OUTPUT_FIELDS = ("tool_response", "tool_output")


def minimize_payload(client: str, payload: dict[str, Any], key: str) -> dict[str, Any]:
    """Return the fields of `payload` that the server reads, redacted and summarized.

    `key` is the connection's key, with which a tool's whole input is hashed.
    """
    tool_name = str(payload.get("tool_name"))
    # The error of a failed turn is stored as a text, not as a tool's failure.
    is_turn_failure = payload.get("hook_event_name") == "StopFailure"
    minimized: dict[str, Any] = {}
    for name, value in payload.items():
        if name in ID_FIELDS:
            minimized[name] = value
        elif name in METADATA_FIELDS:
            minimized[name] = redact_json(value)
        elif name in TEXT_FIELDS or (name == "error" and is_turn_failure):
            minimized[name] = summaries.line(value)
        elif name in FAILURE_FIELDS:
            minimized[name] = value if type(value) is int else summaries.of_failure(value)
        elif name in OUTPUT_FIELDS:
            minimized[name] = _minimize_output(client, tool_name, value)
        elif name == "tool_input" and value is not None:
            minimized[name] = _minimize_input(tool_name, value, key)
        elif name == "tool_calls" and isinstance(value, list):
            calls = (call for call in value if isinstance(call, dict))
            minimized[name] = [minimize_payload(client, call, key) for call in calls]
    return minimized


def _minimize_input(tool_name: str, tool_input: Any, key: str) -> dict[str, Any]:
    minimized = {
        "command": summaries.of_input(tool_input),
        summaries.INPUT_HASH_FIELD: summaries.hash_input(tool_input, secrets.digest(key)),
    }
    if summaries.is_reporting_tool(tool_name) and isinstance(tool_input, dict):
        minimized |= redact_json({name: tool_input.get(name) for name in ("agent_id", "name")})
    return minimized


def _minimize_output(client: str, tool_name: str, output: Any) -> dict[str, Any]:
    minimized: dict[str, Any] = {}
    if tool_name.endswith("register_agent"):
        minimized["id"] = summaries.find_uuid(output)
    if not isinstance(output, dict):
        return minimized
    if client != "gemini" and output.get("agentId"):
        # The result of a subagent.
        minimized["agentId"] = output["agentId"]
        minimized |= redact_json({name: output.get(name) for name in ("agentType", "status")})
    if client == "gemini" and (failure := summaries.find_gemini_failure(tool_name, output)):
        minimized["error"] = {"message": summaries.of_failure(failure)}
    return minimized
