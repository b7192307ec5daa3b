"""Documents with their versions, and the chunks and words of each one's current version.

A skill is here too, as one chunk of its own kind. It has no name here, and no list shows it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

from mcpolly.events.access import get_owner_key
from mcpolly.events.database import Sql, Transaction, listed
from mcpolly.events.event import Recorded
from mcpolly.events.full_text import Phrase, Query, as_words
from mcpolly.events.knowledge import MAX_CHUNKS, DocumentDeleted, DocumentIndexed
from mcpolly.events.skills import SkillDeleted, SkillPublished
from mcpolly.projections.projection import Projection, RankedTextIndex, Removal, Table

SKILL_KIND = 0


@dataclass(slots=True)
class Document:
    key: int
    id: str
    source_type: str | None = None
    source_name: str | None = None
    # The position of its current version, or None once it is deleted.
    version: int | None = None
    chunks: int = 0
    changed_from: int = 0
    changed_at: int = 0
    is_skill: int = 0
    # The key whose owner owns it: the one that created it, or indexed it after a deletion.
    owner_key: str = ""


class Version(NamedTuple):
    document: int
    position: int
    at: int
    chunks: int


class Chunk(NamedTuple):
    # Its version's position times `MAX_CHUNKS`, plus its place in that version.
    id: int
    document: int
    kind: int
    # Of `passage`. It is the key of the chunk's vector.
    digest: int
    first_line: int
    last_line: int
    heading: str
    context: str
    content: str

    @property
    def passage(self) -> str:
        return _passage(self.context, self.content)


class Words(NamedTuple):
    id: int
    words: str
    tag: str


def _passage(context: str, content: str) -> str:
    return f"{context}\n{content}" if context else content


def digest(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)


def _tag(kind: int) -> str:
    return str(kind % 2**64)


def fold(record: Recorded, document: Document | None) -> list[object]:
    event, position = record.event, record.position
    document = document or Document(record.key, record.subject_id)
    rows: list[object] = [document]
    if document.version:
        rows.append(Removal((Chunk, Words), *chunk_ids(document.version)))
    else:
        document.owner_key = get_owner_key(record.actor)
    document.changed_from, document.changed_at = position, record.at
    if isinstance(event, SkillPublished):
        document.version, document.is_skill, id_ = position, 1, chunk_ids(position)[0]
        rows.append(Version(record.key, position, record.at, 1))
        passage = f"{event.name}: {event.description}"
        rows.append(Chunk(id_, record.key, SKILL_KIND, digest(passage), 1, 1, "", "", passage))
        return [*rows, Words(id_, as_words(passage), _tag(SKILL_KIND))]
    if not isinstance(event, DocumentIndexed):
        document.version, document.chunks = None, 0
        return rows
    document.source_type, document.source_name = event.source_type, event.source_name
    document.version, document.chunks = position, event.chunks
    rows.append(Version(record.key, position, record.at, event.chunks))
    kind = digest(event.source_type or "")
    for id_, part in enumerate(event.parts, position * MAX_CHUNKS):
        content = (event.content or "")[part.start : part.end]
        passage = _passage(part.context, content)
        rows.append(Chunk(id_, record.key, kind, digest(passage), *part[2:], content))
        rows.append(Words(id_, as_words(f"{event.source_name}\n{passage}"), _tag(kind)))
    return rows


def chunk_ids(version: int) -> tuple[int, int]:
    return version * MAX_CHUNKS, (version + 1) * MAX_CHUNKS - 1


_DOCUMENTS = Table(
    "documents", Document, key="key", indexes=["source_name, source_type", "changed_from"]
)
_VERSIONS = Table("document_versions", Version, key="document, position")
CHUNKS = Table("chunks", Chunk, key="id", indexes=["document, digest, id"], wide=True)

_WORDS = RankedTextIndex("chunk_words", Words, key="id")


async def scrub(sql: Transaction, number: int) -> None:
    """A document is deleted before its current version is erased, so it has no chunks left."""
    if not await sql.fetch(
        """SELECT 1 FROM document_versions JOIN erased USING (position)
        JOIN erasures ON erasures.position = erasure WHERE events IS NULL LIMIT 1"""
    ):
        return
    sql.execute(
        f"""UPDATE {_DOCUMENTS.copy(number)} SET source_type = NULL, source_name = NULL
        WHERE (SELECT max(position) FROM document_versions WHERE document = key)
            IN (SELECT position FROM erased)"""
    )
    sql.dialect.ranked_index.purge(sql, _WORDS.copy(number))
    sql.execute(
        """DELETE FROM vectors WHERE NOT EXISTS (SELECT 1 FROM chunks
            WHERE chunks.document = vectors.document AND chunks.digest = vectors.digest)"""
    )
    sql.execute(
        """DELETE FROM embeddings WHERE NOT EXISTS (SELECT 1 FROM vectors
            WHERE vectors.model = embeddings.model AND vectors.digest = embeddings.digest)"""
    )


KNOWLEDGE = Projection(
    "knowledge",
    version=2,
    events=(DocumentIndexed, DocumentDeleted, SkillPublished, SkillDeleted),
    fold=fold,
    state=_DOCUMENTS,
    feeds=(_VERSIONS, CHUNKS, _WORDS),
    has_slow_fold=True,
    scrub=scrub,
    copies_text=(DocumentIndexed, SkillPublished),
)


async def documents_named(sql: Sql, name: str, source_type: str | None) -> list[Document]:
    """Deleted ones too. Without a type, those of every type."""
    clauses = "WHERE source_name = ? AND source_type = coalesce(?, source_type)"
    return await _DOCUMENTS.select(sql, clauses, name, source_type)


async def latest_documents(
    sql: Sql, source_type: str | None, limit: int, offset: int
) -> list[Document]:
    of_type, args = ("AND source_type = ?", [source_type]) if source_type else ("", [])
    clauses = (
        f"WHERE version > 0 AND is_skill = 0 {of_type} ORDER BY changed_from DESC LIMIT ? OFFSET ?"
    )
    return await _DOCUMENTS.select(sql, clauses, *args, limit, offset)


async def documents_with(sql: Sql, keys: Collection[int]) -> dict[int, Document]:
    return {it.key: it for it in await _DOCUMENTS.select(sql, f"WHERE key IN ({listed(keys)})")}


async def current_between(sql: Sql, first: int, last: int) -> list[Document]:
    """The documents whose current version is in this range of positions."""
    clauses = "WHERE changed_from >= ? AND changed_from <= ? AND version > 0 AND is_skill = 0"
    return await _DOCUMENTS.select(sql, clauses, first, last)


async def changed_since(sql: Sql, position: int, limit: int) -> list[Document]:
    clauses = "WHERE changed_from > ? ORDER BY changed_from LIMIT ?"
    return await _DOCUMENTS.select(sql, clauses, position, limit)


async def source_types(sql: Sql) -> list[str]:
    rows = await sql.fetch(
        "SELECT DISTINCT source_type FROM documents WHERE version > 0 AND source_type > '' "
        "ORDER BY source_type LIMIT 100"
    )
    return [name for (name,) in rows]


async def chunk_count(sql: Sql) -> int:
    [(count,)] = await sql.fetch("SELECT sum(chunks + is_skill) FROM documents WHERE version > 0")
    return int(count or 0)


async def latest_versions(sql: Sql, document: int, limit: int, offset: int) -> list[Version]:
    clauses = "WHERE document = ? ORDER BY position DESC LIMIT ? OFFSET ?"
    return await _VERSIONS.select(sql, clauses, document, limit, offset)


async def is_version(sql: Sql, document: int, position: int) -> bool:
    clauses = "WHERE document = ? AND position = ?"
    return bool(await _VERSIONS.select(sql, clauses, document, position))


async def chunks_with(sql: Sql, ids: Collection[int]) -> dict[int, Chunk]:
    return {it.id: it for it in await CHUNKS.select(sql, f"WHERE id IN ({listed(ids)})")}


async def best_by_words(sql: Sql, query: Query, kind: int | None, limit: int) -> dict[int, float]:
    """Chunks by their BM25 score, best first. With no kind, those of documents."""
    tag, has_it = _tag(SKILL_KIND if kind is None else kind), kind is not None
    statement, args = sql.dialect.ranked_index.best(_WORDS.name, query, tag, limit, has_tag=has_it)
    return dict(await sql.fetch(statement, *args))


async def chunks_holding(sql: Sql, phrases: Sequence[Phrase]) -> tuple[int, ...]:
    """How many chunks hold each phrase."""
    statement, args = sql.dialect.ranked_index.counts(_WORDS.name, phrases)
    [counts] = await sql.fetch(statement, *args)
    return counts


async def last_change(sql: Sql) -> int:
    [(position,)] = await sql.fetch("SELECT max(changed_from) FROM documents")
    return position or 0
