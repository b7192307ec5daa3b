"""Claude Code. Codex has taken its hooks' format, with fewer events."""

from dataclasses import replace
from typing import Any

from mcpolly.events.refusals import TooLarge
from mcpolly.events.usage import DOLLAR
from mcpolly.handlers.capture import summaries
from mcpolly.handlers.capture.loose import Fields, fields, number, text
from mcpolly.handlers.capture.sightings import (
    NO_RESULT,
    CallSeen,
    Hook,
    Logged,
    LogRecord,
    Orders,
    Session,
)
from mcpolly.handlers.capture.tokens import usage_seen
from mcpolly.handlers.usage import MAX_DOLLARS

NAME = "Claude Code"
_WAITS = (None, "permission_prompt", "elicitation_dialog")

_MAX_BATCH_CALLS = 1000


def read_hook(payload: Fields, client: str = NAME) -> Hook | None:
    get = payload.get
    session = Session(
        *(client, text(get("session_id")), text(get("cwd"))),
        *(text(get("agent_id")), text(get("agent_type"))),
        sends_call_ids=True,
    )
    call = _call(payload)
    match get("hook_event_name"):
        case "SessionStart" if get("source") != "compact":
            return Hook("start", session, can_tell=True)
        case "SubagentStart" if session.subagent_id:
            return Hook("start", session)
        case "UserPromptSubmit":
            return Hook("prompt", session, get("prompt"), can_tell=True)
        case "PreToolUse":
            return Hook("tool_start", session, calls=[call], can_tell=True)
        case "PermissionRequest":
            return Hook("permission", session, calls=[call])
        case "PostToolUse":
            call.status, call.result = "success", get("tool_response")
            ends = _subagent_ended(session, fields(call.result))
            return Hook("tool_end", session, calls=[call], can_tell=True, ends=ends)
        case "PostToolUseFailure":
            call.status, call.failure = "error", text(get("error"))
            return Hook("tool_end", session, calls=[call], can_tell=True)
        case "PostToolBatch" if isinstance(batch := get("tool_calls"), list):
            return Hook("tool_end", session, calls=_unanswered(batch))
        case "Notification" if get("notification_type") == "idle_prompt":
            return Hook("idle", session)
        case "Notification" if get("notification_type") in _WAITS:
            return Hook("notice", session, get("message"))
        # Its own helpers, such as the one that suggests a prompt, have no type.
        case "SubagentStop" if not (session.subagent_id and session.subagent_type):
            return None
        case "Stop" | "SubagentStop":
            return Hook("turn_end", session, get("last_assistant_message"), can_tell=True)
        case "StopFailure":
            why = get("error_details") or get("last_assistant_message") or get("error")
            return Hook("turn_failed", session, why)
        case "SessionEnd":
            return Hook("end", session)
    return None


def _call(told: Fields) -> CallSeen:
    return CallSeen(
        text(told.get("tool_use_id")),
        text(told.get("tool_name")),
        told.get("tool_input"),
        duration_ms=number(told.get("duration_ms")),
    )


def _subagent_ended(session: Session, result: Fields) -> Session | None:
    """A subagent that is halted sends no hook of its own to say so."""
    subagent_id, kind = text(result.get("agentId")), text(result.get("agentType"))
    if subagent_id and kind and result.get("status") == "completed":
        return replace(session, subagent_id=subagent_id, subagent_type=kind)
    return None


def _unanswered(batch: list[Any]) -> list[CallSeen]:
    """Only a batch shows a denied call. It shows the others too, with output that is not kept."""
    if len(batch) > _MAX_BATCH_CALLS:
        raise TooLarge(f"tool_calls has {len(batch):,} entries; the limit is {_MAX_BATCH_CALLS:,}.")
    calls = [call for told in batch if (call := _call(fields(told))).id]
    for call in calls:
        call.failure = NO_RESULT
    return calls


def answer(payload: Fields, hook: Hook, orders: Orders) -> dict[str, Any]:
    if not orders.tell:
        return {}
    if hook.step == "turn_end":
        return {"decision": "block", "reason": orders.tell}
    event = payload["hook_event_name"]
    return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": orders.tell}}


def read_log(record: LogRecord) -> Logged | None:
    get, event = record.attributes.get, record.name.removeprefix("claude_code.")
    subagent_type = text(get("agent.name") or get("agent_type"))
    session = Session(NAME, text(get("session.id")), None, text(get("agent_id")), subagent_type)
    logged = Logged(session, f"{event} {record.at} {get('event.sequence')} {get('request_id')}")
    call = CallSeen(text(get("tool_use_id")), text(get("tool_name")))
    match event:
        case "user_prompt":
            logged.step = "prompt"
        case "api_request":
            most = MAX_DOLLARS * DOLLAR
            cost = number(get("cost_usd_micros"), most) or number(get("cost_usd"), most, DOLLAR)
            logged.usage = usage_seen(
                *(get("model"), None, record.at),
                tokens=(
                    *(get("input_tokens"), get("output_tokens")),
                    *(get("cache_read_tokens"), get("cache_creation_tokens")),
                ),
                cost_micros=cost,
                input_has_cache=False,
            )
        case "api_error":
            logged.error = summaries.of_failure(get("error")) or "A request to the model failed"
        case "tool_result":
            call.status = "success" if str(get("success")).lower() == "true" else "error"
            call.duration_ms, call.failure = number(get("duration_ms")), text(get("error_type"))
            logged.call = call
        case "tool_decision" if get("decision") == "reject":
            by_hook = get("source") == "hook"
            call.status, call.failure = "error", None if by_hook else "Denied"
            logged.call, logged.step = call, "halted" if by_hook else None
        case "tool_decision" if str(get("source")).startswith("user"):
            logged.step = "allowed"
        case "subagent_completed" if session.subagent_id:
            logged.step = "subagent_end"
        case _:
            return None
    return logged
