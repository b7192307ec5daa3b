"""Stop requests: their deliveries, and how each one ended."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from mcpolly.events.agents import State
from mcpolly.events.database import Sql
from mcpolly.events.event import Event, Recorded
from mcpolly.events.stops import (
    Resumed,
    StopAcknowledged,
    StopCancelled,
    StopDelivered,
    StopDeliveryFailed,
    StopExpired,
    StopLifted,
    StoppedSessionEnded,
    StopRequested,
    StopResolved,
)
from mcpolly.projections.projection import Projection, Rewrite, Table

StopStatus = Literal["pending", "acknowledged", "cancelled", "expired"]

ENDINGS: dict[type[Event], StopStatus] = {
    StopAcknowledged: "acknowledged",
    StopCancelled: "cancelled",
    StopLifted: "cancelled",
    StopExpired: "expired",
}


@dataclass(slots=True)
class Stop:
    position: int
    agent: int
    requested_at: int
    status: StopStatus = "pending"
    # The earliest delivery that has not been retracted.
    delivered_at: int | None = None
    resolved_at: int | None = None
    # The agent's state when the request ceased to be pending.
    resolved_state: State | None = None
    resumed_at: int | None = None
    # When the session ended, unless a later delivery shows that it was reopened.
    session_ended_at: int | None = None


class Delivery(NamedTuple):
    request: int
    at: int
    position: int
    agent_id: str
    # Empty for a delivery that cannot be retracted.
    delivery_key: str


def subject(record: Recorded) -> int:
    return getattr(record.event, "request", record.position)


def fold(record: Recorded, stop: Stop | None) -> tuple[object, ...]:
    if stop is None:
        return (Stop(record.position, record.key, record.at),)
    event, at = record.event, record.at
    match event:
        case StopDelivered():
            stop.delivered_at = min(at, stop.delivered_at or at)
            if stop.session_ended_at and stop.session_ended_at < at:
                stop.session_ended_at = None
            delivery_key = event.delivery_key or ""
            return stop, Delivery(
                stop.position, at, record.position, record.subject_id, delivery_key
            )
        case StopDeliveryFailed():
            stop.delivered_at = event.delivered_at
            statement = "DELETE FROM {} WHERE request = ? AND position = ?"
            return stop, Rewrite(Delivery, statement, (stop.position, event.delivery))
        case StoppedSessionEnded():
            stop.session_ended_at = at
        case StopResolved() if stop.status == "pending":
            stop.status = ENDINGS[type(event)]
            stop.resolved_at = at
            stop.resolved_state = event.state
    if isinstance(event, Resumed | StopLifted):
        stop.resumed_at = at
    return (stop,)


_STOPS = Table("stops", Stop, key="position", indexes=["agent, position", "status, requested_at"])
_DELIVERIES = Table(
    "stop_deliveries", Delivery, key="request, at, position", indexes=["delivery_key, request"]
)

STOPS = Projection(
    "stops",
    version=2,
    events=(
        StopRequested,
        StopDelivered,
        StopDeliveryFailed,
        StoppedSessionEnded,
        Resumed,
        *ENDINGS,
    ),
    fold=fold,
    state=_STOPS,
    subject=subject,
    feeds=(_DELIVERIES,),
)


async def latest_stop(sql: Sql, agent: int) -> Stop | None:
    found = await _STOPS.select(sql, "WHERE agent = ? ORDER BY position DESC LIMIT 1", agent)
    return found[0] if found else None


async def expiring_stops(sql: Sql, requested_by: int, limit: int) -> list[Stop]:
    """A request to an agent with hooks waits for the next one, however long that takes."""
    clauses = """WHERE status = 'pending' AND requested_at <= ? AND NOT EXISTS (
        SELECT 1 FROM agents WHERE key = agent AND followed_by = 'hooks') LIMIT ?"""
    return await _STOPS.select(sql, clauses, requested_by, limit)


async def find_delivery(
    sql: Sql, delivery_key: str | None, request: int | None = None
) -> Delivery | None:
    """Return a delivery with `delivery_key`, of the request at position `request` or of any."""
    request_filter = "" if request is None else f"AND request = {request:d}"
    clauses = f"WHERE delivery_key = ? {request_filter} LIMIT 1"
    deliveries = await _DELIVERIES.select(sql, clauses, delivery_key or "")
    return deliveries[0] if deliveries else None


async def list_deliveries(sql: Sql, request: int, limit: int) -> list[Delivery]:
    """Return the earliest `limit` deliveries of the request at position `request`."""
    clauses = "WHERE request = ? ORDER BY at, position LIMIT ?"
    return await _DELIVERIES.select(sql, clauses, request, limit)
