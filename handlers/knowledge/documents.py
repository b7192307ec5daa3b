"""Indexed documents: the list, one's text, and its earlier versions."""

from pydantic import Field

from mcpolly.events.event import stream_key
from mcpolly.events.knowledge import DocumentIndexed, document_stream
from mcpolly.events.refusals import NotFound
from mcpolly.events.text import ERASED, Reference, quote
from mcpolly.events.times import rfc3339
from mcpolly.handlers.arguments import MAX_NUMBER, Arguments, Count, Feed, Model, Nothing, WholeList
from mcpolly.handlers.context import Context
from mcpolly.handlers.knowledge.indexing import SourceType
from mcpolly.handlers.operation import EVERYONE, Tool, first_of, operation
from mcpolly.projections import knowledge
from mcpolly.projections.knowledge import KNOWLEDGE, Document


class SourceView(Model):
    document_id: str
    source_type: str
    source_name: str
    chunk_count: int
    # How many of its chunks are found by keyword only, for now.
    vectors_pending: int
    last_updated: str


class SourceQuery(WholeList):
    source_type: SourceType | None = None


@operation(EVERYONE, route="GET /embeddings/sources", tool=Tool())
async def list_embedding_sources(context: Context, given: SourceQuery) -> list[SourceView]:
    """List the indexed documents, the latest to change first."""
    sql, limit = context.log.database, given.limit or MAX_NUMBER
    documents = await knowledge.latest_documents(sql, given.source_type, limit + 1, given.offset)
    lacking = await context.recorder.vectors.lacking(documents)
    views = [
        SourceView(
            document_id=it.id,
            source_type=it.source_type or ERASED,
            source_name=it.source_name or ERASED,
            chunk_count=it.chunks,
            vectors_pending=lacking.get(it.key, 0),
            last_updated=rfc3339(it.changed_at),
        )
        for it in documents
    ]
    return first_of(views, limit)


class Library(Model):
    source_types: list[str]
    embedder_problem: str | None


@operation(EVERYONE)
async def get_library(context: Context, _: Nothing) -> Library:
    """Get the types of document that there are, and why the embedder last failed."""
    return Library(
        source_types=await knowledge.source_types(context.log.database),
        embedder_problem=context.recorder.vectors.embedder.problem,
    )


class OneDocument(Arguments):
    document_id: Reference


async def find_document(context: Context, document_id: str) -> Document:
    if found := await context.get(KNOWLEDGE, stream_key(document_stream(document_id.lower()))):
        return found
    raise NotFound(f"No document has the id {quote(document_id)}. List the sources to find it.")


class DocumentThen(OneDocument):
    version: Count | None = Field(None, description="An earlier one, by its position")


class DocumentView(Model):
    document_id: str
    source_type: str
    source_name: str
    version: int
    is_current: bool
    content: str
    created_at: str


@operation(EVERYONE, route="GET /embeddings/documents/{document_id}")
async def get_document(context: Context, given: DocumentThen) -> DocumentView:
    """Get the text of a document, as it is or in an earlier version."""
    sql, document = context.log.database, await find_document(context, given.document_id)
    version = given.version or document.version
    if version is None:
        raise NotFound("This document has been deleted. Its earlier versions can still be read.")
    if not await knowledge.is_version(sql, document.key, version):
        raise NotFound(f"This document has no version {version}. List its versions to find one.")
    [record] = await context.log.load([version])
    assert isinstance(record.event, DocumentIndexed)
    return DocumentView(
        document_id=document.id,
        source_type=record.event.source_type or ERASED,
        source_name=record.event.source_name or ERASED,
        version=version,
        is_current=version == document.version,
        content=record.event.content or "",
        created_at=rfc3339(record.at),
    )


class VersionFeed(Feed, OneDocument):
    pass


class VersionView(Model):
    version: int
    chunk_count: int
    created_at: str


@operation(EVERYONE, route="GET /embeddings/documents/{document_id}/versions")
async def list_versions(context: Context, given: VersionFeed) -> list[VersionView]:
    """List a document's versions, latest first."""
    key = (await find_document(context, given.document_id)).key
    return [
        VersionView(version=it.position, chunk_count=it.chunks, created_at=rfc3339(it.at))
        for it in await knowledge.latest_versions(
            context.log.database, key, given.limit, given.offset
        )
    ]
