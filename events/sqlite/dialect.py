"""SQLite's own SQL: its triggers, FTS5 and sqlite-vec."""

from collections.abc import Sequence

from mcpolly.events.database import Row, Statement, Transaction
from mcpolly.events.dialect import Dialect, PlainIndex, RankedIndex
from mcpolly.events.full_text import MARK, SIGNS, Phrase, Query

_TRIGGERS = """
-- INSERT OR REPLACE slips past the other two triggers, so an insert must come last.
CREATE TRIGGER events_append BEFORE INSERT ON events
    WHEN NEW.position != (SELECT coalesce(max(position), 0) + 1 FROM events)
    BEGIN SELECT RAISE(ABORT, 'events are only appended'); END;
CREATE TRIGGER events_no_update BEFORE UPDATE ON events
    BEGIN SELECT RAISE(ABORT, 'events are never changed'); END;
CREATE TRIGGER events_no_delete BEFORE DELETE ON events
    BEGIN SELECT RAISE(ABORT, 'events are never deleted'); END;

CREATE TRIGGER texts_append BEFORE INSERT ON texts
    WHEN NEW.position <= (SELECT max(position) FROM texts)
    BEGIN SELECT RAISE(ABORT, 'texts are only appended'); END;
CREATE TRIGGER texts_no_update BEFORE UPDATE ON texts
    BEGIN SELECT RAISE(ABORT, 'a text can only be erased'); END;
CREATE TRIGGER texts_only_erase BEFORE DELETE ON texts
    WHEN OLD.position NOT IN (SELECT position FROM erased)
    BEGIN SELECT RAISE(ABORT, 'a text can only be erased'); END;
"""
_TOKENIZER = f"unicode61 remove_diacritics 2 tokenchars '{SIGNS}'"


def _quoted(phrase: Phrase) -> str:
    return f'"{" ".join(phrase)}"'


def _expression(query: Query) -> str:
    joined = (" OR " if query.any_will_do else " ").join(map(_quoted, query.phrases))
    return f"{joined}*" if query.unfinished else joined


class _Plain(PlainIndex):
    def create(self, table: str) -> list[str]:
        """Contentless: it keeps no second copy of the text."""
        options = f"""content='', tokenize="{_TOKENIZER}\""""
        return [
            f"CREATE VIRTUAL TABLE {table} USING fts5(words, {options})",
            f"INSERT INTO {table} ({table}, rank) VALUES ('secure-delete', 1)",
        ]

    def rows(self, table: str) -> str:
        return f"SELECT rowid AS position, words FROM {table}"

    def add(self, sql: Transaction, table: str, rows: Sequence[Row]) -> None:
        sql.insert(f"{table} (rowid, words)", rows)

    def withdraw(self, sql: Transaction, table: str, position: int, words: str) -> None:
        statement = f"INSERT INTO {table} ({table}, rowid, words) VALUES ('delete', ?, ?)"
        sql.execute(statement, position, words)

    def latest(self, view: str, query: Query, limit: int, *, marked: bool) -> Statement:
        return (
            f"SELECT position FROM {view} WHERE words MATCH ? ORDER BY position DESC LIMIT ?",
            (f'({_expression(query)}) {"AND" if marked else "NOT"} "{MARK}"', limit),
        )


class _Ranked(RankedIndex):
    def create(self, table: str) -> list[str]:
        """It keeps its words, so that rows can be deleted by their ids.

        `secure-delete` would make replacing a large document hold the write lock for many seconds.
        """
        return [
            f'CREATE VIRTUAL TABLE {table} USING fts5(words, tag, tokenize="porter {_TOKENIZER}")',
            # The tag filters, and adds nothing to a score.
            f"INSERT INTO {table} ({table}, rank) VALUES ('rank', 'bm25(1, 0)')",
        ]

    def rows(self, table: str) -> str:
        return f"SELECT rowid AS id, words, tag, rank FROM {table}"

    def add(self, sql: Transaction, table: str, rows: Sequence[Row]) -> None:
        sql.insert(f"{table} (rowid, words, tag)", rows)

    def remove(self, sql: Transaction, table: str, first: int, last: int) -> None:
        sql.execute(f"DELETE FROM {table} WHERE rowid >= ? AND rowid <= ?", first, last)

    def purge(self, sql: Transaction, table: str) -> None:
        # `optimize` is quicker, but can leave some.
        sql.execute(f"INSERT INTO {table} ({table}) VALUES ('rebuild')")

    def best(self, view: str, query: Query, tag: str, limit: int, *, has_tag: bool) -> Statement:
        tagged = (
            "tag MATCH ?" if has_tag else f"id NOT IN (SELECT id FROM {view} WHERE tag MATCH ?)"
        )
        select = f"SELECT id, -rank AS score FROM {view} WHERE words MATCH ? AND {tagged}"
        return f"{select} ORDER BY score DESC, id LIMIT ?", (_expression(query), f'"{tag}"', limit)

    def counts(self, view: str, phrases: Sequence[Phrase]) -> Statement:
        counts = [f"(SELECT count(*) FROM {view} WHERE words MATCH ?)"] * len(phrases)
        return f"SELECT {','.join(counts)}", list(map(_quoted, phrases))


SQLITE = Dialect(
    types={"VECTOR": "BLOB", "SIGNS": "BLOB"},
    additions=_TRIGGERS,
    find_log="SELECT 1 FROM sqlite_schema WHERE name = 'log'",
    unsampled=None,
    plain_index=_Plain(),
    ranked_index=_Ranked(),
    signs="vec_quantize_binary(?)",
    cosine="1 - vec_distance_cosine({}, ?)",
    sign_distance="vec_distance_hamming(vec_bit({}), vec_bit({}))",
)
