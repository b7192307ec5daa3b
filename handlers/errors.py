"""The error feed: one agent's, everyone's, and in groups that a person can resolve."""

from typing import Literal

from pydantic import ConfigDict

from mcpolly.events.agents import ErrorPosted, Severity
from mcpolly.events.errors import ErrorGroupReopened, ErrorGroupResolved, group_stream
from mcpolly.events.event import Recorded
from mcpolly.events.log import Log
from mcpolly.events.refusals import Conflict, NotFound
from mcpolly.events.text import Reference, one_line, quote
from mcpolly.events.times import rfc3339
from mcpolly.handlers.activity import AgentFeed, PastFeed, agent_events, agents_of
from mcpolly.handlers.arguments import Arguments, Feed, Model
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.moments import bounded
from mcpolly.handlers.operation import ADMINS, EVERYONE, VIEWERS, operation
from mcpolly.projections import errors
from mcpolly.projections.activity import Kind
from mcpolly.projections.errors import ERRORS, ErrorGroup
from mcpolly.projections.names import names

_TITLE_WIDTH = 200
_MOST_AFFECTED = 20


def title(message: str) -> str:
    # A Python traceback names its cause last.
    if message.lstrip().startswith("Traceback (most recent call last)"):
        message = message.rstrip().rpartition("\n")[2]
    return one_line(message, _TITLE_WIDTH)


async def _find_group(context: Context, group_id: str) -> ErrorGroup:
    position = context.log.position_of(group_id)
    if position and (group := await context.get(ERRORS, position)):
        return group
    raise NotFound(f"No error group has the id {quote(group_id)}.")


class ErrorView(Model):
    id: str
    position: int
    agent_id: str
    agent_name: str
    group_id: str
    message: str
    severity: Severity
    stack_trace: str | None
    created_at: str


async def error_views(log: Log, records: list[Recorded]) -> list[ErrorView]:
    named = await agents_of(log, records)
    return [
        ErrorView(
            id=log.id_of(record),
            position=record.position,
            agent_id=named[record.key].id,
            agent_name=named[record.key].shown,
            group_id=log.id_at(error.group),
            message=error.message or "",
            severity=error.severity,
            stack_trace=error.stack_trace,
            created_at=rfc3339(record.at),
        )
        for record in records
        if isinstance(error := record.event, ErrorPosted)
    ]


@operation(EVERYONE, route="GET /agents/{agent_id}/errors")
async def list_agent_errors(context: Context, given: AgentFeed) -> list[ErrorView]:
    """List an agent's errors, latest first."""
    return await error_views(context.log, await agent_events(context, given, [Kind.ERROR]))


class ErrorFeed(PastFeed):
    group_id: Reference | None = None


@operation(VIEWERS, route="GET /errors")
async def list_errors(context: Context, given: ErrorFeed) -> list[ErrorView]:
    """List the errors of all agents, or of one group, latest first."""
    log = context.log
    group = (await _find_group(context, given.group_id)).id if given.group_id else None
    moment = await bounded(log, given.at)
    found = await errors.latest_errors(log.database, group, given.limit, given.offset, moment)
    return await error_views(log, await log.load(found))


class GroupView(Model):
    id: str
    title: str
    count: int
    agent_count: int
    # Errors in each of the last 24 hours, counted up to 1,000.
    trend: list[int]
    status: Literal["open", "reopened", "resolved"]
    first_seen: str
    last_seen: str


async def _group_views(context: Context, groups: list[ErrorGroup]) -> list[GroupView]:
    log, ids = context.log, [group.id for group in groups]
    messages = await log.texts("message", (group.latest for group in groups))
    affected = await errors.affected_counts(log.database, ids)
    rates = await errors.error_rates(log.database, ids, context.now)
    return [
        GroupView(
            id=log.id_at(it.id),
            title=title(messages.get(it.latest, "")),
            count=it.count,
            agent_count=affected[it.id],
            trend=rates[it.id],
            status="resolved" if it.resolved_at else "reopened" if it.reopened_at else "open",
            first_seen=rfc3339(it.first_at),
            last_seen=rfc3339(it.last_at),
        )
        for it in groups
    ]


class GroupFeed(Feed):
    resolved: bool | None = None


@operation(VIEWERS, route="GET /errors/groups")
async def list_error_groups(context: Context, given: GroupFeed) -> list[GroupView]:
    """List groups of errors that differ only in ids, numbers, paths, addresses or times."""
    found = await errors.latest_groups(
        context.log.database, given.resolved, given.limit, given.offset
    )
    return await _group_views(context, found)


class OneGroup(Arguments):
    group_id: Reference


class AffectedAgent(Model):
    id: str
    name: str
    count: int


class GroupDetail(GroupView):
    latest: ErrorView
    most_affected: list[AffectedAgent]


@operation(VIEWERS, route="GET /errors/groups/{group_id}")
async def get_error_group(context: Context, given: OneGroup) -> GroupDetail:
    """Get a group with its latest error, and the agents that have had it most."""
    log, group = context.log, await _find_group(context, given.group_id)
    [view] = await _group_views(context, [group])
    [latest] = await error_views(log, await log.load([group.latest]))
    counts = {
        it.agent: it.count
        for it in await errors.most_affected(log.database, group.id, _MOST_AFFECTED)
    }
    named = await names(log.database, counts)
    affected = [
        AffectedAgent(id=named[key].id, name=named[key].shown, count=n) for key, n in counts.items()
    ]
    return GroupDetail(**dict(view), latest=latest, most_affected=affected)


@operation(ADMINS, route="POST /errors/groups/{group_id}/resolve", status=204)
async def resolve_error_group(change: Change, given: OneGroup) -> None:
    """Mark a group as resolved. Its next error reopens it."""
    group = await _find_group(change, given.group_id)
    if group.resolved_at:
        raise Conflict("This group is already resolved.")
    await change.append(
        group_stream(change.log.id_at(group.id)), ErrorGroupResolved(group=group.id)
    )


class ReopenArguments(OneGroup):
    model_config = ConfigDict(extra="forbid")


@operation(ADMINS, route="POST /errors/groups/{group_id}/reopen", status=204)
async def reopen_error_group(change: Change, arguments: ReopenArguments) -> None:
    """Undo the resolution of a group, which returns to its earlier status."""
    group = await _find_group(change, arguments.group_id)
    if not group.resolved_at:
        raise Conflict(f"The error group {quote(arguments.group_id)} is already open.")
    await change.append(
        group_stream(change.log.id_at(group.id)), ErrorGroupReopened(group=group.id)
    )
