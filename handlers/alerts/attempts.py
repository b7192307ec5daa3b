"""Record how deliveries went."""

from dataclasses import dataclass, field

from tenacity import retry, retry_if_exception_type, wait_fixed

from mcpolly.events.alerts import AlertAttempted, Outcome, rule_stream
from mcpolly.events.refusals import Busy, Unavailable
from mcpolly.handlers.arguments import MAX_NUMBER
from mcpolly.handlers.context import Change, Context
from mcpolly.projections.alerts import ALERTS, Alert, queued_before
from mcpolly.projections.rules import RULES

_AT_ONCE = 200


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    cause: str | None = None
    not_before: int | None = None
    # The URL was given by this position. A failure says nothing of one given since.
    as_of: int = field(default=MAX_NUMBER, kw_only=True)


# What was sent and not recorded would be sent again, so this waits out a full queue or disk.
@retry(retry=retry_if_exception_type((Busy, Unavailable)), wait=wait_fixed(1))
async def record(context: Context, alerts: list[Alert], result: Result) -> bool:
    """Say whether any of it still applied."""

    async def append(change: Change) -> bool:
        start = change.next_position
        for it in alerts:
            rule, alert = await change.get(RULES, it.rule), await change.get(ALERTS, it.position)
            assert rule
            assert alert
            is_current = alert.turn and rule.url_from <= result.as_of
            if is_current or (result.outcome == "sent" and alert.status != "sent"):
                attempt = AlertAttempted(
                    alert=it.position,
                    outcome=result.outcome,
                    cause=result.cause,
                    not_before=result.not_before,
                )
                await change.append(rule_stream(it.rule), attempt)
        return change.next_position > start

    return await context.change(append)


async def give_up(
    context: Context, rule_id: str, result: Result, queued_by: int = MAX_NUMBER
) -> None:
    while alerts := await queued_before(context.log.database, rule_id, queued_by, _AT_ONCE):
        if not await record(context, alerts, result):
            return
