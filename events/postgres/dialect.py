"""PostgreSQL's own SQL: its triggers, `tsvector` and pgvector."""

import re
import unicodedata
from collections.abc import Sequence

from mcpolly.events.database import Row, Statement, Transaction
from mcpolly.events.dialect import Dialect, PlainIndex, RankedIndex
from mcpolly.events.full_text import MARK, SIGNS, Phrase, Query

_ADDITIONS = """
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN RAISE '%', TG_ARGV[0]; END $$;

-- Positions are unique, so those that follow the last without a gap can only be new.
CREATE FUNCTION check_events() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF (SELECT max(position) - min(position) + 1 != count(*) OR min(position) != 1 + coalesce(
        (SELECT max(position) FROM events WHERE position < (SELECT min(position) FROM added)), 0
    ) FROM added) THEN RAISE 'events are only appended'; END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER events_append AFTER INSERT ON events REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION check_events();
CREATE TRIGGER events_no_update BEFORE UPDATE ON events
    EXECUTE FUNCTION refuse('events are never changed');
CREATE TRIGGER events_no_delete BEFORE DELETE OR TRUNCATE ON events
    EXECUTE FUNCTION refuse('events are never deleted');

CREATE FUNCTION check_texts() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF (SELECT count(*) FROM texts WHERE position >= (SELECT min(position) FROM added))
        != (SELECT count(*) FROM added) THEN RAISE 'texts are only appended'; END IF;
    RETURN NULL;
END $$;
CREATE FUNCTION check_erased() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF NOT EXISTS (SELECT 1 FROM erased WHERE position = OLD.position)
        THEN RAISE 'a text can only be erased'; END IF;
    RETURN OLD;
END $$;
CREATE TRIGGER texts_append AFTER INSERT ON texts REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION check_texts();
CREATE TRIGGER texts_no_update BEFORE UPDATE OR TRUNCATE ON texts
    EXECUTE FUNCTION refuse('a text can only be erased');
CREATE TRIGGER texts_only_erase BEFORE DELETE ON texts
    FOR EACH ROW EXECUTE FUNCTION check_erased();

-- The planner's statistics would keep samples, which no erasure reaches.
ALTER TABLE embeddings ALTER vector SET STATISTICS 0;
ALTER TABLE vectors ALTER signs SET STATISTICS 0;
ALTER TABLE texts ALTER text SET STATISTICS 0;
ALTER TABLE secrets ALTER secret SET STATISTICS 0;

-- The built-in `english` would drop common words, even from a phrase.
CREATE TEXT SEARCH DICTIONARY stems (TEMPLATE = snowball, language = english);
CREATE TEXT SEARCH CONFIGURATION stems (COPY = simple);
ALTER TEXT SEARCH CONFIGURATION stems ALTER MAPPING FOR asciiword WITH stems;

CREATE UNLOGGED TABLE nodes (id TEXT PRIMARY KEY, seen TIMESTAMPTZ NOT NULL, state TEXT NOT NULL);
ALTER TABLE nodes ALTER state SET STATISTICS 0;
"""

_UNSAMPLED = "ALTER TABLE {} ALTER {} SET STATISTICS 0"
_ACCENT = re.compile("[\u0300-\u036f]")
# PostgreSQL's parser, which the ranked index needs for its stems, would drop a sign.
_SPELLED = str.maketrans({sign: f"sign0{ord(sign)}" for sign in SIGNS})
# A longer word is cut, here and in a query alike, since the index would refuse it.
_WORD = re.compile(rf"([^\W_]{{1,200}}|[{SIGNS}{MARK}])(?:(?<=[^\W_])[^\W_]+)?")
# A long list of entries that wait to be sorted in would slow every search.
_GIN = "USING gin (lexemes) WITH (gin_pending_list_limit = 512)"
# What `ts_rank` gives a word that is there once. With more, it grows much as BM25 does.
_ONCE = 0.0607927
_RECENT = 5000


