"""Codex CLI."""

from pathlib import Path

from mcpolly.connect import files
from mcpolly.connect.document import Document
from mcpolly.connect.setup import Setup, folder_from

FOLDER = ".codex"
_EVENTS = """
    SessionStart UserPromptSubmit PreToolUse PermissionRequest PostToolUse SubagentStart
    SubagentStop Stop Interrupt SessionEnd
"""


def folder() -> Path:
    return folder_from("CODEX_HOME", Path.home() / FOLDER)


def set_up(setup: Setup) -> None:
    settings = setup.project / FOLDER if setup.project else setup.folder
    config = setup.open(settings / "config.toml")
    config.put(["mcp_servers", "mcpolly"], setup.server())
    setup.hook_groups(setup.open(settings / "hooks.json"), _EVENTS, timeout=3)
    _telemetry(setup, config)
    # Codex reads only one of the two.
    override = (setup.project or setup.folder) / "AGENTS.override.md"
    overridden = files.read(override).text.strip()
    setup.instruct(override if overridden else override.with_name("AGENTS.md"))
    setup.notes.append(
        "Codex skips new hooks without a word until you trust them: start it and run /hooks."
        + (" It must trust the project too." if setup.project else "")
    )


def _telemetry(setup: Setup, config: Document) -> None:
    in_use = [] if config.get("otel", "exporter") in (None, "none") else ["otel.exporter"]
    endpoint = config.get("otel", "exporter", "otlp-http", "endpoint")
    if setup.may_have_telemetry(config.table("otel"), endpoint, in_use):
        exporter = {
            "endpoint": setup.logs_url,
            "protocol": "binary",
            "headers": setup.authorization,
        }
        config.put(["otel", "log_user_prompt"], False)
        config.put(["otel", "exporter"], {"otlp-http": exporter})
        # Otherwise every tool's output is exported.
        config.put(["otel", "tool_result", "max_bytes"], 0)
