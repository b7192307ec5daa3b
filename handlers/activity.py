"""Timelines: the fleet's, an agent's, and its tool calls."""

from collections.abc import Iterable

from pydantic import Field

from mcpolly.events.agents import (
    AgentRegistered,
    CallStatus,
    ErrorPosted,
    StatusPosted,
    StatusSet,
    ToolCalled,
)
from mcpolly.events.alerts import AlertFired
from mcpolly.events.event import Event, Recorded
from mcpolly.events.log import Log
from mcpolly.events.messages import MessageSent
from mcpolly.events.silence import CameBack, WentSilent
from mcpolly.events.skills import AboutVersion, SkillRated, SkillUsed
from mcpolly.events.stops import (
    StopAcknowledged,
    StopExpired,
    StopLifted,
    StopRequested,
    StopResolved,
)
from mcpolly.events.times import rfc3339
from mcpolly.handlers.arguments import Feed, Model
from mcpolly.handlers.context import Context
from mcpolly.handlers.lookup import OneAgent, find_agent
from mcpolly.handlers.moments import At, bounded
from mcpolly.handlers.operation import EVERYONE, Tool, operation
from mcpolly.handlers.stop_delivery import StopOutcome, compute_stop_outcome
from mcpolly.projections.activity import SHOWN_KINDS, Kind, timeline
from mcpolly.projections.agents import AGENTS, Agent
from mcpolly.projections.calls import open_calls
from mcpolly.projections.names import AgentName, names
from mcpolly.projections.stops import ENDINGS, STOPS

_OUTCOME_MESSAGES: dict[StopOutcome | None, str] = {
    "finished_before_delivery": "Finished before the stop arrived",
    "ignored": "Stop expired: the agent ignored it",
}


class PastFeed(Feed):
    at: At | None = None


class AgentFeed(PastFeed, OneAgent):
    pass


async def agent_events(context: Context, given: AgentFeed, kinds: Iterable[Kind]) -> list[Recorded]:
    agent = await find_agent(context, given.agent_id)
    return await _events(context, agent.key, kinds, given)


async def _events(
    context: Context, agent: int | None, kinds: Iterable[Kind], given: PastFeed
) -> list[Recorded]:
    log = context.log
    moment = await bounded(log, given.at)
    found = await timeline(log.database, agent, kinds, given.limit, given.offset, moment)
    return await context.load(position for _, position in found)


async def agents_of(log: Log, records: Iterable[Recorded]) -> dict[int, AgentName]:
    return await names(log.database, {record.key for record in records})


async def running_tools(context: Context, agents: Iterable[Agent]) -> dict[int, str]:
    """The latest call that each working agent has begun and not ended."""
    keys = [it.key for it in agents if it.followed_by == "hooks" and it.state == "running"]
    latest = {it.agent: it.started_from for it in await open_calls(context.log.database, keys)}
    return {it.key: _call(it.event) for it in await context.load(filter(None, latest.values()))}


def _call(event: Event) -> str:
    return ": ".join(event.values(("tool_name", "input_summary")).values())


class SkillVersion(Model):
    name: str
    version: int


class Activity(Model):
    id: str
    position: int
    agent_id: str
    agent_name: str
    event_type: str
    severity: str
    message: str
    skill: SkillVersion | None = Field(exclude_if=lambda it: it is None)
    created_at: str


