"""The operations that the assistant may call, as the admin who asked."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, get_origin

import orjson

from mcpolly.events.agents import agent_key
from mcpolly.events.conversations import CallEnded, Request
from mcpolly.events.refusals import Invalid, NotFound, Refusal, WrongArguments
from mcpolly.events.text import quote
from mcpolly.handlers import activity, agents, errors, messages, runs, search, stops, usage
from mcpolly.handlers.alerts import history
from mcpolly.handlers.arguments import MAX_PAGE, Feed
from mcpolly.handlers.assistant.setup import cleaned, with_texts
from mcpolly.handlers.context import Context
from mcpolly.handlers.knowledge import retrieval
from mcpolly.handlers.lookup import find_agent
from mcpolly.handlers.operation import Operation
from mcpolly.projections.agents import AGENTS

OWN_TOOLS: dict[str, Operation[Any]] = {
    it.name: it
    for it in (
        *(agents.list_agents, agents.get_agent, runs.list_runs, usage.get_usage),
        *(activity.get_agent_activity, activity.list_activity, activity.list_tool_calls),
        *(errors.list_errors, errors.list_agent_errors),
        *(errors.list_error_groups, errors.get_error_group),
        *(history.list_alerts, search.search, retrieval.search_embeddings),
        # These change something, and so wait for approval.
        *(stops.stop_agent, stops.cancel_stop, messages.send_message, errors.resolve_error_group),
    )
}
# The assistant's own work would head these lists. Each has its rows' field for the agent's id.
_OF_THE_FLEET = {"list_agents": "id", "list_activity": "agent_id", "list_errors": "agent_id"}
_MOST_POSITIONS = 100
# How long a text in a result may be: the first of these with which the whole fits.
_WIDTHS = (20_000, 4000, 1000, 300)


def is_repeatable(tool: str) -> bool:
    """Whether reading it again gives what it gave then, rather than what holds now."""
    return bool({"at", "through"} & OWN_TOOLS[tool].arguments.model_fields.keys())


async def agent_meant(context: Context, request: Request) -> str | None:
    """Its id, since a name may later be that of several agents, or of none."""
    if not (reference := str(request.arguments.get("agent_id") or "").strip()):
        return None
    try:
        return (await find_agent(context, reference)).id
    except (Invalid, NotFound) as refusal:
        how_many = "No agent has" if isinstance(refusal, NotFound) else "Several agents have"
        raise Invalid(
            f"{how_many} the name {quote(reference)}. Find ids with search, and pass one."
        ) from None


async def call(
    context: Context, request: Request, as_of: int, agent_id: str | None
) -> tuple[str, list[int]]:
    """The result as a model gets it, and the positions of the events in it."""
    given = await _arguments(context, request, as_of) | {"agent_id": agent_id}
    operation, most = OWN_TOOLS[request.tool], context.recorder.assistant.limits.result_characters
    if get_origin(operation.result) is list and "offset" in operation.arguments.model_fields:
        plain = await _page(context, operation, given, most)
    else:
        plain = await _plain(context, operation, given)
    text = "Done." if plain is None else _fitted(plain, most)
    return cleaned(text, (), most), list(dict.fromkeys(_positions(plain)))[:_MOST_POSITIONS]


async def read_again(context: Context, request: Request, ended: CallEnded) -> str:
    try:
        return (await call(context, request, ended.as_of or 0, ended.agent_id))[0]
    except Refusal as refusal:
        return f"It can no longer be read. {refusal}"


async def _arguments(context: Context, request: Request, as_of: int) -> dict[str, Any]:
    """Nothing is read past `as_of`. A filter that the tool lacks must not seem to have worked."""
    arguments = OWN_TOOLS[request.tool].arguments
    given = {name: it for name, it in request.arguments.items() if it not in (None, "")}
    if unknown := [it for it in given if it not in arguments.model_fields]:
        raise WrongArguments(
            f"{request.tool} has no argument {quote(unknown[0])}. It has "
            f"{', '.join(arguments.model_fields)}."
        )
    read, then = arguments.read(given), await context.log.link(as_of)
    at = getattr(read, "at", None)
    if not (at and (at.time < then.time or at.position < as_of)):
        given["at"] = as_of
    return given | {"through": min(getattr(read, "through", as_of), as_of)}


async def _plain(context: Context, operation: Operation[Any], given: dict[str, Any]) -> Any:
    result = await operation(context.recorder, context.caller, given)
    return operation.adapter.dump_python(result, mode="json", exclude_none=True)


async def _page(
    context: Context, operation: Operation[Any], given: dict[str, Any], most: int
) -> Any:
    """As many whole rows as were asked for and fit, and where the rest begin."""
    asked = Feed.read(given)
    if (end := asked.offset + asked.limit) >= MAX_PAGE:
        raise WrongArguments(f"Read fewer than {MAX_PAGE:,} rows back. To go further, pass at.")
    rows = (await _first_rows(context, operation, given, max(end + 1, 100)))[asked.offset :]
    sizes = accumulate(len(_as_json(it, _WIDTHS[-1])) + 1 for it in rows[: asked.limit])
    count = sum(it < most - 100 for it in sizes)
    more = f"More rows exist. Pass offset={asked.offset + count} for them."
    return {"rows": rows[:count], "note": more} if rows[count:] else rows


async def _first_rows(
    context: Context, operation: Operation[Any], given: dict[str, Any], count: int
) -> list[dict[str, Any]]:
    field, kept, offset = _OF_THE_FLEET.get(operation.name), list[dict[str, Any]](), 0
    while len(kept) < count:
        rows = await _plain(context, operation, given | {"limit": count, "offset": offset})
        for row in rows:
            agent = await context.get(AGENTS, agent_key(row[field])) if field else None
            kept += [] if agent and agent.followed_by == "assistant" else [row]
        if len(rows) < count:
            break
        offset += count
    return kept


def _fitted(value: Any, most: int) -> str:
    for width in _WIDTHS:
        if len(text := _as_json(value, width)) <= most:
            break
    return text


def _as_json(value: Any, width: int) -> str:
    def shortened(text: str) -> str:
        """A stack trace names its cause at one end or the other."""
        return f"{text[: width // 2]} […] {text[-width // 2 :]}" if len(text) > width else text

    return orjson.dumps(with_texts(value, shortened)).decode()


def _positions(value: Any) -> Iterator[int]:
    if isinstance(value, dict):
        yield from [value["position"]] if "position" in value else ()
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _positions(inner)
