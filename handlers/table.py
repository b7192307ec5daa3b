"""Every operation there is. The doors are built from this list."""

from typing import Any

from mcpolly.handlers import (
    activity,
    agents,
    audit,
    batch,
    erasure,
    errors,
    exports,
    fleet,
    keys,
    listeners,
    logins,
    messages,
    replay,
    reports,
    retention,
    runs,
    search,
    stops,
    upkeep,
    usage,
)
from mcpolly.handlers.alerts import backtest, history, rules
from mcpolly.handlers.assistant import asking
from mcpolly.handlers.assistant import reading as conversations
from mcpolly.handlers.capture import hooks, logs, spans
from mcpolly.handlers.knowledge import documents, indexing, retrieval, spawning
from mcpolly.handlers.operation import Operation
from mcpolly.handlers.skills import history as skill_history
from mcpolly.handlers.skills import publishing, reading, using

_MODULES = (
    *(reports, usage, batch, agents, fleet, activity, runs, replay, errors, search, stops),
    *(messages, hooks, spans, logs),
    *(rules, backtest, history),
    *(indexing, documents, retrieval, spawning),
    *(reading, using, publishing, skill_history, listeners),
    *(asking, conversations),
    *(audit, exports, erasure, retention, keys, logins, upkeep),
)

OPERATIONS: tuple[Operation[Any], ...] = tuple(
    declared
    for module in _MODULES
    for declared in vars(module).values()
    if isinstance(declared, Operation) and declared.function.__module__ == module.__name__
)
