"""The SQL that cannot be written once: types, triggers, full text and vectors."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mcpolly.events.database import Row, Statement, Transaction
from mcpolly.events.full_text import Phrase, Query

_TYPE = re.compile(r"\b(?:INTEGER|TEXT|BLOB|VECTOR|SIGNS|WITHOUT ROWID)\b")


class FullTextIndex(ABC):
    @abstractmethod
    def create(self, table: str) -> list[str]: ...

    @abstractmethod
    def rows(self, table: str) -> str:
        """The query behind its view. Searches take the name of that view."""

    @abstractmethod
    def add(self, sql: Transaction, table: str, rows: Sequence[Row]) -> None: ...


class PlainIndex(FullTextIndex):
    """Full text of rows of a position and words, which are found latest first."""

    @abstractmethod
    def withdraw(self, sql: Transaction, table: str, position: int, words: str) -> None:
        """`words` must be the very ones that it was given."""

    @abstractmethod
    def latest(self, view: str, query: Query, limit: int, *, marked: bool) -> Statement:
        """The positions of the rows with every phrase, which have the word `MARK` or lack it."""


class RankedIndex(FullTextIndex):
    """Full text of rows of an id, words and a tag. It stems English, and scores by BM25."""

    @abstractmethod
    def remove(self, sql: Transaction, table: str, first: int, last: int) -> None: ...

    @abstractmethod
    def purge(self, sql: Transaction, table: str) -> None:
        """Until this and `Database.clear_deleted` have run, it keeps removed rows' words."""

    @abstractmethod
    def best(self, view: str, query: Query, tag: str, limit: int, *, has_tag: bool) -> Statement:
        """The ids and scores of the best rows that have a tag, or that lack it."""

    @abstractmethod
    def counts(self, view: str, phrases: Sequence[Phrase]) -> Statement:
        """One row: how many rows hold each phrase."""


@dataclass(frozen=True)
class Dialect:
    # What it calls the types that tables are declared with, where it has other names.
    types: Mapping[str, str]
    # What else the first format needs, above all the triggers that keep history as it is.
    additions: str
    # A query that has a row if the table `log` exists.
    find_log: str
    # Keeps samples of a table's column out of the planner's statistics, if it takes any.
    unsampled: str | None
    plain_index: PlainIndex
    ranked_index: RankedIndex
    # The signs of the vector that is its one argument.
    signs: str
    # Of the vector in a column, `{}`, and the one that is its argument.
    cosine: str
    # Between two columns of signs.
    sign_distance: str

    def define(self, statements: str) -> str:
        return _TYPE.sub(lambda found: self.types.get(found[0], found[0]), statements)
