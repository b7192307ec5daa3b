"""Agents that stop reporting, and come back. The stream is the agent's."""

from typing import Literal

from mcpolly.events.agents import State
from mcpolly.events.event import Event, event


@event("agent.went_silent")
class WentSilent(Event):
    """A working agent sent nothing for longer than its heartbeat."""

    # Its last event, or the server's start if that is later.
    quiet_since: int
    # It has not been heard since a restore or an import, so this is no news.
    historic: Literal[True] | None = None


@event("agent.came_back")
class CameBack(Event):
    """A silent agent sent a report that names no state, which leaves it in `state`."""

    state: State
