"""The reactor that expires old text, and finishes erasures that were interrupted."""

import asyncio
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass

import structlog

from mcpolly.events.agents import ErrorPosted, StatusPosted, StatusSet, ToolCalled
from mcpolly.events.alerts import AlertAttempted, AlertImported
from mcpolly.events.capture import ToolCallRevised, ToolStarted
from mcpolly.events.conversations import CONVERSATION_EVENTS
from mcpolly.events.erasure import TextErased, count_with_text, next_with_text
from mcpolly.events.event import Event
from mcpolly.events.expiry import find_last_expired
from mcpolly.events.log import latest
from mcpolly.events.messages import MessageSent
from mcpolly.events.retention import (
    ClockJumped,
    DelayCause,
    RetentionPassAnnounced,
    RetentionPassClosed,
    RetentionPassConfirmed,
    RetentionPeriodSet,
)
from mcpolly.events.skills import SkillRated, SkillUsed
from mcpolly.events.stops import StopRequested
from mcpolly.events.times import DAY, HOUR, rfc3339
from mcpolly.events.upkeep import LOG_STREAM
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.retention import fetch_retention_status, load_announcement
from mcpolly.handlers.retention_checkpoint import (
    ANNOUNCEMENT_DELAY,
    RetentionCheckpoint,
    compute_clock_tolerance,
    fetch_checkpoint,
    store_checkpoint,
)
from mcpolly.projections.erasures import expired_through, finished_count, unfinished
from mcpolly.projections.retention import RetentionState, fetch_retention_state

POLL_INTERVAL_SECONDS = 30
_PASS_INTERVAL = HOUR
# A larger step back from the time of an announcement cancels it.
_MAX_BACKWARD_STEP = HOUR

# Registrations, documents, skills, rules and keys never expire.
_ACTIVITY = (
    *(StatusPosted, StatusSet, ErrorPosted, ToolCalled, StopRequested),
    *(SkillUsed, SkillRated, *CONVERSATION_EVENTS),
    *(ToolStarted, ToolCallRevised, MessageSent, AlertAttempted, AlertImported),
)

logger = structlog.get_logger()


async def run_erasure_loop(context: Context, retention_days: int | None) -> None:
    """Finish interrupted erasures and apply retention, periodically and on a confirmation."""
    database, cleared_count = context.log.database, 0
    reactor, confirmed = RetentionReactor(context, retention_days), asyncio.Event()

    def on_commit(types: Set[type[Event]]) -> None:
        if RetentionPassConfirmed in types:
            confirmed.set()

    context.log.listeners.append(on_commit)
    try:
        while True:
            confirmed.clear()
            for position in await unfinished(database):
                event_count = await context.recorder.eraser.finish(position)
                logger.info("finished an open erasure", position=position, event_count=event_count)
            await reactor.run_check()
            # Whoever finished one may have been unable to empty the WAL afterwards.
            count = await finished_count(database)
            if count > cleared_count and await database.clear_deleted():
                cleared_count = count
            with suppress(TimeoutError):
                await asyncio.wait_for(confirmed.wait(), POLL_INTERVAL_SECONDS)
    finally:
        context.log.listeners.remove(on_commit)


