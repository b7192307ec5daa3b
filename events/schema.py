"""The stored format: the tables that are not projections, and the migrations between versions."""

import asyncio
from uuid import uuid4

from mcpolly.events.database import Database, Sql, Transaction
from mcpolly.events.refusals import Unavailable
from mcpolly.events.sqlite import backups
from mcpolly.events.sqlite.staging_directories import stage_backup

_FORMAT_1 = """
CREATE TABLE log (id TEXT NOT NULL, format INTEGER NOT NULL, term BIGINT NOT NULL, public_key TEXT);

CREATE TABLE events (
    position INTEGER PRIMARY KEY,
    time BIGINT NOT NULL,
    stream TEXT NOT NULL,
    type TEXT NOT NULL,
    version INTEGER NOT NULL,
    actor TEXT NOT NULL,
    data TEXT NOT NULL,
    text_hash BLOB NOT NULL,
    hash BLOB NOT NULL
);
CREATE TABLE texts (position INTEGER PRIMARY KEY, salt BLOB NOT NULL, text TEXT NOT NULL);
CREATE TABLE erased (position INTEGER PRIMARY KEY, erasure BIGINT NOT NULL);

CREATE TABLE secrets (id TEXT PRIMARY KEY, secret BLOB NOT NULL, used_at BIGINT);
CREATE INDEX secrets_by_secret ON secrets (secret);

CREATE TABLE reactors (name TEXT PRIMARY KEY, position BIGINT NOT NULL);

CREATE TABLE embedders (name TEXT PRIMARY KEY, model BIGINT NOT NULL, position BIGINT NOT NULL);
CREATE TABLE embeddings (
    model BIGINT NOT NULL,
    digest BIGINT NOT NULL,
    vector VECTOR NOT NULL,
    PRIMARY KEY (model, digest)
);
CREATE TABLE vectors (
    model BIGINT NOT NULL,
    document BIGINT NOT NULL,
    digest BIGINT NOT NULL,
    kind BIGINT NOT NULL,
    signs SIGNS NOT NULL,
    PRIMARY KEY (model, document, digest)
) WITHOUT ROWID;
CREATE INDEX vectors_by_digest ON vectors (digest, model);

CREATE TABLE generations (
    projection TEXT NOT NULL,
    number BIGINT NOT NULL,
    version INTEGER NOT NULL,
    state TEXT NOT NULL,
    position BIGINT NOT NULL,
    tables TEXT NOT NULL,
    lease_until BIGINT,
    stall TEXT,
    PRIMARY KEY (projection, number)
);
"""

# Item N takes a database from format N to format N + 1.
MIGRATIONS = [_FORMAT_1]


async def migrate(database: Database) -> None:
    """Bring the database to today's format in one transaction. A file is backed up first."""
    if (found := await format_of(database)) < len(MIGRATIONS):
        if found and not database.is_shared:
            backup = backups.new_name(database.path, "migration")
            with stage_backup(database.path, backup) as copy_path:
                await asyncio.to_thread(backups.copy, database.path, copy_path, with_key=True)
        async with database.transaction() as sql:
            await bring_up(sql)


async def bring_up(sql: Transaction) -> None:
    # Another process may have got here first.
    found = await format_of(sql)
    for number, script in enumerate(MIGRATIONS[found:], found):
        sql.execute(sql.dialect.define(script))
        if number == 0:
            sql.execute(sql.dialect.additions)
            sql.execute("INSERT INTO log VALUES (?, 0, 0, NULL)", str(uuid4()))
    sql.execute("UPDATE log SET format = ?", len(MIGRATIONS))


async def format_of(sql: Sql) -> int:
    if not await sql.fetch(sql.dialect.find_log):
        return 0
    [(found,)] = await sql.fetch("SELECT format FROM log")
    if found > len(MIGRATIONS):
        raise Unavailable(
            f"This database has format {found}, from a newer MCPolly; this one reads up to "
            f"format {len(MIGRATIONS)}. Upgrade MCPolly."
        )
    return int(found)
