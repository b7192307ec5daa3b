"""Cursor. No reply halts a turn, so a stop denies every tool. It sends no telemetry."""

from dataclasses import replace
from typing import Any

from mcpolly.handlers.capture.loose import Fields, number, text
from mcpolly.handlers.capture.sightings import CallSeen, Hook, Orders, Session

NAME = "Cursor"


def read_hook(payload: Fields) -> Hook | None:
    get, roots = payload.get, payload.get("workspace_roots")
    folder = text(roots[0] if roots and isinstance(roots, list) else get("cwd"))
    session = Session(NAME, text(get("conversation_id") or get("session_id")), folder)
    subagent = replace(
        session,
        id=text(get("parent_conversation_id")) or session.id,
        subagent_id=text(get("subagent_id")),
        subagent_type=text(get("subagent_type")),
    )
    call = CallSeen(
        *(text(get("tool_use_id")), text(get("tool_name")), get("tool_input")),
        duration_ms=number(get("duration")),
    )
    match get("hook_event_name"):
        case "sessionStart":
            return Hook("start", session, can_tell=True)
        case "beforeSubmitPrompt":
            return Hook("prompt", session, get("prompt"))
        case "preToolUse":
            return Hook("tool_start", session, calls=[call])
        case "postToolUse":
            call.status, call.result = "success", get("tool_output")
            return Hook("tool_end", session, calls=[call], can_tell=True)
        case "postToolUseFailure":
            call.status = "timeout" if get("failure_type") == "timeout" else "error"
            call.failure = text(get("error_message"))
            return Hook("tool_end", session, calls=[call])
        case "subagentStart" if subagent.subagent_id:
            return Hook("start", subagent, get("task"))
        case "subagentStop" if subagent.subagent_id:
            return Hook("turn_end", subagent, get("summary"))
        case "stop" if get("status") == "error":
            return Hook("turn_failed", session)
        case "stop":
            return Hook("turn_end", session, can_tell=get("status") == "completed")
        case "sessionEnd":
            return Hook("end", session)
    return None


def answer(payload: Fields, hook: Hook, orders: Orders) -> dict[str, Any]:
    if orders.tell:
        return {
            "followup_message" if hook.step == "turn_end" else "additional_context": orders.tell
        }
    return {}