@dataclass
class RetentionReactor:
    """Erases expired text every hour. A pass that a wrong clock or period may cause waits first.

    A check reads the clock once, so a jump during it cannot move the cutoff.
    """

    context: Context
    days: int | None
    _last_pass_time: int = 0

    async def run_check(self) -> None:
        """Record the clock and the period, then start, cancel or announce a pass if one is due."""
        database, now = self.context.log.database, self.context.now
        state = await fetch_retention_state(database)
        if not self.days:
            await self._turn_off(state)
            return
        checkpoint = await fetch_checkpoint(database)
        await self._record_conditions(state, checkpoint, self.days, now)
        await self._start_announced_pass(checkpoint, self.days)
        if abs(now - self._last_pass_time) >= _PASS_INTERVAL:
            await self._run_pass(checkpoint, self.days, now)
            self._last_pass_time = now

    async def _turn_off(self, state: RetentionState) -> None:
        if state.days:
            events = [RetentionPeriodSet(), *self._cancel_announcement(state)]
            await self._commit(RetentionCheckpoint(), *events)

    async def _record_conditions(
        self, state: RetentionState, checkpoint: RetentionCheckpoint, days: int, now: int
    ) -> None:
        """Record a clock jump or a new period, and cancel an announcement that is now wrong."""
        events: list[Event] = []
        previous_time = checkpoint.last_check_time
        if not previous_time and state.clock_jump_position:
            # After a restore, or with retention off, the clock may have jumped again unobserved.
            previous_time = (await self.context.log.link(state.clock_jump_position)).time
        if previous_time and abs(now - previous_time) > compute_clock_tolerance(days):
            events.append(ClockJumped(previous_time=previous_time))
        if days != state.days:
            events.append(RetentionPeriodSet(days=days))
        checkpoint.advance_clock(now, days)
        is_approved = checkpoint.find_delay_cause(days) is None
        if is_approved:
            checkpoint.approve(days, now)
        if state.announcement_position:
            announcement = await load_announcement(self.context.log, state.announcement_position)
            clock_moved_back = announcement.cutoff > now - days * DAY + _MAX_BACKWARD_STEP
            if is_approved or days != state.days or clock_moved_back:
                events += self._cancel_announcement(state)
        await self._commit(checkpoint, *events)

    def _cancel_announcement(self, state: RetentionState) -> list[Event]:
        """Return the event that cancels the open announcement, if any, and make a pass due."""
        if not (position := state.announcement_position):
            return []
        logger.info("retention pass cancelled: the clock or period changed", announcement=position)
        self._last_pass_time = 0
        return [RetentionPassClosed(announcement=position, outcome="cancelled")]

    async def _start_announced_pass(self, checkpoint: RetentionCheckpoint, days: int) -> None:
        """Erase what was announced, if an admin confirmed it or the wait is over."""
        state = await fetch_retention_state(self.context.log.database)
        is_ready = state.confirmation_position or checkpoint.waited_time >= ANNOUNCEMENT_DELAY
        if not (position := state.announcement_position) or not is_ready:
            return
        announcement = await load_announcement(self.context.log, position)
        # Only the announced clock is approved. A later jump needs its own announcement.
        checkpoint.approve(days, checkpoint.announced_time)
        closed = RetentionPassClosed(announcement=position, outcome="started")
        erasure = await self._build_erasure(announcement.through, days)
        await self._erase(erasure, announcement.cutoff, checkpoint, closed)
        self._last_pass_time = 0

    async def _run_pass(self, checkpoint: RetentionCheckpoint, days: int, now: int) -> None:
        """Erase the expired text, or announce that, or repeat the warning of an announcement."""
        database, cutoff = self.context.log.database, now - days * DAY
        state = await fetch_retention_state(database)
        if state.announcement_position:
            await self._log_pending_pass(now)
            return
        cause = checkpoint.find_delay_cause(days)
        erasure = await self._build_erasure(await self._find_expired(state, cutoff, now), days)
        if await next_with_text(database, erasure, 0, 1):
            if cause:
                await self._announce_pass(erasure, cause, cutoff, checkpoint)
                await self._log_pending_pass(now)
            else:
                await self._erase(erasure, cutoff, checkpoint)
        elif cause and not await self._has_expirable_text(days):
            checkpoint.approve(days, now)
            await self._commit(checkpoint)

    async def _find_expired(self, state: RetentionState, cutoff: int, now: int) -> int:
        """Return the position up to which the log has expired, or 0."""
        database = self.context.log.database
        through = await expired_through(database)
        # Times since the last jump are exact, whatever earlier times exceed them.
        if (jump := state.clock_jump_position or 0) > through and (
            last := await find_last_expired(database, jump, cutoff, now)
        ):
            return last
        return await find_last_expired(database, through, cutoff, now) or 0

    async def _has_expirable_text(self, days: int) -> bool:
        database = self.context.log.database
        everything = await self._build_erasure((await latest(database)).position, days)
        return bool(await next_with_text(database, everything, 0, 1))

    async def _build_erasure(self, through: int, days: int) -> TextErased:
        first = await expired_through(self.context.log.database) + 1
        return TextErased(
            ranges=[[first, through]],
            types=[event_class.type for event_class in _ACTIVITY],
            reason=f"Older than the retention period of {days} days",
        )

    async def _announce_pass(
        self, erasure: TextErased, cause: DelayCause, cutoff: int, checkpoint: RetentionCheckpoint
    ) -> None:
        announcement = RetentionPassAnnounced(
            cause=cause,
            cutoff=cutoff,
            through=erasure.ranges[-1][1],
            event_count=await count_with_text(self.context.log.database, erasure),
        )
        checkpoint.announced_time, checkpoint.waited_time = checkpoint.last_check_time, 0
        await self._commit(checkpoint, announcement)

    async def _log_pending_pass(self, now: int) -> None:
        status = await fetch_retention_status(self.context.log, now)
        if status.pending:
            logger.warning(
                "a retention pass is waiting; see `mcpolly retention status`",
                days=status.days,
                **status.pending.model_dump(),
            )

    async def _erase(
        self, erasure: TextErased, cutoff: int, checkpoint: RetentionCheckpoint, *events: Event
    ) -> None:
        position = await self._commit(checkpoint, *events, erasure)
        event_count = await self.context.recorder.eraser.finish(position)
        logger.info(
            "retention erased text",
            event_count=event_count,
            positions="{}-{}".format(*erasure.ranges[0]),
            cutoff=rfc3339(cutoff),
            days=self.days,
        )

    async def _commit(self, checkpoint: RetentionCheckpoint, *events: Event) -> int:
        """Store `checkpoint` and append `events` in one transaction. Return the head position."""

        async def write(change: Change) -> int:
            store_checkpoint(change.batch.sql, checkpoint)
            for event in events:
                await change.append(LOG_STREAM, event)
            return change.batch.position

        return await self.context.change(write)
