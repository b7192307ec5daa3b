"""Moving through time: the events on either side of a moment, and states over a stretch."""

from mcpolly.events.agents import State, agent_key
from mcpolly.events.text import Reference
from mcpolly.events.times import rfc3339
from mcpolly.handlers.arguments import Arguments, Model, Time
from mcpolly.handlers.context import Context
from mcpolly.handlers.lookup import find_agent
from mcpolly.handlers.moments import At, bounded
from mcpolly.handlers.operation import EVERYONE, operation
from mcpolly.projections.activity import FAILURES, SHOWN_KINDS, Moment, time_of_next, timeline
from mcpolly.projections.history import state_changes

_SLICES = 150


class Place(Arguments):
    agent_id: Reference | None = None
    at: At | None = None


class Steps(Model):
    time: str
    previous: str | None
    next: str | None
    previous_error: str | None
    next_error: str | None


@operation(EVERYONE)
async def get_steps(context: Context, given: Place) -> Steps:
    """Get a moment's time, and those of the nearest events and errors of one agent or of all."""
    sql = context.log.database
    agent = (await find_agent(context, given.agent_id)).key if given.agent_id else None
    time = min((await bounded(context.log, given.at)).time, context.now)
    # The latest event is what the moment already shows, so a step back goes to the one before it.
    events = await timeline(sql, agent, SHOWN_KINDS, 1, 0, Moment(time))
    events = events and await timeline(sql, agent, SHOWN_KINDS, 1, 0, Moment(events[0][0] - 1))
    errors = await timeline(sql, agent, FAILURES, 1, 0, Moment(time - 1 if given.at else time))
    following = await time_of_next(sql, agent, SHOWN_KINDS, time) if given.at else None
    next_error = await time_of_next(sql, agent, FAILURES, time) if following else None
    return Steps(
        time=rfc3339(time),
        previous=rfc3339(events[0][0]) if events else None,
        next=rfc3339(following) if following else None,
        previous_error=rfc3339(errors[0][0]) if errors else None,
        next_error=rfc3339(next_error) if next_error else None,
    )


class Stretch(Arguments):
    agent_ids: list[Reference]
    since: Time
    until: Time


class Span(Model):
    """Times are microseconds from the start of the stretch."""

    start: int
    end: int
    state: State


@operation(EVERYONE)
async def get_states(context: Context, given: Stretch) -> list[list[Span]]:
    """Get each agent's states over a stretch of time, to about a 150th of it."""
    keys = [agent_key(it) for it in given.agent_ids]
    length = given.until - given.since
    step = max(1, length // _SLICES)
    changes = await state_changes(context.log.database, keys, given.since, given.until, step)
    lanes = []
    for key in keys:
        spans, end = [], length
        for at, state in changes.get(key, ()):
            spans.append(Span(start=max(0, at - given.since), end=end, state=state))
            end = spans[-1].start
        lanes.append(spans[::-1])
    return lanes
