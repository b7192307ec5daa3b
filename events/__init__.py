"""The log: event types, their storage, and the hash chain that proves them."""

# Importing a module declares its event types.
from mcpolly.events import (
    access,
    agents,
    alerts,
    capture,
    conversations,
    erasure,
    errors,
    knowledge,
    messages,
    retention,
    silence,
    skills,
    stops,
    upkeep,
    usage,
)

__all__ = [
    "access",
    "agents",
    "alerts",
    "capture",
    "conversations",
    "erasure",
    "errors",
    "knowledge",
    "messages",
    "retention",
    "silence",
    "skills",
    "stops",
    "upkeep",
    "usage",
]
