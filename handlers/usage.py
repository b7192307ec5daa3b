"""Tokens and cost: report them, and add them up by agent, model and day."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from mcpolly.events.refusals import WrongArguments
from mcpolly.events.text import ERASED, Name, Reference, quote
from mcpolly.events.times import DAY, rfc3339
from mcpolly.events.usage import DOLLAR, MODELS_STREAM, ModelNamed, UsagePosted
from mcpolly.handlers.arguments import MAX_PAGE, Arguments, Count, Limit, Model, whole
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.idempotency import Repeatable, earlier_copy
from mcpolly.handlers.lookup import AgentId, find_agent
from mcpolly.handlers.moments import At, bounded
from mcpolly.handlers.operation import REPORTERS, VIEWERS, Tool, operation
from mcpolly.handlers.prices import estimate
from mcpolly.handlers.recording import record
from mcpolly.projections.models import MODELS, model_named, model_names
from mcpolly.projections.names import family, names
from mcpolly.projections.usage import Sums, sums_by

# In one report. Sums of these stay far inside 64 bits.
MAX_TOKENS, MAX_DOLLARS = 10**10, 10**6


def _micros(value: Any) -> int:
    try:
        amount = float(str(value).strip().removeprefix("$"))
    except ValueError:
        amount = math.nan
    if not 0 <= amount <= MAX_DOLLARS:
        raise ValueError(f"must be US dollars from 0 to {MAX_DOLLARS:,}, not {quote(value)}")
    return round(amount * DOLLAR)


# Given in dollars, and read as millionths of one.
Dollars = Annotated[int, PlainValidator(_micros, Annotated[float, Field(ge=0)])]
Tokens = Annotated[int, whole(0, MAX_TOKENS)]


class Used(Repeatable):
    agent_id: AgentId
    model: Name | None = None
    provider: Reference | None = Field(None, description="Whose prices apply, such as openai")
    input_tokens: Tokens = Field(0, description="Without those read from or written to a cache")
    output_tokens: Tokens = 0
    cache_read_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0
    cost_usd: Dollars | None = Field(None, description="Estimated from the model if left out")


class UsageTaken(Model):
    status: Literal["ok"] = "ok"
    cost_usd: float | None
    cost_basis: Literal["reported", "estimated", "unknown"]


@operation(REPORTERS, route="POST /usage", tool=Tool())
async def post_usage(change: Change, given: Used) -> UsageTaken:
    """Record the tokens of a request to a model that you have exact counts for. Send each
    request's own counts, not running totals."""
    agent = await find_agent(change, given.agent_id)
    tokens = {name: count for name, count in given if name.endswith("_tokens")}
    if given.cost_usd is None and not any(tokens.values()):
        raise WrongArguments("Give input_tokens, output_tokens or cost_usd.")
    used = UsagePosted(**tokens, cost_micros=given.cost_usd)
    estimate(used, given.model, given.provider, change.now)
    if not (given.idempotency_key and await earlier_copy(change, given, agent.id, used)):
        used.model = await model_id(change, given.model) if given.model else None
        await record(change, agent, used)
    if used.cost_micros is None:
        return UsageTaken(cost_usd=None, cost_basis="unknown")
    basis = "estimated" if used.estimated else "reported"
    return UsageTaken(cost_usd=used.cost_micros / DOLLAR, cost_basis=basis)


async def model_id(change: Change, name: str) -> int:
    known = await model_named(change.sql(MODELS), name)
    return known or (await change.append(MODELS_STREAM, ModelNamed(name=name))).position


class Usage(Model):
    requests: int
    # Without those read from or written to a cache.
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    # Of the requests that have a cost, and null if none has.
    cost_usd: float | None
    # The weakest that applies. `partial` is a sum that leaves out the unpriced requests.
    cost_basis: Literal["reported", "estimated", "partial", "unknown"]
    unpriced_requests: int

    @property
    def tokens(self) -> int:
        return (
            self.input_tokens
            + self.output_tokens
            + self.cache_read_tokens
            + self.cache_write_tokens
        )


def usage_view(sums: Sums | None) -> Usage:
    sums = sums or Sums()
    priced = sums.requests > sums.unpriced
    basis = "partial" if sums.unpriced else "estimated" if sums.estimated else "reported"
    return Usage(
        requests=sums.requests,
        input_tokens=sums.input,
        output_tokens=sums.output,
        cache_read_tokens=sums.cache_read,
        cache_write_tokens=sums.cache_write,
        cost_usd=sums.cost / DOLLAR if priced else None,
        cost_basis=basis if priced else "unknown",
        unpriced_requests=sums.unpriced,
    )


class UsageQuery(Arguments):
    agent_id: Reference | None = Field(None, description="Only this agent and its subagents")
    days: Annotated[int, whole(1, 36_500)] = Field(30, description="UTC days, today among them")
    at: At | None = None
    limit: Limit = Field(50, description="Of agents")
    offset: Count = 0


class Share(Model):
    # A date, or the name of a model or an agent.
    name: str
    agent_id: str | None = None
    usage: Usage


class UsageReport(Model):
    since: str
    total: Usage
    # Those with any usage, in order.
    days: list[Share]
    # The most costly first.
    models: list[Share]
    agents: list[Share]
    agent_count: int


@operation(VIEWERS, route="GET /usage")
async def get_usage(context: Context, given: UsageQuery) -> UsageReport:
    """Get tokens and cost in all, and by day, model and agent."""
    sql, moment = context.log.database, await bounded(context.log, given.at)
    first_day = max(0, min(moment.time, context.now) // DAY - given.days + 1)
    only = given.agent_id and await family(sql, (await find_agent(context, given.agent_id)).key)
    async with sql.snapshot() as together:
        by_day, by_model, by_agent = [
            await sums_by(together, column, moment, only or None, first_day)
            for column in ("day", "model", "agent")
        ]
    models, agents = (
        _costliest(by_model)[:MAX_PAGE],
        _costliest(by_agent)[given.offset :][: given.limit],
    )
    model_name, named = await model_names(sql, models), await names(sql, agents)
    return UsageReport(
        since=rfc3339(first_day * DAY),
        total=usage_view(Sums.of(by_day.values())),
        days=[
            Share(name=rfc3339(day * DAY)[:10], usage=usage_view(sums))
            for day, sums in sorted(by_day.items())
        ],
        models=[
            Share(name=model_name.get(it, "(unnamed)") or ERASED, usage=usage_view(by_model[it]))
            for it in models
        ],
        agents=[
            Share(name=named[it].shown, agent_id=named[it].id, usage=usage_view(by_agent[it]))
            for it in agents
        ],
        agent_count=len(by_agent),
    )


def _costliest(sums: Mapping[int, Sums]) -> list[int]:
    return sorted(sums, key=lambda it: (-sums[it].cost, -sums[it].input, it))
