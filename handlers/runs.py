"""An agent's runs: each from its start to the state that ended it."""

from typing import Literal

from mcpolly.events.times import rfc3339
from mcpolly.handlers.activity import AgentFeed
from mcpolly.handlers.arguments import Model, Time
from mcpolly.handlers.context import Context
from mcpolly.handlers.lookup import find_agent
from mcpolly.handlers.moments import bounded
from mcpolly.handlers.operation import EVERYONE, operation
from mcpolly.handlers.usage import Usage, usage_view
from mcpolly.projections.activity import NOW
from mcpolly.projections.history import ended_runs, next_run_start
from mcpolly.projections.usage import sums_between


class RunView(Model):
    started_at: str
    ended_at: str | None
    duration_ms: int
    outcome: Literal["completed", "stopped", "errored", "restarted"] | None
    # From its start to the next run's, since telemetry's clock may differ from ours.
    usage: Usage


class RunFeed(AgentFeed):
    started_by: Time | None = None


@operation(EVERYONE, route="GET /agents/{agent_id}/runs")
async def list_runs(context: Context, given: RunFeed) -> list[RunView]:
    """List an agent's runs, latest first. One that has not ended has no outcome."""
    agent = await find_agent(context, given.agent_id)
    moment = await bounded(context.log, given.at)
    started_by = min(moment.time, given.started_by or moment.time)

    sql, wanted = context.log.database, given.offset + given.limit
    runs: list[tuple[int, int | None, str | None]] = [
        (it.started_at, it.ended_at, it.outcome)
        for it in await ended_runs(sql, agent.key, started_by, wanted + 1)
    ]
    if agent.run_since and agent.run_since <= started_by:
        runs.insert(0, (agent.run_since, None, None))
    shown = runs[given.offset : wanted]
    if not shown:
        return []
    latest = shown[0][0]
    following = await next_run_start(sql, agent.key, latest) or agent.run_since or 0
    starts = [start for start, _, _ in reversed(shown)]
    # The first run takes what came before it.
    starts[0] = starts[0] if runs[wanted:] else 0
    until = min(following if following > latest else NOW.time, moment.time + 1)
    used = await sums_between(sql, agent.key, [*starts, until], moment.position)

    def view(start: int, end: int | None, state: str | None, since: int) -> RunView:
        if end is None or end > moment.time:
            end = state = None
        return RunView(
            started_at=rfc3339(start),
            ended_at=rfc3339(end) if end else None,
            duration_ms=max(0, (end or min(moment.time, context.now)) - start) // 1000,
            outcome="restarted" if state == "starting" else state,
            usage=usage_view(used.get(since)),
        )

    return [view(*run, since) for run, since in zip(shown, reversed(starts), strict=True)]
