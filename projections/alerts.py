"""Alert history, which is also the outbox: what fired, what was held back, and each attempt."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mcpolly.events.alerts import (
    AlertAttempted,
    AlertFired,
    AlertImported,
    AlertRequeued,
    AlertsHeld,
    AlertTested,
    BudgetUnenforceable,
)
from mcpolly.events.database import Sql, listed
from mcpolly.events.event import Recorded
from mcpolly.projections.projection import Projection, Table

DeliveryStatus = Literal["pending", "sent", "failed", "suppressed", "none"]


@dataclass(slots=True)
class Alert:
    position: int
    rule: str
    agent: int | None
    status: DeliveryStatus
    # The event that says what it is about.
    told_from: int
    queued_at: int
    # While it is pending: its place in the queue.
    turn: int | None = None
    attempts: int = 0
    attempt_from: int | None = None
    former_id: str | None = None


class Attempt(NamedTuple):
    alert: int
    position: int


class ErrorAlertRow(NamedTuple):
    """An alert about an error or a failed status, from which a cooldown is restored."""

    rule: str
    agent: int
    fired_at: int
    cause: int


class UnpricedAlertRow(NamedTuple):
    """An alert that a budget cannot be enforced. `model` is 0 if the usage named none."""

    rule: str
    cause: int
    model: int


def subject(record: Recorded) -> int:
    event = record.event
    if type(event) is AlertAttempted or type(event) is AlertRequeued:
        return event.alert
    return event.entry if type(event) is AlertsHeld else record.position


def fold(record: Recorded, alert: Alert | None) -> tuple[object, ...]:
    event, position, at = record.event, record.position, record.at
    if isinstance(event, AlertTested):
        return (Alert(position, record.subject_id, None, "pending", position, at, position),)
    if isinstance(event, AlertsHeld):
        return (Alert(event.entry, event.rule_id, record.key, "suppressed", position, at),)
    if isinstance(event, AlertFired | BudgetUnenforceable):
        return _build_fired_rows(record, event)
    if isinstance(event, AlertImported):
        agent = record.key if record.stream.startswith("agent/") else None
        status: DeliveryStatus = "sent" if event.was_sent else "failed"
        return (
            Alert(position, event.rule_id, agent, status, position, at, former_id=event.former_id),
        )
    assert alert
    if not isinstance(event, AlertAttempted):
        alert.status, alert.turn, alert.queued_at = "pending", position, at
        return (alert,)
    alert.attempts, alert.attempt_from = alert.attempts + 1, position
    if event.outcome != "retrying":
        alert.status, alert.turn = "sent" if event.outcome == "sent" else "failed", None
    return alert, Attempt(alert.position, position)


def _build_fired_rows(
    record: Recorded, event: AlertFired | BudgetUnenforceable
) -> tuple[object, ...]:
    alert = Alert(record.position, event.rule_id, record.key, "none", record.position, record.at)
    if not event.unsent:
        alert.status = "pending"
        alert.turn = record.position
    if isinstance(event, BudgetUnenforceable):
        return alert, UnpricedAlertRow(event.rule_id, event.cause, event.model or 0)
    if event.severity:
        return alert, ErrorAlertRow(event.rule_id, record.key, event.met_at, event.cause)
    return (alert,)


_ERROR_ALERTS = Table("error_alerts", ErrorAlertRow, key="rule, agent, fired_at, cause")
_UNPRICED_ALERTS = Table("unpriced_alerts", UnpricedAlertRow, key="rule, cause")
_ATTEMPTS = Table("alert_attempts", Attempt, key="alert, position")
_ALERTS = Table(
    "alerts",
    Alert,
    key="position",
    indexes=[
        "rule, turn WHERE turn > 0",
        "rule, position",
        "agent, position",
        "status, position",
        "former_id WHERE former_id IS NOT NULL",
    ],
)

ALERTS = Projection(
    "alerts",
    version=2,
    events=(
        AlertFired,
        BudgetUnenforceable,
        AlertsHeld,
        AlertTested,
        AlertRequeued,
        AlertAttempted,
        AlertImported,
    ),
    fold=fold,
    state=_ALERTS,
    subject=subject,
    feeds=(_ATTEMPTS, _ERROR_ALERTS, _UNPRICED_ALERTS),
)


async def latest_alerts(
    sql: Sql, through: int, limit: int, offset: int, **equal: str | int | None
) -> list[Alert]:
    """`equal` names columns, and the values that they must have."""
    given = {column: value for column, value in equal.items() if value is not None}
    conditions = "".join(f" AND {column} = ?" for column in given)
    clauses = f"WHERE position <= ?{conditions} ORDER BY position DESC LIMIT ? OFFSET ?"
    return await _ALERTS.select(sql, clauses, through, *given.values(), limit, offset)


async def next_in_turn(
    sql: Sql, rules: Collection[str], limit: int, passed: Collection[int]
) -> list[Alert]:
    """`passed` holds agents whose alerts must wait, and 0 for tests."""
    others = f"AND coalesce(agent, 0) NOT IN ({listed(passed)})" if passed else ""
    clauses = f"WHERE rule = ? AND turn > 0 {others} ORDER BY turn LIMIT ?"
    found = [it for rule in rules for it in await _ALERTS.select(sql, clauses, rule, limit)]
    return sorted(found, key=lambda it: it.turn or 0)[:limit]


async def queued_before(sql: Sql, rule: str, time: int, limit: int) -> list[Alert]:
    clauses = "WHERE rule = ? AND turn > 0 AND queued_at <= ? LIMIT ?"
    return await _ALERTS.select(sql, clauses, rule, time, limit)


async def latest_attempts(sql: Sql, alert: int, limit: int, offset: int) -> list[int]:
    clauses = "WHERE alert = ? ORDER BY position DESC LIMIT ? OFFSET ?"
    return [it.position for it in await _ATTEMPTS.select(sql, clauses, alert, limit, offset)]


async def fetch_error_alerts(
    database: Sql, rule_id: str, agent_key: int, after_time: int, limit: int
) -> list[ErrorAlertRow]:
    """Return a rule's last `limit` error alerts for an agent after `after_time`, oldest first."""
    clauses = """WHERE rule = ? AND agent = ? AND fired_at > ?
        ORDER BY fired_at DESC, cause DESC LIMIT ?"""
    rows = await _ERROR_ALERTS.select(database, clauses, rule_id, agent_key, after_time, limit)
    return rows[::-1]


async def fetch_unpriced_alerts(
    database: Sql, rule_id: str, min_cause: int
) -> list[UnpricedAlertRow]:
    """Return a rule's alerts about unpriced usage at position `min_cause` or later."""
    return await _UNPRICED_ALERTS.select(
        database, "WHERE rule = ? AND cause >= ?", rule_id, min_cause
    )


async def pending_count(sql: Sql) -> int:
    [(count,)] = await sql.fetch("SELECT count(*) FROM alerts WHERE status = 'pending'")
    return int(count)
