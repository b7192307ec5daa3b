"""Search the documents."""

from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from mcpolly.events.database import Sql
from mcpolly.events.refusals import Refusal
from mcpolly.events.text import ERASED, Message
from mcpolly.handlers.arguments import Arguments, Model, whole
from mcpolly.handlers.context import Context
from mcpolly.handlers.knowledge.embedders import Away
from mcpolly.handlers.knowledge.indexing import SourceType
from mcpolly.handlers.knowledge.ranking import Scores, rank
from mcpolly.handlers.operation import EVERYONE, Noted, Tool, operation
from mcpolly.projections import knowledge
from mcpolly.projections.vectors import QueryVector, other_embedder

MAX_HITS = 100
MAX_QUESTION = 2000

Question = Annotated[Message, AfterValidator(lambda text: text.strip()[:MAX_QUESTION])]
Mode = Literal["hybrid", "keyword"]


class Hit(Model):
    heading: str
    content: str
    source_name: str
    source_type: str
    # From 0 for the best that a hit can be, to 1. It compares hits of one search only.
    distance: float
    document_id: str
    first_line: int
    last_line: int
    search_mode: Mode


async def as_hits(sql: Sql, scores: Scores, mode: Mode) -> list[Hit]:
    """A chunk that has been replaced meanwhile is left out."""
    chunks = await knowledge.chunks_with(sql, scores)
    documents = await knowledge.documents_with(sql, {it.document for it in chunks.values()})
    return [
        Hit(
            heading=chunk.heading,
            content=chunk.content,
            source_name=documents[chunk.document].source_name or ERASED,
            source_type=documents[chunk.document].source_type or ERASED,
            distance=round(max(0, 1 - score), 6),
            document_id=documents[chunk.document].id,
            first_line=chunk.first_line,
            last_line=chunk.last_line,
            search_mode=mode,
        )
        for id_, score in scores.items()
        if (chunk := chunks.get(id_))
    ]


async def _as_vector(context: Context, question: str) -> tuple[QueryVector | None, str | None]:
    try:
        return await context.recorder.vectors.of_query(question), None
    except (Away, Refusal) as problem:
        return None, f"Searched by keyword only. {problem}"


async def rank_among(context: Context, question: str, kind: int, chunks: Collection[int]) -> Scores:
    if not chunks:
        return {}
    asked, _ = await _as_vector(context, question)
    async with context.log.database.snapshot() as view:
        return await rank(view, question, asked, kind, chunks)


async def find(context: Context, question: str, source_type: str | None, count: int) -> Noted[Hit]:
    sql, vectors = context.log.database, context.recorder.vectors
    if not await knowledge.latest_documents(sql, None, 1, 0):
        return Noted([], "No document has been indexed yet.")
    kind = knowledge.digest(source_type) if source_type else None
    asked, note = await _as_vector(context, question)
    async with context.log.database.snapshot() as view:
        best = dict(list((await rank(view, question, asked, kind)).items())[:count])
        hits = await as_hits(view, best, "hybrid" if asked else "keyword")
    if asked and await vectors.are_pending():
        note = "Some vectors are pending, so their documents are found by keyword only."
        if other := await other_embedder(sql, vectors.embedder.name):
            note += (
                f" They were embedded with {other}, and this search with {vectors.embedder.name}."
            )
    return Noted(hits, note)


class Scope(Arguments):
    source_type: SourceType | None = Field(None, description="Such as prd or design")
    top_k: Annotated[int, whole(1), AfterValidator(lambda it: min(it, MAX_HITS))] = 5


class ToolSearch(Scope):
    query: Question = Field(description="A question, a few words, or an exact identifier")


@operation(EVERYONE, tool=Tool())
async def search_embeddings(context: Context, given: ToolSearch) -> list[Hit]:
    """Search the team's indexed documents by meaning and by keyword. Best passages first."""
    return await find(context, given.query, given.source_type, given.top_k)


class RouteSearch(Scope):
    q: Question


@operation(EVERYONE, route="GET /embeddings/search")
async def search_knowledge(context: Context, given: RouteSearch) -> list[Hit]:
    """Search the indexed documents by meaning and by keyword. Best passages first."""
    return await find(context, given.q, given.source_type, given.top_k)
