"""Many reports in one request."""

from hashlib import sha256
from typing import Annotated, Any

from pydantic import PlainValidator, SerializeAsAny

from mcpolly.events.refusals import Invalid, Refusal, Unavailable
from mcpolly.events.text import quote
from mcpolly.events.time_slice import TimeSlice
from mcpolly.events.writer import Job
from mcpolly.handlers.arguments import Model
from mcpolly.handlers.context import Context
from mcpolly.handlers.idempotency import Repeatable
from mcpolly.handlers.operation import REPORTERS, operation
from mcpolly.handlers.reports import REPORTS
from mcpolly.handlers.usage import post_usage

MAX_ITEMS = 1000
# Short, because every batch in flight takes this long in each iteration of the event loop.
_YIELD_INTERVAL_SECONDS = 0.002

_TOOLS = {report.name: report for report in (*REPORTS, post_usage)}


class Item(Model):
    tool: str
    arguments: dict[str, Any]


def _items(value: object) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError('must be a list of {"tool": …, "arguments": …} objects')
    if len(value) > MAX_ITEMS:
        raise ValueError(f"has {len(value):,} entries; send at most {MAX_ITEMS:,} at a time")
    return value


class Items(Repeatable):
    # Each item is read by itself, so that a bad one fails alone.
    items: Annotated[list[Any], PlainValidator(_items, list[Item])]

    @classmethod
    def estimate_input_size(cls, raw_arguments: object) -> int:
        """Leave out `items`, which `read` does not scan."""
        key = raw_arguments.get("idempotency_key") if isinstance(raw_arguments, dict) else None
        return super().estimate_input_size(key)


class Failure(Model):
    error: str


class Results(Model):
    results: list[SerializeAsAny[Model]]


@operation(REPORTERS, route="POST /batch")
async def post_batch(context: Context, given: Items) -> Results:
    """Record up to 1,000 reports, in order. Each gets its own result or error."""
    jobs = await _create_jobs(context, given)
    # Thousands of reports may wait, and need not be kept twice.
    given.items.clear()
    done = await context.recorder.writer.run_each([it for it in jobs if callable(it)])
    if done and all(isinstance(it, Unavailable) for it in done):
        raise done[0]
    done.reverse()
    outcomes = (done.pop() if callable(it) else it for it in jobs)
    return Results(
        results=[Failure(error=str(it)) if isinstance(it, Refusal) else it for it in outcomes]
    )


async def _create_jobs(context: Context, arguments: Items) -> list[Job[Any] | Refusal]:
    key = arguments.idempotency_key
    prefix = key and sha256(key.encode()).hexdigest()
    jobs: list[Job[Any] | Refusal] = []
    time_slice = TimeSlice(_YIELD_INTERVAL_SECONDS)
    for index, item in enumerate(arguments.items):
        jobs.append(await _read(context, item, prefix and f"{prefix} {index}"))
        if time_slice.is_over():
            await time_slice.yield_to_event_loop()
    return jobs


async def _read(context: Context, item: object, idempotency_key: str | None) -> Job[Any] | Refusal:
    if not isinstance(item, dict):
        return Invalid(f"An item must be an object with tool and arguments, not {quote(item)}.")
    tool = item.get("tool")
    if not isinstance(tool, str) or tool not in _TOOLS:
        return Invalid(f"tool must be one of {', '.join(_TOOLS)}, not {quote(tool)}.")
    given = item.get("arguments")
    if idempotency_key and isinstance(given, dict) and not given.get("idempotency_key"):
        given["idempotency_key"] = idempotency_key
    try:
        arguments = await _TOOLS[tool].parse_arguments(context.caller, given)
        return _TOOLS[tool].create_job(context.recorder, context.caller, arguments)
    except Refusal as refusal:
        # Its traceback and its context would keep the item in memory.
        return type(refusal)(str(refusal))
