"""Try a rule on the recent past, with the matcher that runs live. Nothing is stored or sent."""

from collections import deque
from typing import Annotated

from mcpolly.events.agents import agent_stream
from mcpolly.events.alerts import AlertsHeld, RuleCreated, rule_stream
from mcpolly.events.event import SERVER, Recorded
from mcpolly.events.expiry import find_last_expired
from mcpolly.events.log import latest
from mcpolly.events.times import DAY, rfc3339
from mcpolly.handlers.alerts.conditions import covers
from mcpolly.handlers.alerts.feeding import Feeder
from mcpolly.handlers.alerts.history import Told, told
from mcpolly.handlers.alerts.matcher import Decision
from mcpolly.handlers.alerts.notices import notices_under
from mcpolly.handlers.alerts.rules import Written
from mcpolly.handlers.alerts.settings import AnyCondition, usual_pause
from mcpolly.handlers.arguments import Limit, Model, whole
from mcpolly.handlers.context import Context
from mcpolly.handlers.operation import ADMINS, operation
from mcpolly.projections.names import ids_and_names


class Trial(Written):
    condition: AnyCondition
    days: Annotated[int, whole(1, 90)] = 7
    limit: Limit = 50


class Backtest(Model):
    since: str
    # How many of the agents that are known now it covers.
    agents: int
    fired: int
    held_back: int
    # The latest, latest first.
    alerts: list[Told]


@operation(ADMINS, route="POST /alerts/backtest")
async def backtest_rule(context: Context, given: Trial) -> Backtest:
    """Count and list the alerts that a rule would have fired in the last days."""
    log, now = context.log, context.now
    rule = RuleCreated(
        condition=given.condition,
        channel_type="generic",
        enabled=True,
        silence_minutes=usual_pause(given.condition),
    )
    await given.apply(context, rule)
    since, head = now - given.days * DAY, (await latest(log.database)).position
    feeder = Feeder(log)
    matcher = feeder.matcher
    matcher.see(Recorded(0, since, rule_stream("backtest"), SERVER, rule))
    fired, recent = 0, deque[Decision](maxlen=given.limit)

    def tally(*, last: bool = False) -> None:
        nonlocal fired
        decisions = matcher.take(held_too=last)
        alerts = [decision for decision in decisions if not isinstance(decision.met, AlertsHeld)]
        fired += len(alerts)
        recent.extend(alerts)

    last_excluded_position = await find_last_expired(log.database, 1, since, now) or 0
    async for _ in feeder.show_range(last_excluded_position, head):
        tally()
    matcher.pass_time(now)
    tally(last=True)
    records = [Recorded(0, met.met_at, agent_stream(who), SERVER, met) for who, met, _ in recent]
    return Backtest(
        since=rfc3339(since),
        agents=sum(covers(rule, *it) for it in await ids_and_names(log.database)),
        fired=fired,
        held_back=matcher.held_back,
        alerts=list(map(told, await notices_under(log, records[::-1], {0: rule}))),
    )
