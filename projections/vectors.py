"""The vectors of the current chunks.

No pure fold can fill these tables, so they have no generations and a rebuild leaves them alone.
`embeddings` caches a vector by model and content. `vectors` is what a search scans: one narrow row
for each chunk, with the signs of its vector.
"""

from array import array
from collections.abc import Collection, Sequence
from typing import NamedTuple

from mcpolly.events.database import Sql, Transaction, listed
from mcpolly.projections.knowledge import CHUNKS, SKILL_KIND, Chunk, chunk_ids

_AT_ONCE = 2000
_HAS_VECTOR = """EXISTS (SELECT 1 FROM vectors AS v
    WHERE v.model = ? AND v.document = chunks.document AND v.digest = chunks.digest)"""


class Progress(NamedTuple):
    """How far the embedder of this name has got."""

    name: str
    # What it turned out to be, when it last answered. Vectors of two models never meet.
    model: int = 0
    # Every document that last changed by this position has its vectors.
    position: int = 0


class QueryVector(NamedTuple):
    model: int
    vector: bytes


async def other_embedder(sql: Sql, name: str) -> str | None:
    rows = await sql.fetch("SELECT name FROM embedders WHERE name != ? AND model != 0", name)
    return rows[0][0] if rows else None


async def progress_of(sql: Sql, name: str) -> Progress:
    rows = await sql.fetch("SELECT * FROM embedders WHERE name = ?", name)
    return Progress(*rows[0]) if rows else Progress(name)


def save_progress(sql: Transaction, progress: Progress) -> None:
    change = "model = excluded.model, position = excluded.position"
    sql.insert("embedders", [progress], f"ON CONFLICT (name) DO UPDATE SET {change}")


async def lacking_vectors(sql: Sql, model: int, ids: tuple[int, int], limit: int) -> list[Chunk]:
    clauses = f"WHERE id >= ? AND id <= ? AND NOT {_HAS_VECTOR} ORDER BY id LIMIT ?"
    return await CHUNKS.select(sql, clauses, *ids, model, limit)


async def count_lacking(sql: Sql, model: int, documents: Collection[int]) -> dict[int, int]:
    rows = await sql.fetch(
        f"SELECT document, count(*) FROM chunks WHERE document IN ({listed(documents)}) "
        f"AND NOT {_HAS_VECTOR} GROUP BY document",
        model,
    )
    return dict(rows)


async def any_lacking(sql: Sql, progress: Progress) -> bool:
    """Chunks are embedded in order, so the search starts from the last."""
    rows = await sql.fetch(
        f"SELECT 1 FROM chunks WHERE id > ? AND NOT {_HAS_VECTOR} ORDER BY id DESC LIMIT 1",
        *(chunk_ids(progress.position)[1], progress.model),
    )
    return bool(rows)


async def cached(sql: Sql, model: int, digests: Collection[int]) -> dict[int, bytes]:
    rows = await sql.fetch(
        f"SELECT digest, vector FROM embeddings WHERE model = ? AND digest IN ({listed(digests)})",
        model,
    )
    return dict(rows)


def keep_vectors(sql: Transaction, model: int, vectors: Sequence[tuple[Chunk, bytes]]) -> None:
    """A chunk that has gone meanwhile leaves nothing."""
    if_there = "FROM chunks WHERE id = ? ON CONFLICT DO NOTHING"
    for chunk, vector in vectors:
        for statement in (
            f"INSERT INTO embeddings SELECT ?, digest, ? {if_there}",
            f"INSERT INTO vectors SELECT ?, document, digest, kind, {sql.dialect.signs} {if_there}",
        ):
            sql.execute(statement, model, vector, chunk.id)


async def drop_unused(sql: Transaction, model: int, document: int) -> bool:
    """Remove some vectors of a document's former chunks, and say whether all are gone."""
    rows = await sql.fetch(
        """SELECT digest FROM vectors AS v WHERE model = ? AND document = ? AND NOT EXISTS (
            SELECT 1 FROM chunks WHERE chunks.document = v.document AND chunks.digest = v.digest
        ) LIMIT ?""",
        *(model, document, _AT_ONCE),
    )
    if rows:
        digests = f"model = ? AND digest IN ({listed(it for (it,) in rows)})"
        sql.execute(f"DELETE FROM vectors WHERE {digests} AND document = ?", model, document)
        sql.execute(
            f"""DELETE FROM embeddings WHERE {digests} AND NOT EXISTS (SELECT 1 FROM vectors AS v
                WHERE v.model = embeddings.model AND v.digest = embeddings.digest)""",
            model,
        )
    return len(rows) < _AT_ONCE


async def drop_other_models(sql: Transaction, kept: Progress) -> bool:
    """Take one short step, and say whether all are gone."""
    sql.execute("DELETE FROM embedders WHERE name != ?", kept.name)
    rows = await sql.fetch(
        "SELECT model, digest FROM embeddings WHERE model < ? OR model > ? LIMIT ?",
        *(kept.model, kept.model, _AT_ONCE),
    )
    for table in ("vectors", "embeddings"):
        for row in rows:
            sql.execute(f"DELETE FROM {table} WHERE model = ? AND digest = ?", *row)
    return not rows


async def nearest(sql: Sql, asked: QueryVector, kind: int | None, limit: int) -> list[int]:
    """Chunks that are near by signs alone, which is rough, but reads a 32nd of the bytes."""
    of_kind = f"AND kind != {SKILL_KIND:d}" if kind is None else f"AND kind = {kind:d}"
    chunk = "(SELECT min(id) FROM chunks WHERE document = v.document AND digest = v.digest)"
    signs, distance = sql.dialect.signs, sql.dialect.sign_distance.format("signs", "wanted_signs")
    # Vectors outlive their chunks for a while. Only if many do is it worth checking each one.
    for only_live in ("", f"AND {chunk} > 0"):
        rows = await sql.fetch(
            f"""WITH wanted AS MATERIALIZED (SELECT {signs} AS wanted_signs), near AS MATERIALIZED (
                SELECT document, digest FROM wanted CROSS JOIN vectors AS v
                WHERE model = ? {of_kind} {only_live}
                ORDER BY {distance} LIMIT ?
            )
            SELECT {chunk} FROM near AS v""",
            *(asked.vector, asked.model, limit),
        )
        live = [id_ for (id_,) in rows if id_]
        if len(rows) < limit or len(live) > limit // 2:
            break
    return live


async def likeness(sql: Sql, model: int, vector: bytes, ids: Collection[int]) -> dict[int, float]:
    """The cosine of each chunk that has a vector."""
    rows = await sql.fetch(
        f"""SELECT id, {sql.dialect.cosine.format("vector")} FROM chunks CROSS JOIN embeddings
        WHERE id IN ({listed(ids)}) AND model = ? AND embeddings.digest = chunks.digest""",
        *(vector, model),
    )
    return dict(rows)


async def vectors_of(sql: Sql, model: int, ids: Collection[int]) -> list[array[float]]:
    rows = await sql.fetch(
        f"""SELECT vector FROM chunks CROSS JOIN embeddings
        WHERE id IN ({listed(ids)}) AND model = ? AND embeddings.digest = chunks.digest""",
        model,
    )
    return [array("f", vector) for (vector,) in rows]