def _plain_words(text: str) -> list[str]:
    """Cut here, because PostgreSQL's parser would take a path or an address for one word."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", text)))
    return _WORD.findall(text.casefold())


def _words_of(phrase: Phrase) -> list[str]:
    return _plain_words(" ".join(phrase))


def _spelled(phrase: Phrase) -> list[str]:
    return [word.translate(_SPELLED) for word in _words_of(phrase)]


class _Plain(PlainIndex):
    """A `tsvector` holds too few places for a long text, so phrases are checked in the words."""

    def create(self, table: str) -> list[str]:
        return [
            f"""CREATE TABLE {table} (position BIGINT PRIMARY KEY, words TEXT NOT NULL,
            lexemes TSVECTOR GENERATED ALWAYS
                AS (array_to_tsvector(string_to_array(btrim(words), ' '))) STORED)""",
            *(_UNSAMPLED.format(table, it) for it in ("words", "lexemes")),
            f"CREATE INDEX ON {table} {_GIN}",
        ]

    def rows(self, table: str) -> str:
        return f"SELECT * FROM {table}"

    def add(self, sql: Transaction, table: str, rows: Sequence[Row]) -> None:
        sql.insert(table, [(at, f" {' '.join(_plain_words(words))} ") for at, words in rows])

    def withdraw(self, sql: Transaction, table: str, position: int, words: str) -> None:
        sql.execute(f"DELETE FROM {table} WHERE position = ?", position)

    def latest(self, view: str, query: Query, limit: int, *, marked: bool) -> Statement:
        phrases = list(map(_words_of, query.phrases))
        every_word = " & ".join(f"'{word}'" for words in phrases for word in words)
        in_order = [f" {' '.join(words)} " for words in phrases]
        if query.unfinished:
            every_word, in_order[-1] = f"{every_word}:*", in_order[-1].rstrip()
        matches = "lexemes @@ ?::TEXT::TSQUERY" + " AND strpos(words, ?) > 0" * len(phrases)
        args = f"{every_word} & {'' if marked else '!'}{MARK}", *in_order
        recent = f"(SELECT max(position) FROM {view}) - {_RECENT}"
        # A common word is soon found among the latest rows. The index would list all that have it.
        statement = f"""
            WITH every AS MATERIALIZED (SELECT position FROM {view} WHERE {matches})
            (SELECT position FROM (
                SELECT * FROM {view} WHERE position > {recent} ORDER BY position DESC OFFSET 0
            ) AS recent WHERE {matches})
            UNION ALL (SELECT position FROM every WHERE position <= {recent} ORDER BY position DESC)
            LIMIT ?"""
        return statement, (*args, *args, limit)


class _Ranked(RankedIndex):
    def create(self, table: str) -> list[str]:
        return [
            f"CREATE TABLE {table} (id BIGINT PRIMARY KEY, lexemes TSVECTOR, tag TEXT)",
            _UNSAMPLED.format(table, "lexemes"),
            f"CREATE INDEX ON {table} {_GIN}",
        ]

    def rows(self, table: str) -> str:
        return f"SELECT * FROM {table}"

    def add(self, sql: Transaction, table: str, rows: Sequence[Row]) -> None:
        ids, texts, tags = zip(*rows, strict=True)
        sql.execute(
            f"""INSERT INTO {table} SELECT id, to_tsvector('stems', words), tag
            FROM unnest(?::BIGINT[], ?::TEXT[], ?::TEXT[]) AS added (id, words, tag)""",
            *(ids, [" ".join(_plain_words(it)).translate(_SPELLED) for it in texts], tags),
        )

    def remove(self, sql: Transaction, table: str, first: int, last: int) -> None:
        sql.execute(f"DELETE FROM {table} WHERE id >= ? AND id <= ?", first, last)

    def purge(self, sql: Transaction, table: str) -> None:
        """Vacuuming does all of it."""

    def best(self, view: str, query: Query, tag: str, limit: int, *, has_tag: bool) -> Statement:
        """`ts_rank` alone takes no account of how rare a word is.

        `OFFSET 0` keeps each row's words out of the window, which would copy them all.
        """
        phrases = list(map(_spelled, query.phrases))
        if query.unfinished:
            phrases[-1][-1] += ":*"
        statement = f"""
            WITH terms AS MATERIALIZED (
                SELECT to_tsquery('stems', phrase) AS phrase, to_tsquery('stems', first) AS first
                FROM unnest(?::TEXT[], ?::TEXT[]) AS given (phrase, first)
            ), hits AS MATERIALIZED (
                SELECT hit.* FROM terms CROSS JOIN LATERAL (
                    SELECT *, (count(*) OVER ())::FLOAT AS holders FROM (
                        SELECT id, tag, length(lexemes)::FLOAT AS size,
                            ts_rank(lexemes, first) / {_ONCE}::FLOAT AS weight
                        FROM {view} WHERE lexemes @@ phrase OFFSET 0
                    ) AS scored
                ) AS hit
            )
            SELECT id, sum(
                greatest(1e-6, ln(((SELECT count(*) FROM {view}) - holders + .5) / (holders + .5)))
                * weight * 2.2 / (1.3 + 0.9 * size / (SELECT avg(size) FROM hits))
            ) AS score
            FROM hits WHERE tag {"=" if has_tag else "!="} ? GROUP BY id HAVING count(*) >= ?
            ORDER BY score DESC, id LIMIT ?"""
        needed = 1 if query.any_will_do else len(phrases)
        whole, first = [" <-> ".join(it) for it in phrases], ["".join(it[:1]) for it in phrases]
        return statement, (whole, first, tag, needed, limit)

    def counts(self, view: str, phrases: Sequence[Phrase]) -> Statement:
        count = f"(SELECT count(*) FROM {view} WHERE lexemes @@ to_tsquery('stems', ?))"
        words = [" <-> ".join(_spelled(it)) for it in phrases]
        return f"SELECT {','.join([count] * len(phrases))}", words


def dialect_with(pgvector: str) -> Dialect:
    """`pgvector` is that extension's schema. It may hold others' tables, so is not searched."""
    return Dialect(
        types={
            "INTEGER": "BIGINT",
            # Ranges of keys count on the order of bytes.
            "TEXT": 'TEXT COLLATE "C"',
            "BLOB": "BYTEA",
            "VECTOR": f"{pgvector}.vector",
            "SIGNS": "BIT VARYING",
            "WITHOUT ROWID": "",
        },
        additions=_ADDITIONS,
        find_log="SELECT 1 FROM pg_tables WHERE schemaname = current_schema AND tablename = 'log'",
        unsampled=_UNSAMPLED,
        plain_index=_Plain(),
        ranked_index=_Ranked(),
        signs=f"{pgvector}.binary_quantize(CAST(? AS {pgvector}.vector))",
        cosine=f"1 - ({{}} OPERATOR({pgvector}.<=>) ?)",
        sign_distance=f"({{}} OPERATOR({pgvector}.<~>) {{}})",
    )
