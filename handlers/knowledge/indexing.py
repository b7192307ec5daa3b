"""Index a document, or take one out of the index."""

import asyncio
from typing import Annotated, NamedTuple
from uuid import uuid4

from pydantic import AfterValidator, Field, PlainValidator

from mcpolly.events.event import stream_key
from mcpolly.events.knowledge import DocumentDeleted, DocumentIndexed, as_outline, document_stream
from mcpolly.events.memory_budget import wait_for_task
from mcpolly.events.refusals import Conflict, NotFound, Refusal
from mcpolly.events.text import Message, Name, Reference, quote
from mcpolly.handlers.arguments import Arguments, Model, whole
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.knowledge.drafts import Draft, draft
from mcpolly.handlers.knowledge.embedders import Away
from mcpolly.handlers.knowledge.vectors import Vectors
from mcpolly.handlers.operation import ADMINS, REPORTERS, Tool, operation
from mcpolly.projections.knowledge import KNOWLEDGE, Document, documents_named

PATIENCE_SECONDS = 20


def _content(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"must be the document's text, not {quote(value)}")
    return value


SourceType = Annotated[Name, AfterValidator(str.lower)]
Content = Annotated[
    str, PlainValidator(_content, str), Field(description="The whole document, in Markdown")
]


class NewDocument(Arguments):
    source_type: SourceType
    source_name: Name
    content: Content
    wait_seconds: Annotated[int, whole(0, 86_400)] | None = Field(
        None, description=f"How long to wait for its vectors; {PATIENCE_SECONDS} by default"
    )


class StoredDocument(NamedTuple):
    document_id: str
    version: int
    changed: bool


class Indexed(Model):
    chunks_indexed: int
    document_id: str
    # False if it had this content already.
    changed: bool
    redacted_lines: list[int]
    vectors_pending: bool
    notice: str | None


@operation(REPORTERS, route="POST /embeddings/index")
async def index_document(context: Context, given: NewDocument) -> Indexed:
    """Add a document, or replace the one of this type and name. It returns when the document is
    found by its meaning, or says that for now it is found only by its words."""
    prepared = await asyncio.to_thread(draft, given.content)
    stored = await context.change(lambda change: append_document(change, given, prepared))
    return await _embed_document(context, stored, prepared, given.wait_seconds)


class IndexFileArguments(NewDocument):
    source_path: Message = Field(description="The file's absolute path")
    replace: bool = Field(False, description="Replace a document that came from another path")


class IndexFileResult(Indexed):
    # It replaced a document whose path was not recorded, which may have been another file.
    replaced_unknown_source: bool


@operation(ADMINS)
async def index_file(context: Context, arguments: IndexFileArguments) -> IndexFileResult:
    """Index a file of this host, unless that would replace the document of another file."""
    prepared = await asyncio.to_thread(draft, arguments.content)

    async def store_file(change: Change) -> tuple[StoredDocument, bool]:
        document = await _find_document_by_name(change, arguments)
        current = await _load_current_version(change, document)
        replaces = current and current.content != prepared.content and not arguments.replace
        previous_path = current.source_path if current else None
        if replaces and previous_path not in (None, arguments.source_path):
            raise Conflict(
                f"The document {quote(arguments.source_name)} was indexed from {previous_path}. "
                "Pass --replace to replace it, or --prefix NAME to keep both."
            )
        has_moved = arguments.replace and previous_path != arguments.source_path
        stored = await append_document(
            change, arguments, prepared, arguments.source_path, force=has_moved
        )
        return stored, bool(replaces and previous_path is None)

    stored, replaced_unknown_source = await context.change(store_file)
    indexed = await _embed_document(context, stored, prepared, arguments.wait_seconds)
    return IndexFileResult(**dict(indexed), replaced_unknown_source=replaced_unknown_source)


