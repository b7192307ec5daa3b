"""Time passing, as events: agents that go silent, and stop requests that expire."""

import asyncio
from dataclasses import dataclass
from typing import Any

from mcpolly.events.agents import State, agent_stream
from mcpolly.events.cursors import HISTORY, cursor_of
from mcpolly.events.event import Event
from mcpolly.events.refusals import Unavailable
from mcpolly.events.silence import WentSilent
from mcpolly.events.stops import StopExpired
from mcpolly.events.times import SECOND, Clock
from mcpolly.handlers.context import Change, Context
from mcpolly.projections.agents import AGENTS, Agent, overdue_agents
from mcpolly.projections.calls import CALLS
from mcpolly.projections.stops import STOPS, expiring_stops

_LOOK_SECONDS = 0.5
_LONGEST_GAP = 10 * SECOND
_AT_ONCE = 200
# In any other state, an agent is not expected to report.
_REPORTING_STATES = ("starting", "running", "warning")


@dataclass(frozen=True)
class Patience:
    silent_after_seconds: int
    stop_timeout_seconds: int


class Uptime:
    """Since when agents could have been heard. It must be asked every few seconds."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._since = self._asked = clock()

    def since(self) -> int:
        now = self._clock()
        # The host slept, the process was frozen, or the clock was set.
        if abs(now - self._asked) > _LONGEST_GAP:
            self.restart()
        self._asked = now
        return self._since

    def restart(self) -> None:
        self._since = self._clock()


@dataclass
class Watch:
    context: Context
    patience: Patience
    uptime: Uptime
    _history_ends: int | None = None

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            try:
                await self.look()
            except Unavailable:
                # If this cannot write, neither can the agents.
                self.uptime.restart()
                raise

    async def look(self) -> None:
        async def record(change: Change) -> None:
            # Again under the lock, since an agent may just have reported.
            for agent, event in await self._due(change):
                await change.append(agent_stream(agent.id), event)

        if self._history_ends is None:
            log = self.context.log
            self._history_ends = (await log.link(await cursor_of(log.database, HISTORY))).time
        while await self._due(self.context):
            await self.context.change(record)

    async def _due(self, context: Context) -> list[tuple[Agent, Event]]:
        now, awake = context.recorder.clock(), self.uptime.since()
        usual = self.patience.silent_after_seconds

        def quiet(agent: Agent) -> dict[str, Any]:
            historic = agent.updated_at <= (self._history_ends or 0) or None
            return {"quiet_since": max(agent.updated_at, awake), "historic": historic}

        sql = context.sql(AGENTS, CALLS, STOPS)
        due: list[tuple[Agent, Event]] = [
            (agent, WentSilent(**quiet(agent)))
            for agent in await overdue_agents(sql, now, awake, usual, _AT_ONCE)
        ]
        deadline = now - self.patience.stop_timeout_seconds * SECOND
        if awake <= deadline:
            for stop in await expiring_stops(sql, deadline, _AT_ONCE):
                asked = await context.get(AGENTS, stop.agent)
                assert asked
                state = _get_state_at_expiry(asked, now, self.patience.stop_timeout_seconds)
                due.append((asked, StopExpired(request=stop.position, state=state, **quiet(asked))))
        return due


def _get_state_at_expiry(agent: Agent, now: int, stop_timeout_seconds: int) -> State:
    """Return `offline` for a silent agent, and otherwise its last state other than `stopping`."""
    silence_timeout = (agent.heartbeat_seconds or stop_timeout_seconds) * SECOND
    if agent.resume_state in _REPORTING_STATES and now - agent.updated_at >= silence_timeout:
        return "offline"
    return agent.resume_state
