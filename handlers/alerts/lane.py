"""One destination's queue: send in order and within its rate, and retry."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace

import structlog
from aiohttp import ClientSession
from tenacity import AsyncRetrying, retry_if_exception_type, wait_exponential_jitter

from mcpolly.events.alerts import Outcome
from mcpolly.events.times import DAY, HOUR, SECOND
from mcpolly.handlers.alerts.attempts import Result, give_up, record
from mcpolly.handlers.alerts.channels import CHANNELS
from mcpolly.handlers.alerts.channels.message import SHOWN, Failure, Gone, Message, Passing
from mcpolly.handlers.alerts.conditions import RANKS
from mcpolly.handlers.alerts.destinations import Destination
from mcpolly.handlers.alerts.notices import notices
from mcpolly.handlers.context import Context
from mcpolly.projections.alerts import Alert, next_in_turn
from mcpolly.projections.rules import RULES

BACK_OFF = wait_exponential_jitter(1, 60, jitter=1)
# A new alert cuts a longer back-off short.
SHORTEST_BACK_OFF = 5.0
# Between messages that people read. It doubles while they are digests.
PACE, SLOWEST_PACE = 1.0, 16.0

_MOST_IN_A_DIGEST = 1000
# The receiver may choke on one alert. After this many tries, those of other agents may pass it.
_TRIES_IN_TURN, _MOST_PASSED, _MOST_PASSING = 3, 5, 1000
_WAS_GONE = "Not sent: the receiver said that this URL is gone. Change the URL, or send a test."

logger = structlog.get_logger()


@dataclass(frozen=True)
class Sender:
    """A rule with alerts for a destination."""

    rule_id: str
    url_from: int
    last_turn: int
    secret: bytes | None = field(repr=False)


class Lane:
    def __init__(
        self, context: Context, destination: Destination, client: ClientSession, address: str
    ) -> None:
        self._context = context
        self._destination = destination
        self._channel = CHANNELS[destination.channel]
        self._client = client
        self._address = address
        self._senders: dict[str, Sender] = {}
        self._news = asyncio.Event()
        self._opened = context.now
        self._pace = PACE
        self._asked_to_wait = 0.0

    def assign(self, senders: list[Sender]) -> None:
        if (assigned := {it.rule_id: it for it in senders}) != self._senders:
            self._senders = assigned
            self._news.set()

    async def run(self) -> None:
        """Return when nothing is waiting, and the receiver is ready for more."""
        for rule_id in self._senders:
            if (rule := await self._context.get(RULES, rule_id)) and rule.not_before:
                await asyncio.sleep(min(rule.not_before - self._context.now, DAY) / SECOND)
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Passing), wait=BACK_OFF, sleep=self._back_off
        )
        while await retrying(self._take_turn) or self._news.is_set():
            pass

    async def _back_off(self, seconds: float) -> None:
        least = max(self._asked_to_wait, min(seconds, SHORTEST_BACK_OFF))
        await asyncio.sleep(least)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._news.wait(), seconds - least)

    async def _take_turn(self) -> bool:
        """Send the next message, and say whether there was one."""
        passed: dict[int, Passing] = {}
        most = _MOST_IN_A_DIGEST if self._channel.digests else 1
        self._news.clear()
        left = _MOST_PASSING
        while (left := left - 1) and (
            alerts := await next_in_turn(
                self._context.log.database, senders := self._senders, most, passed
            )
        ):
            try:
                await self._deliver(alerts, senders)
            except Passing as failure:
                first = alerts[0]
                is_stuck = most == 1 and not failure.wait and first.attempts + 1 >= _TRIES_IN_TURN
                if not is_stuck or len(passed) == _MOST_PASSED:
                    raise
                passed[first.agent or 0] = failure
            else:
                if not passed:
                    return True
        if passed:
            raise passed.popitem()[1]
        return False

    async def _deliver(self, alerts: list[Alert], senders: dict[str, Sender]) -> None:
        context, wait = self._context, 0.0
        as_of = max(it.url_from for it in senders.values())
        for rule_id in {it.rule for it in alerts}:
            rule = await context.get(RULES, rule_id)
            if rule and rule.outcome == "gone":
                await give_up(context, rule_id, Result("gone", _WAS_GONE, as_of=as_of))
                return
        try:
            wait = await self._send(await self._compose(alerts, senders[alerts[0].rule]))
        except Passing as failure:
            self._asked_to_wait = failure.wait
            not_before = context.now + int(failure.wait * SECOND) if failure.wait else None
            await self._put_off(alerts, Result("retrying", str(failure), not_before, as_of=as_of))
            raise
        except Failure as failure:
            logger.warning("alert not delivered", rule=alerts[0].rule, cause=str(failure))
            outcome: Outcome = "gone" if isinstance(failure, Gone) else "failed"
            await record(context, alerts, Result(outcome, str(failure), as_of=as_of))
        else:
            await record(context, alerts, Result("sent"))
        if self._channel.digests:
            self._pace = min(2 * self._pace, SLOWEST_PACE) if len(alerts) > SHOWN else PACE
            wait = max(wait, self._pace)
        await asyncio.sleep(wait)

    async def _compose(self, alerts: list[Alert], sender: Sender) -> Message:
        log = self._context.log
        records = await log.load((it.told_from for it in alerts), text=False)
        records.sort(key=lambda it: (-RANKS[getattr(it.event, "severity", None)], it.position))
        shown = await log.load(sorted(it.position for it in records[:SHOWN]))
        return Message(
            id=log.id_at(alerts[0].position),
            notices=await notices(log, shown),
            count=len(alerts),
            address=self._address,
            url=self._destination.url,
            secret=sender.secret,
        )

    async def _send(self, message: Message) -> float:
        try:
            return await self._channel.send(self._client, message)
        except Failure:
            raise
        except Exception as error:
            # Its text may quote the URL.
            raise Passing(f"Sending failed with {type(error).__name__}.") from None

    async def _put_off(self, alerts: list[Alert], result: Result) -> None:
        """A digest's failure is recorded on the first alert of each rule."""
        context = self._context
        await record(context, list({it.rule: it for it in reversed(alerts)}.values()), result)
        # If the server was down for that day, they have not had their tries.
        if context.now - self._opened >= HOUR:
            late = replace(result, outcome="failed", cause=f"Given up after a day. {result.cause}")
            for rule_id in self._senders:
                await give_up(context, rule_id, late, queued_by=context.now - DAY)
