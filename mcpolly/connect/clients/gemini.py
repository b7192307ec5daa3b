"""Gemini CLI."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from mcpolly.connect.document import Document
from mcpolly.connect.setup import Setup, folder_from

FOLDER = ".gemini"
_EVENTS = "SessionStart BeforeAgent BeforeTool AfterTool Notification AfterAgent SessionEnd"
# These win over the settings, so telemetry would go where they point.
_VARIABLES = (
    "GEMINI_TELEMETRY_OTLP_ENDPOINT",
    "GEMINI_TELEMETRY_OUTFILE",
    "GEMINI_TELEMETRY_TARGET",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
)


def folder() -> Path:
    return folder_from("GEMINI_CLI_HOME", Path.home()) / FOLDER


def set_up(setup: Setup) -> None:
    place = setup.project / FOLDER if setup.project else setup.folder
    settings = setup.open(place / "settings.json")
    settings.put(["mcpServers", "mcpolly"], setup.server())
    setup.hook_groups(settings, _EVENTS, timeout=5000)
    _telemetry(setup, settings)
    # A user may have it read AGENTS.md, say, in place of its own.
    names = settings.get("context", "fileName") or "GEMINI.md"
    name = Path(str(names[0] if isinstance(names, list) else names)).name
    setup.instruct((setup.project or setup.folder) / name)
    setup.notes.append("Gemini CLI runs hooks only in folders that you have trusted.")


def _telemetry(setup: Setup, settings: Document) -> None:
    own = settings.table("telemetry")
    variables = [it for it in _VARIABLES if os.environ.get(it)]
    in_use = [f"telemetry.{it}" for it in ("enabled", "otlpEndpoint", "outfile") if own.get(it)]
    endpoint = None if variables else re.sub("://[^/]*@", "://", str(own.get("otlpEndpoint")))
    if setup.may_have_telemetry(own, endpoint, in_use + variables):
        # A project or a variable can override the endpoint and would inherit the headers. A key
        # in the URL is overridden with it.
        credentials = f"mcpolly:{quote(setup.connection.key, safe='')}"
        for name, value in {
            "enabled": True,
            "target": "local",
            "otlpProtocol": "http",
            "otlpEndpoint": setup.connection.url.replace("://", f"://{credentials}@", 1),
            "otlpHeaders": {},
            "logPrompts": False,
        }.items():
            settings.put(["telemetry", name], value)
