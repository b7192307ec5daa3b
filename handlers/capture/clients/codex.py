"""Codex. No reply halts a turn, so a stop denies every tool until the model gives up."""

from dataclasses import replace

from mcpolly.handlers.capture import summaries
from mcpolly.handlers.capture.clients import claude_code
from mcpolly.handlers.capture.loose import Fields, number, text
from mcpolly.handlers.capture.sightings import CallSeen, Hook, Logged, LogRecord, Session
from mcpolly.handlers.capture.tokens import usage_seen

NAME = "Codex"


def read_hook(payload: Fields) -> Hook | None:
    if payload.get("hook_event_name") == "Interrupt":
        payload = {**payload, "hook_event_name": "Notification", "notification_type": "idle_prompt"}
    hook = claude_code.read_hook(payload, NAME)
    if hook:
        hook.session = replace(hook.session, has_threads=True)
    return hook


answer = claude_code.answer


def read_log(record: LogRecord) -> Logged | None:
    """A prompt starts nothing: making up a title is a conversation too, and is never ended."""
    get, event = record.attributes.get, record.name.removeprefix("codex.")
    logged = Logged(Session(NAME, text(get("conversation.id"))), f"{event} {record.at}")
    match event:
        case "sse_event" if get("input_token_count") is not None:
            logged.usage = usage_seen(
                *(get("model"), None, record.at),
                tokens=(
                    *(get("input_token_count"), get("output_token_count")),
                    *(get("cached_token_count"), get("cache_write_token_count")),
                ),
            )
        case "api_request" | "sse_event" if failure := summaries.of_failure(get("error.message")):
            logged.error = failure
        # In code mode, `exec` only wraps the calls that its script makes.
        case "tool_result" if get("tool_name") != "exec":
            logged.id += f" {get('call_id')}"
            logged.call = CallSeen(
                *(text(get("call_id")), text(get("tool_name")), get("arguments")),
                status="success" if str(get("success")).lower() == "true" else "error",
                duration_ms=number(get("duration_ms")),
            )
        case "tool_decision" if str(get("source")).lower() == "user":
            logged.step = "allowed"
        case _:
            return None
    return logged
