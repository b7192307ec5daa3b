"""Requests that an agent stop, and how they end. The stream is the agent's."""

from dataclasses import dataclass
from typing import Any, Literal

from mcpolly.events.agents import ENDS_A_RUN, State
from mcpolly.events.event import Event, Text, event

# If a request expires with the agent in any other state, the agent has ignored it.
INACTIVE_STATES = ("offline", *ENDS_A_RUN)


@event("agent.stop_requested")
class StopRequested(Event):
    """Someone asked an agent to stop."""

    former_id: str | None = None
    # An agent's key asked. Those may send no message, so no hook puts the reason before a model.
    by_agent: Literal[True] | None = None
    reason: Text = None
    requested_by: Text = None


@event("agent.stop_delivered", version=2)
class StopDelivered(Event):
    """The request at position `request` went out in a reply to the agent, or to a subagent."""

    request: int
    # A digest of the idempotency key of the hook request that was denied.
    delivery_key: str | None = None

    @classmethod
    def upcast(cls, version: int, fields: dict[str, Any]) -> dict[str, Any]:
        return fields


@event("agent.stop_delivery_failed")
class StopDeliveryFailed(Event):
    """The reply recorded at position `delivery` did not reach the hook."""

    request: int
    delivery: int
    # The time of the request's earliest remaining delivery, if there is one.
    delivered_at: int | None = None


@dataclass(slots=True, kw_only=True)
class StopResolved(Event):
    """The request at position `request` is no longer pending, and leaves the agent in `state`."""

    request: int
    state: State


@event("agent.stop_acknowledged")
class StopAcknowledged(StopResolved):
    """The agent stopped or completed while a request was pending."""


@event("agent.stop_cancelled")
class StopCancelled(StopResolved):
    """A pending request was withdrawn."""


@event("agent.stop_expired")
class StopExpired(StopResolved):
    """The agent did not obey a request in time."""

    # Its last event, or the server's start if that is later.
    quiet_since: int
    # It has not been heard since a restore or an import, so this is no news.
    historic: Literal[True] | None = None


@event("agent.stop_lifted")
class StopLifted(StopResolved):
    """A person resumed an agent whose stop request was pending or acknowledged."""


@event("agent.stopped_session_ended")
class StoppedSessionEnded(Event):
    """A session ended while the stop request at position `request` was in effect."""

    request: int


@event("agent.resumed")
class Resumed(Event):
    """A prompt lifted the stop request at position `request`. Only older logs have this event."""

    request: int
