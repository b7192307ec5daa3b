"""The reply with which each coding client's hook event is halted.

`mcpolly hook` imports this while the client waits, so it imports only the standard library.
"""

from collections.abc import Mapping
from typing import Any

END_TURN_INSTRUCTION = "Run no more tools, and end your turn."


def build_halt_reply(
    client: str, payload: Mapping[str, Any], user_message: str, model_message: str
) -> dict[str, Any]:
    """Return the reply that halts `payload`'s event in `client`, or `{}` if no reply can."""
    halt = {"continue": False, "stopReason": user_message}
    match client, payload.get("hook_event_name"):
        case "claude-code", "UserPromptSubmit" | "PostToolUse" | "PostToolBatch":
            return halt
        case "claude-code", "PreToolUse":
            # Without the denial, Claude Code halts only after running the tool.
            return halt | _build_tool_denial(model_message)
        case "codex", "UserPromptSubmit":
            return {"decision": "block", "reason": user_message}
        case "codex", "PreToolUse":
            # With `continue: false`, Codex rejects the reply and runs the tool. It shows the one
            # reason to both the user and the model.
            return _build_tool_denial(f"{user_message} {END_TURN_INSTRUCTION}")
        case "cursor", "beforeSubmitPrompt":
            return {"continue": False, "user_message": user_message}
        case "cursor", "preToolUse" | "subagentStart":
            return {
                "permission": "deny",
                "user_message": user_message,
                "agent_message": model_message,
            }
        case "gemini", "BeforeAgent" | "BeforeTool" | "AfterTool":
            return halt
    return {}


def _build_tool_denial(reason: str) -> dict[str, Any]:
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}
