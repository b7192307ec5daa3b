"""An export as CSV, for spreadsheets. It has only the selected events, and proves nothing."""

import csv
import io
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable

import orjson

from mcpolly.events.chain import Stored
from mcpolly.events.text import printable
from mcpolly.events.times import rfc3339

_OWN_COLUMNS = ("state", "severity", "status", "tool_name", "message")
_HEADINGS = (
    *("position", "time", "type", "actor", "stream", "agent_name", *_OWN_COLUMNS),
    *("other_facts", "other_text", "erased_by", "hash"),
)
# What a spreadsheet would run. It may also split a cell at a semicolon, a tab or a line break.
_FORMULA = re.compile(r"(^|[;\t\n])(?=[^\S\n\t]{0,20}[=+\-@＝＋－＠])")

Names = Callable[[Collection[str]], Awaitable[dict[str, str]]]


def _cell(value: object) -> object:
    return _FORMULA.sub(r"\1'", printable(value)) if isinstance(value, str) else value


def _row(event: Stored, name: str | None) -> tuple[object, ...]:
    data, text = orjson.loads(event.data), orjson.loads(event.text or "{}")
    own = [data.pop(it, None) or text.pop(it, None) for it in _OWN_COLUMNS]
    others = (orjson.dumps(it).decode() if it else None for it in (data, text))
    return (
        *(event.position, rfc3339(event.time), event.type, event.actor, event.stream),
        *map(_cell, (name, *own, *others)),
        *(event.erased_by, event.hash.hex()),
    )


def _lines(rows: Iterable[Iterable[object]]) -> bytes:
    lines = io.StringIO()
    csv.writer(lines).writerows(rows)
    return lines.getvalue().encode()


async def as_csv(pages: AsyncIterator[list[Stored]], names: Names) -> AsyncIterator[bytes]:
    # Without the mark, Excel reads UTF-8 as the local code page.
    yield "\ufeff".encode() + _lines([_HEADINGS])
    async for events in pages:
        named = await names({it.stream for it in events})
        yield _lines(_row(it, named.get(it.stream)) for it in events)
