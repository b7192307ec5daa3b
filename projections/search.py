"""Full text of what agents have reported."""

from typing import NamedTuple

from mcpolly.events.agents import ErrorPosted, StatusPosted, StatusSet, ToolCalled
from mcpolly.events.capture import ToolCallRevised
from mcpolly.events.database import Sql
from mcpolly.events.event import Event, Recorded
from mcpolly.events.full_text import MARK, as_query, as_words
from mcpolly.events.messages import MessageSent
from mcpolly.events.stops import StopRequested
from mcpolly.events.text import printable
from mcpolly.projections.projection import Projection, TextIndex

FIELDS: dict[type[Event], tuple[str, ...]] = {
    StatusPosted: ("message",),
    StatusSet: ("message",),
    ErrorPosted: ("message", "stack_trace"),
    ToolCalled: ("tool_name", "input_summary", "output_summary"),
    ToolCallRevised: ("tool_name", "input_summary", "output_summary"),
    StopRequested: ("reason",),
    MessageSent: ("message",),
}
_SHORTEST_PREFIX = 2


class Words(NamedTuple):
    position: int
    words: str


def searchable(event: Event) -> str:
    return printable("\n".join(event.values(FIELDS[type(event)]).values()))


def fold(record: Recorded, _: None) -> tuple[Words, ...]:
    if not (words := as_words(searchable(record.event))):
        return ()
    # So that errors can be found among a million statuses.
    marked = f"{MARK} {words}" if type(record.event) is ErrorPosted else words
    return (Words(record.position, marked),)


SEARCH = Projection[None](
    "search",
    version=1,
    events=tuple(FIELDS),
    fold=fold,
    feeds=(TextIndex("search", Words, key="position"),),
    copies_text=tuple(FIELDS),
    inline=False,
)


async def matches(sql: Sql, typed: str, limit: int, *, errors: bool) -> list[int]:
    """The positions of errors, or of other events, with every term: whole words first."""
    found: list[int] = []
    # Whole words are far cheaper to look up than prefixes, so they are tried first.
    for unfinished in (False, True):
        query = as_query(typed, unfinished=unfinished)
        if (
            not query
            or len(found) == limit
            or (unfinished and len(typed.split()[-1]) < _SHORTEST_PREFIX)
        ):
            break
        statement, args = sql.dialect.plain_index.latest("search", query, limit, marked=errors)
        rows = await sql.fetch(statement, *args)
        found += [position for (position,) in rows]
    return list(dict.fromkeys(found))[:limit]
