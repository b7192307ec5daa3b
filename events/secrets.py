"""Secrets, kept beside the log and never in it. Each has the id of what it belongs to."""

import secrets
from hashlib import sha256

from mcpolly.events.database import Sql, Transaction


def new_token() -> str:
    return secrets.token_urlsafe(32)


def digest(token: str) -> bytes:
    return sha256(token.encode(errors="replace")).digest()


def keep(sql: Transaction, owner_id: str, secret: bytes) -> None:
    """Store a secret, in place of any that its owner had."""
    sql.execute(
        "INSERT INTO secrets (id, secret) VALUES (?, ?) "
        "ON CONFLICT (id) DO UPDATE SET secret = excluded.secret",
        owner_id,
        secret,
    )


def keep_token(sql: Transaction, owner_id: str, token: str) -> None:
    keep(sql, owner_id, digest(token))


def forget(sql: Transaction, owner_id: str) -> None:
    sql.execute("DELETE FROM secrets WHERE id = ?", owner_id)


async def owner_of(sql: Sql, token_digest: bytes) -> str | None:
    rows = await sql.fetch("SELECT id FROM secrets WHERE secret = ?", token_digest)
    return rows[0][0] if rows else None


async def secret_of(sql: Sql, owner_id: str) -> bytes:
    [(secret,)] = await sql.fetch("SELECT secret FROM secrets WHERE id = ?", owner_id)
    return bytes(secret)


async def secrets_under(sql: Sql, prefix: str) -> dict[str, bytes]:
    """The secrets whose owners' ids are `<prefix>/…`, by the rest of the id."""
    rows = await sql.fetch(
        "SELECT id, secret FROM secrets WHERE id > ? AND id < ?", f"{prefix}/", f"{prefix}0"
    )
    return {owner_id[len(prefix) + 1 :]: bytes(secret) for owner_id, secret in rows}


def note_uses(sql: Transaction, uses: dict[str, int]) -> None:
    for owner_id, time in uses.items():
        sql.execute("UPDATE secrets SET used_at = ? WHERE id = ?", time, owner_id)


async def last_uses(sql: Sql) -> dict[str, int]:
    rows = await sql.fetch("SELECT id, used_at FROM secrets WHERE used_at IS NOT NULL")
    return {row[0]: row[1] for row in rows}
