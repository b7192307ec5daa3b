"""Cursor. It has no telemetry to send, and no file for a user's rules."""

from pathlib import Path

from mcpolly.connect.setup import Setup

FOLDER = ".cursor"
_EVENTS = """
    sessionStart beforeSubmitPrompt preToolUse postToolUse postToolUseFailure subagentStart
    subagentStop stop sessionEnd
"""
_RULE = "---\ndescription: Report progress and errors to MCPolly\nalwaysApply: true\n---\n"


def folder() -> Path:
    return Path.home() / FOLDER


def set_up(setup: Setup) -> None:
    settings = setup.project / FOLDER if setup.project else setup.folder
    setup.open(settings / "mcp.json").put(["mcpServers", "mcpolly"], setup.server())
    hooks = setup.open(settings / "hooks.json")
    hooks.default("version", 1)
    for event in _EVENTS.split():
        hooks.hook(event, {"command": setup.hook_command(), "timeout": 5})
    if setup.project:
        setup.instruct(settings / "rules" / "mcpolly.mdc", _RULE)
    else:
        setup.notes.append(
            "Cursor keeps a user's rules in its own settings. For steadier reports, paste the "
            f"instructions from {setup.connection.url}/setup there."
        )
