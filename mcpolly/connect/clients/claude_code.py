"""Claude Code. For a project it has personal files, which are not meant to be committed."""

import os
from pathlib import Path

from mcpolly.connect.document import Document
from mcpolly.connect.setup import Setup, folder_from, repository_of
from mcpolly.web.clients import remote_server

FOLDER = ".claude"
APPROVED_TOOLS = (
    *("register_agent", "post_status", "post_error", "post_tool_call", "post_usage"),
    *("check_stop_signal", "list_agents", "get_agent_activity"),
    *("search_embeddings", "list_embedding_sources"),
    *("find_skill", "get_skill", "complete_skill"),
)
_EVENTS = """
    SessionStart UserPromptSubmit PreToolUse PermissionRequest Notification PostToolUse
    PostToolUseFailure PostToolBatch SubagentStart SubagentStop Stop StopFailure SessionEnd
"""


def folder() -> Path:
    return folder_from("CLAUDE_CONFIG_DIR", Path.home() / FOLDER)


def set_up(setup: Setup) -> None:
    state = setup.open(folder_from("CLAUDE_CONFIG_DIR", Path.home()) / ".claude.json")
    if project := setup.project:
        scope = ["projects", (repository_of(project) or project).as_posix()]
        settings = setup.open(project / FOLDER / "settings.local.json")
        setup.instruct(project / "CLAUDE.local.md")
    else:
        scope = []
        settings = setup.open(setup.folder / "settings.json")
        setup.instruct(setup.folder / "CLAUDE.md")
    state.put([*scope, "mcpServers", "mcpolly"], remote_server(setup.client, *setup.connection))
    setup.hook_groups(settings, _EVENTS, timeout=5)
    for tool in APPROVED_TOOLS:
        settings.add(["permissions", "allow"], f"mcp__mcpolly__{tool}")
    _telemetry(setup, settings)
    if settings.get("disableAllHooks"):
        setup.notes.append(f"No hook runs while disableAllHooks is set in {settings.path}.")


def _telemetry(setup: Setup, settings: Document) -> None:
    own = {name: it for name, it in settings.table("env").items() if name.startswith("OTEL_")}
    variables = dict(os.environ) | own
    # Any exporter counts: they share one switch, and the headers of one go to all.
    in_use = [
        name
        for name, value in sorted(variables.items())
        if name.startswith("OTEL_") and "EXPORTER" in name and value not in ("", "none")
    ]
    in_use += ["otelHeadersHelper"] if settings.get("otelHeadersHelper") else []
    endpoint = variables.get("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT")
    if setup.may_have_telemetry(own, endpoint, in_use):
        for name, value in {
            "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
            "OTEL_LOGS_EXPORTER": "otlp",
            "OTEL_LOG_USER_PROMPTS": "0",
            "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL": "http/protobuf",
            "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": setup.logs_url,
            "OTEL_EXPORTER_OTLP_LOGS_HEADERS": f"Authorization=Bearer {setup.connection.key}",
        }.items():
            settings.put(["env", name], value)
