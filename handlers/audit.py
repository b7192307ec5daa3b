"""The raw log, for auditors: in pages, and as a stream."""

from collections.abc import AsyncIterator, Collection
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, Field

from mcpolly.events.agents import agent_stream
from mcpolly.events.chain import Stored
from mcpolly.events.event import EVENT_TYPES, stream_key
from mcpolly.events.export import as_json
from mcpolly.events.log import Log, latest
from mcpolly.events.refusals import Invalid, WrongArguments
from mcpolly.events.selection import EVERYTHING, Selection
from mcpolly.events.text import Reference, one_line
from mcpolly.handlers.arguments import MAX_NUMBER, Arguments, Count, Feed, Model, Time, one_of
from mcpolly.handlers.context import Context
from mcpolly.handlers.keys import labels_of
from mcpolly.handlers.lookup import find_agent
from mcpolly.handlers.offloading import run_by_size
from mcpolly.handlers.operation import AUDITORS, Stream, operation
from mcpolly.projections.blocks import worth_reading
from mcpolly.projections.names import names

_SUMMARY = (
    "state",
    "severity",
    "status",
    "role",
    "label",
    "tool_name",
    "message",
    "reason",
    "description",
    "source_name",
    "condition",
    "outcome",
)
_ACTOR = r"^(host|server|import|key/[\w.-]{1,64})$"


class Filter(Arguments):
    type: Annotated[str, one_of(Literal[tuple(EVENT_TYPES)])] | None = None
    # Also as the command line spells it, since ignoring it would give every agent's text.
    agent_id: Reference | None = Field(None, validation_alias=AliasChoices("agent_id", "agent"))
    actor: Annotated[str, Field(pattern=_ACTOR)] | None = None
    since: Time | None = None
    until: Time | None = None

    async def selection(self, context: Context) -> Selection:
        if self.since is not None and self.until is not None and self.since > self.until:
            raise WrongArguments("since is later than until, so nothing could match.")
        agent = await find_agent(context, self.agent_id) if self.agent_id else None
        stream = agent_stream(agent.id) if agent else None
        return Selection(stream, self.type, self.actor, self.since, self.until)


class EventView(Model):
    position: int
    time: str
    stream: str
    type: str
    version: int
    actor: str
    data: dict[str, Any]
    text: dict[str, str] | None
    salt: str | None
    erased_by: int | None = Field(None, exclude_if=lambda it: it is None)
    text_hash: str
    hash: str

    @property
    def summary(self) -> str:
        """Its outcome and its main words."""
        fields = self.data | (self.text or {})
        return "  ".join(one_line(fields[name], 200) for name in _SUMMARY if name in fields)


async def _selected(
    log: Log, selection: Selection, after: int, through: int, count: int, *, latest_first: bool
) -> list[int]:
    ranges, found = await worth_reading(log.database, selection, after, through), list[int]()
    for start, end in reversed(ranges) if latest_first else ranges:
        if len(found) == count:
            break
        found += await log.positions(
            start, end, selection, count - len(found), latest_first=latest_first
        )
    return found


class EventPage(Feed, Filter):
    after: Count = 0
    through: Count = MAX_NUMBER
    latest_first: bool = False


@operation(AUDITORS, route="GET /events")
async def list_events(context: Context, given: EventPage) -> list[EventView]:
    """List events in order, from the position `after`."""
    log, selection = context.log, await given.selection(context)
    after, through = given.after, min(given.through, (await latest(log.database)).position)
    skip, latest_first = given.offset, given.latest_first
    if selection == EVERYTHING:
        # Positions have no gaps, so an offset needs no counting.
        after, through, skip = (
            (after, through - skip, 0) if latest_first else (after + skip, through, 0)
        )
    found = await _selected(
        log, selection, after, through, skip + given.limit, latest_first=latest_first
    )
    events = await log.stored(found[skip:])
    views = await run_by_size(sum(len(event.text or "") for event in events), _build_views, events)
    return views[::-1] if latest_first else views


def _build_views(events: list[Stored]) -> list[EventView]:
    return [EventView.model_validate_json(as_json(event)) for event in events]


async def agent_names(log: Log, streams: Collection[str]) -> dict[str, str]:
    """By stream, for those that are an agent's."""
    named = await names(log.database, list(map(stream_key, streams)))
    return {it: named[stream_key(it)].shown for it in streams if stream_key(it) in named}


class Streams(Arguments):
    streams: set[str]


@operation(AUDITORS)
async def name_streams(context: Context, given: Streams) -> dict[str, str]:
    """Get the name of each agent and the label of each key among some streams and actors."""
    labels = await labels_of(context, [it for it in given.streams if it.startswith("key/")])
    keys = {stream: f"key: {label}" for stream, label in labels.items()}
    return await agent_names(context.log, given.streams) | keys


def refuse_past_head(after: int, head: int) -> None:
    if after > head:
        raise Invalid(f"after is {after}, but this log ends at position {head}.")


class Following(Filter):
    after: Count | None = Field(None, description="The position to start after")
    last: Count = Field(0, description="Without `after`: start with this many past events")
    wait: bool = Field(True, description="Whether to wait for new events, or end at the head")


@operation(AUDITORS, route="GET /events/stream")
async def follow_events(context: Context, given: Following) -> Stream:
    """Send events as they are recorded. The id of each is its position."""
    log, selection = context.log, await given.selection(context)
    head = (await latest(log.database)).position
    after = given.after
    if after is None:
        last = await _selected(log, selection, 0, head, given.last, latest_first=True)
        after = last[-1] - 1 if last else head
    refuse_past_head(after, head)

    async def pages() -> AsyncIterator[list[tuple[int, bytes]]]:
        source = log.follow(after, selection) if given.wait else log.pages(after, head, selection)
        async for events in source:
            page = [(event.position, as_json(event)) for event in events]
            # A stalled client would otherwise hold the page twice.
            events.clear()
            yield page

    return Stream(pages(), after if given.after is None else None)
