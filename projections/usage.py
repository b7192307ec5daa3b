"""Tokens and cost: a tally for each day, agent and model, and the requests that make it up."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple, Self

from mcpolly.events.agents import agent_key
from mcpolly.events.capture import AgentMerged
from mcpolly.events.database import Sql, listed
from mcpolly.events.event import Recorded, stream_key
from mcpolly.events.times import DAY
from mcpolly.events.usage import UsagePosted
from mcpolly.projections.activity import Moment
from mcpolly.projections.projection import Projection, Rewrite, Table


class Sums(NamedTuple):
    requests: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: int = 0
    # How many of the requests have an estimated cost, and how many have none.
    estimated: int = 0
    unpriced: int = 0

    @classmethod
    def of(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*parts, strict=True)))


@dataclass(slots=True)
class Tally:
    key: int
    # Days since the epoch, in UTC.
    day: int
    agent: int
    model: int
    last_at: int = 0
    last_position: int = 0
    requests: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: int = 0
    estimated: int = 0
    unpriced: int = 0


class Request(NamedTuple):
    tally: int
    at: int
    position: int
    requests: int
    input: int
    output: int
    cache_read: int
    cache_write: int
    cost: int
    estimated: int
    unpriced: int


@lru_cache(maxsize=4096)
def _key(day: int, agent: int, model: int | None) -> int:
    return stream_key.__wrapped__(f"{day} {agent} {model}")


def subject(record: Recorded) -> int:
    return _key(record.at // DAY, record.key, getattr(record.event, "model", None))


def fold(record: Recorded, tally: Tally | None) -> tuple[object, ...]:
    used, at = record.event, record.at
    if isinstance(used, AgentMerged):
        move = "UPDATE {} SET agent = ? WHERE agent = ?"
        return (Rewrite(Tally, move, (agent_key(used.into), record.key)),)
    assert isinstance(used, UsagePosted)
    tally = tally or Tally(subject(record), at // DAY, record.key, used.model or 0)
    request = Request(
        *(tally.key, at, record.position, 1),
        *(used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens),
        *(used.cost_micros or 0, 1 if used.estimated else 0, int(used.cost_micros is None)),
    )
    tally.last_at, tally.last_position = max(at, tally.last_at), record.position
    tally.requests += 1
    tally.input += request.input
    tally.output += request.output
    tally.cache_read += request.cache_read
    tally.cache_write += request.cache_write
    tally.cost += request.cost
    tally.estimated += request.estimated
    tally.unpriced += request.unpriced
    return tally, request


USAGE = Projection(
    "usage",
    version=1,
    events=(UsagePosted, AgentMerged),
    fold=fold,
    state=Table("tallies", Tally, key="key", indexes=["agent, day", "day"]),
    subject=subject,
    feeds=(Table("requests", Request, key="tally, at, position"),),
)


def _columns(form: str) -> str:
    return ",".join(map(form.format, Sums._fields))


async def sums_by(
    sql: Sql,
    column: Literal["day", "agent", "model"],
    moment: Moment,
    agents: Collection[int] | None = None,
    first_day: int = 0,
) -> dict[int, Sums]:
    """Only a tally that has grown since the moment is added up again from its requests."""
    chosen = f"day >= {first_day:d} AND day <= {moment.time // DAY:d}"
    chosen += "" if agents is None else f" AND agent IN ({listed(agents)})"
    rows = await sql.fetch(
        f"""SELECT {column}, {_columns("sum({})")} FROM (
            SELECT {column}, {_columns("{}")} FROM tallies
            WHERE {chosen} AND last_at <= ? AND last_position <= ?
            UNION ALL
            SELECT {column}, {_columns("r.{}")} FROM tallies CROSS JOIN requests AS r
            WHERE {chosen} AND (last_at > ? OR last_position > ?)
                AND tally = key AND at <= ? AND position <= ?
        ) AS parts GROUP BY {column}""",
        *(moment.time, moment.position) * 3,
    )
    return {key: Sums(*sums) for key, *sums in rows}


async def sums_between(
    sql: Sql, agent: int, times: Sequence[int], position: int
) -> dict[int, Sums]:
    """An agent's usage from each time up to the next, by the time that it starts at."""
    if len(times) < 2:
        return {}
    stretches = ",".join(f"({start:d},{end:d})" for start, end in pairwise(times))
    rows = await sql.fetch(
        f"""WITH stretches (since, until) AS (VALUES {stretches})
        SELECT since, {_columns("sum(r.{})")}
        FROM stretches CROSS JOIN tallies CROSS JOIN requests AS r
        WHERE agent = ? AND day >= since / {DAY} AND day <= until / {DAY}
            AND tally = key AND at >= since AND at < until AND position <= ? GROUP BY since""",
        *(agent, position),
    )
    return {start: Sums(*sums) for start, *sums in rows}


async def fetch_unpriced_usage(database: Sql, first_day: int) -> list[tuple[int, int]]:
    """Return the agent keys and model ids with usage that no budget can count, from `first_day`."""
    return await database.fetch(
        "SELECT DISTINCT agent, model FROM tallies WHERE day >= ? AND unpriced > 0", first_day
    )
