"""Reach into a database as another program would."""

from contextlib import closing
from pathlib import Path

import apsw
import pytest

from tests.support.postgres import query


def run_sql(place, sql):
    if not isinstance(place, Path):
        return query(place.url, sql, schema=place.schema)
    with closing(apsw.Connection(str(place))) as connection:
        connection.set_busy_timeout(5000)
        return connection.execute(sql).fetchall()


def on_sqlite(statement):
    return pytest.param(statement, marks=pytest.mark.sqlite)


def drop_triggers(place):
    if isinstance(place, Path):
        for (name,) in run_sql(place, "SELECT name FROM sqlite_schema WHERE type = 'trigger'"):
            run_sql(place, f"DROP TRIGGER {name}")
    else:
        run_sql(place, "DROP FUNCTION refuse, check_erased CASCADE")


def drop_table(place, name):
    run_sql(place, f"DROP TABLE {name} {'' if isinstance(place, Path) else 'CASCADE'}")


def tables_in(place):
    if isinstance(place, Path):
        rows = run_sql(place, "SELECT name FROM sqlite_schema WHERE type = 'table'")
    else:
        rows = run_sql(place, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
    return [name for (name,) in rows]


def live_table(place, name):
    """The table behind a projection's view."""
    rows = run_sql(place, "SELECT number, tables FROM generations WHERE state = 'live'")
    return next(f"{name}_{number}" for number, tables in rows if name in tables.split())


def stored_bytes(place):
    """Every byte of a SQLite database. Of PostgreSQL, all that a query can reach."""
    if isinstance(place, Path):
        return b"".join(it.read_bytes() for it in (place, place.with_name(f"{place.name}-wal")))
    statistics = "(SELECT * FROM pg_stats WHERE schemaname = current_schema)"
    rows = (f"SELECT it::TEXT FROM {name} AS it" for name in (*tables_in(place), statistics))
    return str(sorted(run_sql(place, " UNION ALL ".join(rows)))).encode()
