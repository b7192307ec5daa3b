"""Alert history: what fired or was held back, each attempt to deliver it, and sending it again."""

from typing import Annotated

from mcpolly.events.agents import Severity, State
from mcpolly.events.alerts import AlertAttempted, AlertRequeued, Outcome, rule_stream
from mcpolly.events.log import Log
from mcpolly.events.refusals import Conflict, NotFound
from mcpolly.events.text import Reference, quote
from mcpolly.events.times import rfc3339
from mcpolly.handlers.alerts.notices import Notice, notices
from mcpolly.handlers.alerts.rules import Queued
from mcpolly.handlers.arguments import MAX_NUMBER, Arguments, Count, Feed, Model, one_of
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.lookup import find_agent
from mcpolly.handlers.operation import ADMINS, VIEWERS, operation
from mcpolly.projections.alerts import (
    ALERTS,
    Alert,
    DeliveryStatus,
    latest_alerts,
    latest_attempts,
)
from mcpolly.projections.rules import RULES


class Told(Model):
    agent_id: str | None
    agent_name: str
    condition: str
    summary: str
    # The agent's own words, or else the summary.
    message: str
    state: State | None
    severity: Severity | None
    # For an alert, how many were held back before it. For a suppressed entry, how many it counts.
    held_back: int
    # The position of the event that met the rule.
    cause: int | None
    created_at: str


def told(notice: Notice) -> Told:
    return Told(
        agent_id=notice.agent_id,
        agent_name=notice.agent_name,
        condition=notice.condition,
        summary=notice.headline,
        message=notice.words or notice.headline,
        state=notice.state,
        severity=notice.severity,
        held_back=notice.held,
        cause=notice.cause,
        created_at=rfc3339(notice.time),
    )


class AlertView(Told):
    id: str
    position: int
    alert_rule_id: str
    rule_name: str
    delivery_status: DeliveryStatus
    attempts: int
    # Why the latest attempt failed.
    failure: str | None


async def _views(log: Log, alerts: list[Alert]) -> list[AlertView]:
    found = await notices(log, await log.load(it.told_from for it in alerts))
    failures = await log.texts("cause", (it.attempt_from for it in alerts))
    return [
        AlertView(
            **dict(told(notice)),
            id=alert.former_id or log.id_at(alert.position),
            position=alert.position,
            alert_rule_id=alert.rule,
            rule_name=notice.rule_name,
            delivery_status=alert.status,
            attempts=alert.attempts,
            failure=failures.get(alert.attempt_from),
        )
        for alert, notice in zip(alerts, found, strict=True)
    ]


class HistoryFeed(Feed):
    alert_rule_id: Reference | None = None
    agent_id: Reference | None = None
    delivery_status: Annotated[DeliveryStatus, one_of(DeliveryStatus)] | None = None
    # A position: pages that start from one stay put as alerts arrive.
    through: Count = MAX_NUMBER


@operation(VIEWERS, route="GET /alerts/history")
async def list_alerts(context: Context, given: HistoryFeed) -> list[AlertView]:
    """List alerts, and counts of what pauses held back, latest first."""
    alerts = await latest_alerts(
        *(context.log.database, given.through, given.limit, given.offset),
        rule=given.alert_rule_id and given.alert_rule_id.lower(),
        agent=(await find_agent(context, given.agent_id)).key if given.agent_id else None,
        status=given.delivery_status,
    )
    return await _views(context.log, alerts)


class OneAlert(Arguments):
    alert_id: Reference


async def _find_alert(context: Context, alert_id: str) -> Alert:
    position = context.log.position_of(alert_id.lower())
    if position and (alert := await context.get(ALERTS, position)):
        return alert
    if imported := await latest_alerts(context.sql(ALERTS), MAX_NUMBER, 1, 0, former_id=alert_id):
        return imported[0]
    raise NotFound(f"No alert has the id {quote(alert_id)}.")


@operation(VIEWERS, route="GET /alerts/history/{alert_id}")
async def get_alert(context: Context, given: OneAlert) -> AlertView:
    """Get one alert."""
    [view] = await _views(context.log, [await _find_alert(context, given.alert_id)])
    return view


class AttemptFeed(Feed, OneAlert):
    pass


class AttemptView(Model):
    position: int
    outcome: Outcome
    cause: str | None
    created_at: str


@operation(VIEWERS, route="GET /alerts/history/{alert_id}/attempts")
async def list_attempts(context: Context, given: AttemptFeed) -> list[AttemptView]:
    """List the attempts to deliver an alert, latest first."""
    log, alert = context.log, await _find_alert(context, given.alert_id)
    positions = await latest_attempts(log.database, alert.position, given.limit, given.offset)
    return [
        AttemptView(
            position=record.position,
            outcome=attempt.outcome,
            cause=attempt.cause,
            created_at=rfc3339(record.at),
        )
        for record in await log.load(positions)
        if isinstance(attempt := record.event, AlertAttempted)
    ]


@operation(ADMINS, route="POST /alerts/history/{alert_id}/redeliver")
async def redeliver_alert(change: Change, given: OneAlert) -> Queued:
    """Send an alert again, with the same id, to the URL that its rule has now."""
    alert = await _find_alert(change, given.alert_id)
    if alert.status == "suppressed":
        raise Conflict("This entry counts what a pause held back. It has nothing to send.")
    if alert.status == "none":
        raise Conflict("This alert's rule had no webhook_url, so there was nothing to send.")
    rule = await change.get(RULES, alert.rule)
    if rule is None or rule.deleted_at:
        raise Conflict("This alert's rule has been deleted, so there is nowhere to send it.")
    await change.append(rule_stream(rule.id), AlertRequeued(alert=alert.position))
    return Queued(id=alert.former_id or change.log.id_at(alert.position))
