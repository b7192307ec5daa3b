"""The fleet at a glance: counts by condition, and agents in the order they need a person."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Annotated, Literal

from mcpolly.events.agents import FAILED, State
from mcpolly.events.memory_budget import READ_RESERVATION
from mcpolly.events.text import Reference
from mcpolly.handlers.activity import PastFeed, running_tools
from mcpolly.handlers.agent_views import AgentView, agent_views
from mcpolly.handlers.arguments import Model, one_of
from mcpolly.handlers.context import Context
from mcpolly.handlers.moments import bounded
from mcpolly.handlers.offloading import run_by_size
from mcpolly.handlers.operation import EVERYONE, operation
from mcpolly.projections.activity import NOW, report_rates
from mcpolly.projections.agent_pages import count_agents
from mcpolly.projections.agents import Agent
from mcpolly.projections.fleet import RESTING, Resting, restless
from mcpolly.projections.names import keys_matching

Condition = Literal["working", "attention", "errored", "offline", "finished"]

# Each state's condition, and its place in the queue for a person. From `_CALM` on, it needs none.
_STATES: dict[State, tuple[Condition, int]] = {
    "waiting": ("attention", 0),
    "error": ("errored", 1),
    "errored": ("errored", 1),
    "stopping": ("attention", 2),
    "warning": ("attention", 2),
    "paused": ("attention", 2),
    "starting": ("working", 3),
    "running": ("working", 3),
    "offline": ("offline", 4),
    "stopped": ("finished", 4),
    "completed": ("finished", 4),
}
_CALM = 3


def _standing(agent: Agent) -> tuple[Condition, int]:
    """An agent that goes on working despite a stop needs a person as much as one stopping."""
    condition, urgency = _STATES[agent.state]
    if agent.stop_from and urgency >= _CALM:
        return _STATES["stopping"]
    if condition == "working" and (agent.held_stop_position or agent.ignored_stop_position):
        return _STATES["stopping"]
    return condition, urgency


def _order(agent: Agent) -> tuple[int, int, int]:
    # Not by the last report, or working agents would trade places under the reader's eye.
    condition, urgency = _standing(agent)
    since = agent.registered_at if condition == "working" else agent.state_since
    return urgency, -since, agent.key


def _in_families(agents: list[Agent]) -> list[tuple[Agent, int]]:
    """Each agent under its parent, with its depth. The most urgent member places a family."""
    by_id, placed = {it.id: it for it in agents}, set[str]()
    children = defaultdict[str | None, list[Agent]](list)
    for agent in sorted(agents, key=_order):
        member: Agent | None = agent
        while member and member.id not in placed:
            parent = by_id.get(member.parent_id or "")
            placed.add(member.id)
            children[parent.id if parent else None].append(member)
            member = parent
    rows, pending = [], [(root, 0) for root in reversed(children[None])]
    while pending:
        agent, depth = pending.pop()
        rows.append((agent, depth))
        if below := children.get(agent.id):
            pending += [(child, depth + 1) for child in reversed(below)]
    return rows


def _last_words(agent: Agent, view: AgentView) -> str | None:
    error_is_later = (agent.error_from or 0) > (agent.message_from or 0)
    if error_is_later or (agent.state in FAILED and not view.last_message):
        return view.last_error_message
    return view.last_message


class FleetQuery(PastFeed):
    condition: Annotated[Condition, one_of(Condition)] | None = None
    name: Reference | None = None


class FleetRow(Model):
    agent: AgentView
    depth: int
    needs_person: bool
    # Why a stop was asked for, or else the last error or status, whichever explains the state.
    reason: str | None
    # The call that a hook has announced, and that has not ended.
    running_tool: str | None
    # Reports in each five minutes of the last hour, counted up to 64.
    trend: list[int]


class Fleet(Model):
    total: int
    counts: dict[Condition, int]
    matching: int
    rows: list[FleetRow]


@operation(EVERYONE, route="GET /fleet")
async def get_fleet(context: Context, given: FleetQuery) -> Fleet:
    """Count agents by condition, and list them with those who need a person first."""
    log, moment = context.log, await bounded(context.log, given.at)
    resting = Resting(log.database, moment)
    at_rest = await resting.counts()
    if reservation := READ_RESERVATION.get():
        active_count = await count_agents(log.database) - at_rest.total()
        await reservation.reserve_for_rows(active_count)
    agents = await restless(log.database, moment)
    counts = Counter(_standing(it)[0] for it in agents)
    for state, count in at_rest.items():
        counts[_STATES[state][0]] += count
    if given.condition:
        agents = [it for it in agents if _standing(it)[0] == given.condition]
        resting = replace(
            resting, states=[it for it in RESTING if _STATES[it][0] == given.condition]
        )
    if given.name:
        named = await keys_matching(log.database, given.name)
        agents, resting = [it for it in agents if it.key in named], replace(resting, keys=named)
    if given.condition or given.name:
        at_rest = await resting.counts()
    matching = len(agents) + at_rest.total()
    # A family is placed by its foremost member, so no other can reach this page.
    agents = await resting.with_families(agents + await resting.latest(given.offset + given.limit))
    ordered = await run_by_size(len(agents), _in_families, agents)
    shown = ordered[given.offset :][: given.limit]
    views = await agent_views(context, [agent for agent, _ in shown], moment)
    rates = await report_rates(
        log.database, [it.key for it, _ in shown], min(moment.time, context.now)
    )
    stop_reasons = await log.texts("reason", (it.stop_from for it, _ in shown))
    running = await running_tools(context, [it for it, _ in shown]) if moment == NOW else {}
    rows = [
        FleetRow(
            agent=view,
            depth=depth,
            needs_person=_standing(it)[1] < _CALM,
            trend=rates[it.key],
            running_tool=running.get(it.key),
            reason=stop_reasons.get(it.stop_from) or _last_words(it, view),
        )
        for view, (it, depth) in zip(views, shown, strict=True)
    ]
    return Fleet(total=counts.total(), counts=counts, matching=matching, rows=rows)
