"""Gemini CLI. Its calls have no ids, and its hooks do not mark a subagent's."""

from typing import Any

from mcpolly.handlers.capture import summaries
from mcpolly.handlers.capture.loose import Fields, fields, number, text
from mcpolly.handlers.capture.sightings import CallSeen, Hook, Logged, LogRecord, Orders, Session
from mcpolly.handlers.capture.tokens import usage_seen

NAME = "Gemini CLI"


def read_hook(payload: Fields) -> Hook | None:
    get = payload.get
    session = Session(NAME, text(get("session_id")), text(get("cwd")))
    call = CallSeen(None, text(get("tool_name")), get("tool_input"))
    match get("hook_event_name"):
        case "SessionStart":
            return Hook("start", session, can_tell=True)
        case "BeforeAgent":
            return Hook("prompt", session, get("prompt"), can_tell=True)
        case "BeforeTool":
            return Hook("tool_start", session, calls=[call])
        case "AfterTool":
            call.result = fields(get("tool_response"))
            call.failure = summaries.find_gemini_failure(call.tool, call.result)
            call.status = "error" if call.failure else "success"
            return Hook("tool_end", session, calls=[call], can_tell=True)
        case "Notification":
            return Hook("notice", session, get("message"))
        case "AfterAgent":
            return Hook("turn_end", session, get("prompt_response"), can_tell=True)
        case "SessionEnd":
            return Hook("end", session)
    return None


def answer(payload: Fields, hook: Hook, orders: Orders) -> dict[str, Any]:
    if not orders.tell:
        return {}
    if hook.step == "turn_end":
        return {"decision": "deny", "reason": orders.tell}
    event = payload["hook_event_name"]
    return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": orders.tell}}


def read_log(record: LogRecord) -> Logged | None:
    """Its records of tool calls are passed over: they could not be matched with its hooks'."""
    get, event = record.attributes.get, record.name.removeprefix("gemini_cli.")
    told_by = (event, record.at, get("prompt_id"), get("duration_ms"))
    logged = Logged(Session(NAME, text(get("session.id"))), str(told_by))
    match event:
        case "user_prompt":
            logged.step = "prompt"
        case "api_response":
            # Thinking is billed as output, and counted apart from it.
            output = sum(number(get(f"{it}_token_count")) or 0 for it in ("output", "thoughts"))
            logged.usage = usage_seen(
                *(get("model"), None, record.at),
                tokens=(get("input_token_count"), output, get("cached_content_token_count"), 0),
            )
        case "api_error" if get("error.type") != "AbortError":
            failure = summaries.of_failure(get("error.message") or get("error"))
            logged.error = failure or "A request to the model failed"
        case _:
            return None
    return logged
