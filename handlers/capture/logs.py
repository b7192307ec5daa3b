"""Take coding agents' OTLP log records: their tokens and cost, and what no hook has told."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated

from pydantic import SkipValidation

from mcpolly.events.agents import FINISHED
from mcpolly.events.refusals import Forbidden
from mcpolly.events.times import MINUTE
from mcpolly.handlers.arguments import Arguments
from mcpolly.handlers.capture.calls import Calls
from mcpolly.handlers.capture.clients import is_coding_agent, reader_of_logs
from mcpolly.handlers.capture.rejections import Rejections
from mcpolly.handlers.capture.scribe import Scribe
from mcpolly.handlers.capture.sessions import agent_of
from mcpolly.handlers.capture.sightings import Logged, LogRecord
from mcpolly.handlers.capture.steering import CUT_SHORT, STOPPED, halt_over
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.operation import REPORTERS, operation
from mcpolly.projections.agents import Agent

_AT_ONCE = 200


class LogRecords(Arguments):
    records: Annotated[Sequence[LogRecord], SkipValidation]


@operation(REPORTERS)
async def post_logs(context: Context, given: LogRecords) -> Rejections:
    """Record what coding agents have logged, and count the rejected records: those that are not
    about an agent, or are about a session of another owner."""
    records, now = sorted(given.records, key=lambda it: it.at), context.now
    ignored_count = 0
    session_record_count = 0
    owner_errors: list[Forbidden] = []
    for start in range(0, len(records), _AT_ONCE):
        found = []
        for record in records[start : start + _AT_ONCE]:
            if not (read := reader_of_logs(record)):
                ignored_count += 1
            elif (logged := read(record)) and logged.session.id:
                found.append((logged, min(record.at, now) or now))
        if found:
            session_record_count += len(found)
            owner_errors += await context.change(partial(_take, found), len(found))
    if owner_errors and len(owner_errors) == session_record_count:
        raise owner_errors[0]
    owner_error = str(owner_errors[0]) if owner_errors else None
    return Rejections(ignored_count, len(owner_errors), owner_error)


async def _take(found: list[tuple[Logged, int]], change: Change) -> list[Forbidden]:
    """A collector may mix several owners' sessions in a request, so each record fails alone."""
    scribe = Scribe(change, "telemetry")
    owner_errors = []
    for logged, at in found:
        try:
            if await scribe.begin(logged.session.key(logged.id), at):
                await _record(scribe, logged)
        except Forbidden as error:
            owner_errors.append(error.with_traceback(None))
    return owner_errors


async def _record(scribe: Scribe, logged: Logged) -> None:
    agent = await agent_of(scribe, logged.session)
    calls, hooked = Calls(scribe, logged.session, agent), agent.followed_by == "hooks"
    if hooked:
        # No hook says that a person has given permission, until the tool ends.
        wakes = logged.step == "allowed" and agent.state == "waiting" and bool(await calls.open())
    else:
        wakes = agent.state != "running" and bool(logged.step or logged.call)
    if logged.step == "subagent_end" and not hooked:
        await scribe.status(agent, "completed")
    elif wakes and not agent.stop_from and scribe.is_news(agent):
        await scribe.status(agent, "running")
    if logged.call and logged.call.id:
        await calls.end(logged.call)
    if logged.usage:
        await scribe.usage(agent, logged.usage)
    if logged.error:
        was_fatal = await _died_just_after(scribe, agent)
        await scribe.error(agent, logged.error, "warning")
        if was_fatal:
            scribe.at = None
            await scribe.status(agent, "errored", logged.error)
    if logged.step == "halted" and agent.state not in FINISHED:
        # In a terminal, no hook follows a halt for a minute.
        halt = await halt_over(scribe.change, agent)
        if halt and halt.stop.delivered_at:
            scribe.at = None
            await scribe.status(agent, "stopped", STOPPED)


async def _died_just_after(scribe: Scribe, agent: Agent) -> bool:
    """No hook tells why a session ended during a turn, and its telemetry may come after that."""
    if not (agent.state == "completed" and agent.message_from and scribe.at):
        return False
    last = await scribe.change.batch.event_at(agent.message_from)
    return getattr(last, "message", None) == CUT_SHORT and agent.state_at - scribe.at < MINUTE


class Points(Arguments):
    # How many data points each service sent.
    points: Annotated[Mapping[str, int], SkipValidation]


@operation(REPORTERS)
async def post_metrics(context: Context, given: Points) -> Rejections:
    """Count the data points that are not a coding agent's. Its own only repeat its log records."""
    counts = (count for service, count in given.points.items() if not is_coding_agent(service))
    return Rejections(sum(counts))