def describe(event: Event) -> tuple[str, str, str | None]:
    """An event's type, severity and message, as a timeline shows them."""
    match event:
        case StatusPosted() | StatusSet():
            return "status", event.state, event.message
        case ErrorPosted():
            return "error", event.severity, event.message
        case ToolCalled():
            # What is captured of a failure is why it failed.
            why = f" ({event.output_summary})" if event.via and event.output_summary else ""
            return "tool_call", event.status, _call(event) + why
        case MessageSent():
            return "message", "message", event.message or "From an operator"
        case SkillUsed():
            return "skill", "used", f"version {event.number}"
        case SkillRated():
            rated = f"version {event.number}, rated {event.rating}"
            return "skill", "rated", ". ".join(filter(None, (rated, event.outcome)))
        case AgentRegistered():
            return "registration", "registered", event.description
        case StopRequested():
            return "stop", "stopping", ": ".join(filter(None, ("Stop requested", event.reason)))
        case StopLifted():
            return "stop", event.state, "Resumed"
        case WentSilent():
            return "silence", "offline", "Went silent"
        case CameBack():
            return "silence", event.state, "Came back"
        case AlertFired():
            return "alert", "alert", event.condition
    assert isinstance(event, StopResolved)
    return "stop", event.state, f"Stop {ENDINGS[type(event)]}"


async def _describe_record(log: Log, record: Recorded) -> tuple[str, str, str | None]:
    """As `describe`, and with the outcome of a stop, which depends on its deliveries."""
    event_type, severity, message = describe(record.event)
    if isinstance(record.event, StopAcknowledged | StopExpired):
        stop = await STOPS.get(log.database, record.event.request)
        agent = await AGENTS.get(log.database, record.key)
        assert stop
        assert agent
        message = _OUTCOME_MESSAGES.get(compute_stop_outcome(stop, agent), message)
    return event_type, severity, message


async def as_activity(log: Log, records: list[Recorded]) -> list[Activity]:
    named = await agents_of(log, records)
    # Where the name is of the rule that fired, or of the skill that was used.
    sources = {
        it.position: it.event.rule_from
        if isinstance(it.event, AlertFired)
        else it.event.published_from
        for it in records
        if isinstance(it.event, AlertFired | AboutVersion)
    }
    found = await log.texts("name", sources.values())
    titles = {position: found.get(source) for position, source in sources.items()}
    return [
        Activity(
            id=log.id_of(record),
            position=record.position,
            agent_id=named[record.key].id,
            agent_name=named[record.key].shown,
            event_type=event_type,
            severity=severity,
            message=": ".join(filter(None, (titles.get(record.position), message))),
            skill=SkillVersion(name=name, version=record.event.number)
            if isinstance(record.event, AboutVersion) and (name := titles[record.position])
            else None,
            created_at=rfc3339(record.at),
        )
        for record in records
        for event_type, severity, message in [await _describe_record(log, record)]
    ]


@operation(EVERYONE, route="GET /agents/{agent_id}/activity", tool=Tool(unlisted=("at",)))
async def get_agent_activity(context: Context, given: AgentFeed) -> list[Activity]:
    """Get an agent's statuses, errors, tool calls, skills, stops and alerts, latest first."""
    records = await agent_events(context, given, set(SHOWN_KINDS) - {Kind.REGISTRATION})
    return await as_activity(context.log, records)


@operation(EVERYONE, route="GET /activity")
async def list_activity(context: Context, given: PastFeed) -> list[Activity]:
    """List what all agents have done, latest first."""
    return await as_activity(context.log, await _events(context, None, SHOWN_KINDS, given))


class ToolCallView(Model):
    id: str
    position: int
    agent_id: str
    tool_name: str | None
    input_summary: str | None
    output_summary: str | None
    duration_ms: int | None
    status: CallStatus
    parent_span_id: str | None
    created_at: str


@operation(EVERYONE, route="GET /agents/{agent_id}/tool-calls")
async def list_tool_calls(context: Context, given: AgentFeed) -> list[ToolCallView]:
    """List an agent's tool calls, latest first."""
    agent = await find_agent(context, given.agent_id)
    return [
        ToolCallView(
            id=context.log.id_of(record),
            position=record.position,
            agent_id=agent.id,
            tool_name=call.tool_name,
            input_summary=call.input_summary,
            output_summary=call.output_summary,
            duration_ms=call.duration_ms,
            status=call.status,
            parent_span_id=call.parent_span_id,
            created_at=rfc3339(record.at),
        )
        for record in await _events(context, agent.key, [Kind.TOOL_CALL], given)
        if isinstance(call := record.event, ToolCalled)
    ]
