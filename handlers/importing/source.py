"""Read a database of the Rust server, as facts in the order of their times."""

import heapq
import itertools
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any, NamedTuple
from uuid import NAMESPACE_OID, uuid5

import apsw

from mcpolly.events.refusals import Invalid
from mcpolly.events.sqlite.file import is_from_rust
from mcpolly.events.text import quote
from mcpolly.events.times import from_rfc3339

Row = dict[str, Any]

_PLAIN_ID = re.compile(r"[a-z0-9_.-]{1,64}")
# Each kind of fact, with its table and its time. Those of one second are told in this order.
_KINDS = {
    "key": ("api_keys", "created_at"),
    "agent": ("agents", "registered_at"),
    "rule": ("alert_rules", "created_at"),
    "stop": ("stop_requests", "created_at"),
    "stop_end": ("stop_requests", "coalesce(resolved_at, created_at)"),
    "tool_call": ("tool_calls", "created_at"),
    "error": ("errors", "created_at"),
    "status": ("status_updates", "created_at"),
    "alert": ("alert_history", "created_at"),
}
_COLUMNS = "SELECT name FROM pragma_table_info(?)"
_DOCUMENTS = "embedding_documents"


class Fact(NamedTuple):
    at: int
    kind: str
    row: Row


def as_id(value: object) -> str:
    """Ids are kept, unless one could not stand in a stream's name or in a URL."""
    text = str(value).lower()
    return text if _PLAIN_ID.fullmatch(text) else str(uuid5(NAMESPACE_OID, text))


def time_of(row: Row, column: str) -> int:
    try:
        return max(1, from_rfc3339(row[column]))
    except TypeError, ValueError:
        raise Invalid(
            f"Row {quote(row['id'])} has the time {quote(row[column])}, which cannot be read. "
            "Mend it in a copy, and import that."
        ) from None


class Source:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection
        names = {name for (name,) in connection.execute("SELECT name FROM sqlite_schema")}
        # Older files lack some.
        self._tables = sorted(names & {_DOCUMENTS, *(table for table, _ in _KINDS.values())})

    def counts(self) -> dict[str, int]:
        return {
            it: self._connection.execute(f"SELECT count(*) FROM {it}").get for it in self._tables
        }

    def agent_ids(self) -> set[str]:
        return {as_id(it["id"]) for it in self._rows("agents", "rowid")}

    def facts(self) -> Iterator[Fact]:
        """An agent's own row comes again at the end, with the state that it was left in."""
        timed = [self._of_kind(kind, *place) for kind, place in _KINDS.items()]
        yield from heapq.merge(*timed, self._documents(), key=attrgetter("at"))
        yield from self._of_kind("last_state", "agents", "coalesce(last_update_at, registered_at)")

    def agent(self, agent_id: str) -> Row | None:
        return next(self._rows("agents", "rowid", where="id = ?", given=(agent_id,)), None)

    def _rows(
        self,
        table: str,
        order: str,
        at: str = "NULL",
        where: str = "1",
        given: tuple[str, ...] = (),
    ) -> Iterator[Row]:
        if table not in self._tables:
            return
        names = [it for (it,) in self._connection.execute(_COLUMNS, (table,))]
        # As bytes, so that broken UTF-8 is mended and does not end the import.
        cells = (f"iif(typeof([{it}]) = 'text', CAST([{it}] AS BLOB), [{it}])" for it in names)
        query = f"SELECT {','.join(cells)}, {at} AS at FROM {table} WHERE {where} ORDER BY {order}"
        for values in self._connection.execute(query, given):
            decoded = (it.decode(errors="replace") if type(it) is bytes else it for it in values)
            yield dict(zip((*names, "at"), decoded, strict=True))

    def _of_kind(self, kind: str, table: str, time: str) -> Iterator[Fact]:
        for row in self._rows(table, f"julianday({time}), rowid", time):
            yield Fact(time_of(row, "at"), kind, row)

    def _documents(self) -> Iterator[Fact]:
        """Each is joined from its chunks."""
        latest = """max(coalesce(updated_at, created_at))
            OVER (PARTITION BY source_type, source_name)"""
        rows = self._rows(_DOCUMENTS, "at, source_type, source_name, chunk_index", latest)
        for _, group in itertools.groupby(rows, itemgetter("source_type", "source_name")):
            chunks = list(group)
            content = "\n\n".join(map(_section, chunks))
            yield Fact(time_of(chunks[0], "at"), "document", chunks[0] | {"content": content})


def _section(chunk: Row) -> str:
    heading, content = (chunk["heading"] or "").strip(), (chunk["content"] or "").strip("\n")
    return f"{heading}\n\n{content}" if heading and not content.startswith(heading) else content


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    try:
        if not is_from_rust(path):
            raise Invalid(f"{path} is not a database of the Rust MCPolly.")
        with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as connection:
            # One view of it, even if the Rust server is still writing.
            connection.execute("BEGIN")
            yield Source(connection)
    except apsw.Error as error:
        raise Invalid(
            f"{path} cannot be read as a database of the Rust MCPolly: {error}."
        ) from None