async def _embed_document(
    context: Context, stored: StoredDocument, prepared: Draft, wait_seconds: int | None
) -> Indexed:
    """Start computing the vectors of a stored version, and wait up to `wait_seconds` for them."""
    document_id, version, changed = stored
    vectors, key = context.recorder.vectors, stream_key(document_stream(document_id))
    filling = context.recorder.start(_fill(vectors, key, version))
    timeout = PATIENCE_SECONDS if wait_seconds is None else wait_seconds
    done = await wait_for_task(filling, timeout)
    notice = None
    if not vectors.embedder.is_set:
        notice = "No embedding model is set, so search is by keyword only."
    elif await vectors.lack(version):
        cause = (done and filling.result()) or "They are being made."
        notice = f"Vectors are pending, so for now it is found by keyword only. {cause}"
    return Indexed(
        chunks_indexed=len(prepared.parts),
        document_id=document_id,
        changed=changed,
        redacted_lines=prepared.redacted_lines,
        vectors_pending=notice is not None,
        notice=notice,
    )


async def append_document(
    change: Change,
    arguments: NewDocument,
    prepared: Draft,
    source_path: str | None = None,
    *,
    force: bool = False,
) -> StoredDocument:
    """Append a version of the document if its content has changed, or if `force` is true."""
    document = await _find_document_by_name(change, arguments)
    document_id = document.id if document else str(uuid4())
    await change.authorize(document_stream(document_id))
    current = await _load_current_version(change, document)
    is_unchanged = current and current.content == prepared.content
    if document and document.version and is_unchanged and not force:
        return StoredDocument(document_id, document.version, changed=False)
    event = DocumentIndexed(
        chunks=len(prepared.parts),
        source_type=arguments.source_type,
        source_name=arguments.source_name,
        content=prepared.content,
        outline=as_outline(prepared.parts),
        source_path=source_path,
    )
    recorded = await change.append(document_stream(document_id), event)
    return StoredDocument(document_id, recorded.position, changed=True)


async def _find_document_by_name(change: Change, arguments: NewDocument) -> Document | None:
    sql = change.sql(KNOWLEDGE)
    documents = await documents_named(sql, arguments.source_name, arguments.source_type)
    return documents[0] if documents else None


async def _load_current_version(
    change: Change, document: Document | None
) -> DocumentIndexed | None:
    if not (document and document.version):
        return None
    event = await change.batch.event_at(document.version)
    assert isinstance(event, DocumentIndexed)
    return event


async def _fill(vectors: Vectors, document: int, version: int) -> str | None:
    try:
        await vectors.fill(document, version)
    except (Away, Refusal) as problem:
        return str(problem)
    return None


class NamedDocument(Arguments):
    document_name: Name = Field(description="Such as its path. The same name replaces it")
    content: Content


async def _index_as(source_type: str, context: Context, given: NamedDocument) -> Indexed:
    document = NewDocument.model_construct(
        source_type=source_type, source_name=given.document_name, content=given.content
    )
    return await index_document.function(context, document)


@operation(REPORTERS, tool=Tool(changes=True))
async def update_prd_embeddings(context: Context, given: NamedDocument) -> Indexed:
    """Index a product requirements document, so that search_embeddings finds it."""
    return await _index_as("prd", context, given)


@operation(REPORTERS, tool=Tool(changes=True))
async def update_design_embeddings(context: Context, given: NamedDocument) -> Indexed:
    """Index a design document, so that search_embeddings finds it."""
    return await _index_as("design", context, given)


class Source(Arguments):
    source_name: Reference
    source_type: SourceType | None = Field(None, description="Without it, of every type")


class Deleted(Model):
    deleted: bool


@operation(REPORTERS, tool=Tool(destructive=True))
async def delete_embeddings(change: Change, given: Source) -> Deleted:
    """Take a document out of the index. Its versions stay in the log."""
    named = await documents_named(change.sql(KNOWLEDGE), given.source_name, given.source_type)
    current = [it for it in named if it.version]
    for document in current:
        await change.authorize(document_stream(document.id))
    for document in current:
        await change.append(document_stream(document.id), DocumentDeleted())
    return Deleted(deleted=bool(current))


@operation(REPORTERS, route="DELETE /embeddings/sources/{source_name}", status=204)
async def delete_source(change: Change, given: Source) -> None:
    """Take a document out of the index. Its name may hold slashes."""
    if not (await delete_embeddings.function(change, given)).deleted:
        raise NotFound(f"No document is named {quote(given.source_name)}. List the sources.")
