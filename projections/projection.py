"""What a projection is: tables, and a pure fold from events to their rows."""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from types import NoneType
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from mcpolly.events.database import Row, Sql, Transaction
from mcpolly.events.dialect import Dialect, FullTextIndex
from mcpolly.events.event import Event, Recorded

_COLUMN_TYPES = {int: "BIGINT", str: "TEXT", bytes: "BLOB"}


class Table[R]:
    """A table whose columns are the fields of a row class.

    Each generation has its own copy, `<name>_<number>`. A view called `<name>` points to the live
    one, so queries name no generation and a switch is atomic for every process.
    """

    def __init__(
        self, name: str, row: type[R], key: str, indexes: Iterable[str] = (), *, wide: bool = False
    ) -> None:
        self.name = name
        self.row = row
        self.key = key
        self.indexes = tuple(indexes)
        # Rows of a kilobyte or so are stored badly inside their key's index.
        self._options = "" if wide else "WITHOUT ROWID"
        self._hints = get_type_hints(row)
        self.columns = tuple(self._hints)
        self.values = attrgetter(*self.columns)
        changes = ",".join(f"{it} = excluded.{it}" for it in self.columns if it != key)
        self.upsert = f"ON CONFLICT ({key}) DO UPDATE SET {changes}"

    def copy(self, number: int) -> str:
        return f"{self.name}_{number}"

    def rows(self, dialect: Dialect, number: int) -> str:
        return f"SELECT * FROM {self.copy(number)}"

    def add(self, sql: Transaction, number: int, rows: Sequence[Row]) -> None:
        sql.insert(self.copy(number), rows)

    def remove(self, sql: Transaction, number: int, first: int, last: int) -> None:
        where = f"{self.key} >= ? AND {self.key} <= ?"
        sql.execute(f"DELETE FROM {self.copy(number)} WHERE {where}", first, last)

    def create(self, dialect: Dialect, number: int) -> list[str]:
        table = self.copy(number)
        columns = ", ".join(f"{name} {_column_type(hint)}" for name, hint in self._hints.items())
        return [
            dialect.define(
                f"CREATE TABLE {table} ({columns}, PRIMARY KEY ({self.key})) {self._options}"
            ),
            *(
                f"CREATE INDEX {table}_{n} ON {table} ({indexed}){where}{condition}"
                for n, index in enumerate(self.indexes)
                for indexed, where, condition in [index.partition(" WHERE ")]
            ),
        ]

    def unsampled(self, dialect: Dialect, number: int) -> list[str]:
        """For a table that holds copies of text."""
        texts = [name for name, hint in self._hints.items() if _column_type(hint) == "TEXT"]
        return [form.format(self.copy(number), it) for it in texts if (form := dialect.unsampled)]

    async def select(self, sql: Sql, clauses: str, *args: Any) -> list[R]:
        """Rows of the live generation."""
        rows = await sql.fetch(f"SELECT * FROM {self.name} {clauses}", *args)
        return [self.row(*row) for row in rows]


class TextIndex[R](Table[R]):
    """Rows of a position and words. The words can be matched, but not read back."""

    def _kind(self, dialect: Dialect) -> FullTextIndex:
        return dialect.plain_index

    def rows(self, dialect: Dialect, number: int) -> str:
        return self._kind(dialect).rows(self.copy(number))

    def add(self, sql: Transaction, number: int, rows: Sequence[Row]) -> None:
        self._kind(sql.dialect).add(sql, self.copy(number), rows)

    def create(self, dialect: Dialect, number: int) -> list[str]:
        return self._kind(dialect).create(self.copy(number))

    def unsampled(self, dialect: Dialect, number: int) -> list[str]:
        """The index sees to that itself."""
        return []


class RankedTextIndex[R](TextIndex[R]):
    """Rows of an id, words and a tag, whose matches have scores."""

    def _kind(self, dialect: Dialect) -> FullTextIndex:
        return dialect.ranked_index

    def remove(self, sql: Transaction, number: int, first: int, last: int) -> None:
        sql.dialect.ranked_index.remove(sql, self.copy(number), first, last)


class Removal(NamedTuple):
    """What a fold returns to delete a range of keys from feeds. Those keys are never used again."""

    rows: tuple[type, ...]
    first: int
    last: int


class Rewrite(NamedTuple):
    """What a fold returns to change rows that no later event writes. `{}` is their table."""

    row: type
    statement: str
    values: tuple[Any, ...]


def _column_type(hint: Any) -> str:
    if hint in _COLUMN_TYPES:
        return _COLUMN_TYPES[hint]
    first = next(it for it in get_args(hint) if it is not NoneType)
    return _column_type(type(first) if get_origin(hint) is Literal else first)


@dataclass(frozen=True, eq=False)
class Projection[R]:
    """A read model. Raise `version` with any change to its tables or its fold.

    `fold` takes an event and its subject's row in `state`, or None if there is none yet, and
    returns the rows to write. That row, a dataclass, may be changed in place and returned. Rows of
    `feeds` are named tuples, which only a `Removal` or a `Rewrite` changes. A fold uses no clock,
    randomness or network, and never branches on text.
    """

    name: str
    version: int
    events: tuple[type[Event], ...]
    fold: Callable[[Recorded, R | None], Iterable[Any]]
    state: Table[R] | None = None
    # The key of the `state` row that an event is about, or None to pass over the event.
    subject: Callable[[Recorded], Hashable | None] = attrgetter("key")
    feeds: tuple[Table[Any], ...] = ()
    # The events whose text the fold copies. A replay reads no other text.
    copies_text: tuple[type[Event], ...] = ()
    # Inline: written with the event, so never stale. Otherwise: follows the log in the background.
    inline: bool = True
    # For an inline one: its fold can take long enough that it runs on a thread.
    has_slow_fold: bool = False
    # For an inline one that copies text: clear from a generation what erased events put there. A
    # background one that copies text has a single `TextIndex`, whose rows are withdrawn.
    scrub: Callable[[Transaction, int], Awaitable[None]] | None = None

    @property
    def tables(self) -> tuple[Table[Any], ...]:
        return (self.state, *self.feeds) if self.state else self.feeds

    async def get(self, sql: Sql, key: Hashable) -> R | None:
        assert self.state
        rows = await self.state.select(sql, f"WHERE {self.state.key} = ?", key)
        return rows[0] if rows else None
