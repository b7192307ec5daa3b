"""The `at` argument: a moment in the past, given as a time or as a position."""

from typing import Annotated

from pydantic import Field, PlainValidator

from mcpolly.events.log import Log, latest
from mcpolly.events.text import quote
from mcpolly.handlers.arguments import MAX_NUMBER, read_time
from mcpolly.projections.activity import NOW, Moment


def _moment(value: object) -> Moment:
    text = str(value).strip()
    try:
        if text.isdecimal():
            return Moment(position=min(int(text), MAX_NUMBER))
        return Moment(time=read_time(value))
    except ValueError:
        raise ValueError(
            f"must be a position, or a time like 2027-01-02T03:12:00Z, not {quote(value)}"
        ) from None


At = Annotated[
    Moment,
    PlainValidator(_moment, str),
    Field(description="A time or a log position: answer as of then"),
]


async def bounded(log: Log, moment: Moment | None) -> Moment:
    """Give a position its time too, so that look-ups can seek to it."""
    if moment is None or moment.position == NOW.position:
        return moment or NOW
    if moment.position >= (await latest(log.database)).position:
        return NOW
    return Moment((await log.link(moment.position)).time, moment.position)
