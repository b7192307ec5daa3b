"""Skills and indexed documents as MCP resources."""

import mcp_types
from mcp.server import ServerRequestContext
from mcp.shared.exceptions import MCPError

from mcpolly.events.refusals import Refusal
from mcpolly.handlers.context import Context
from mcpolly.handlers.knowledge.documents import get_document, list_embedding_sources
from mcpolly.web.mcp import skill_files
from mcpolly.web.mcp.paging import PAGE, offset_of

_PREFIX = "mcpolly://documents/"
_MARKDOWN = "text/markdown"


async def list_resources(
    request: ServerRequestContext[Context], params: mcp_types.PaginatedRequestParams | None
) -> mcp_types.ListResourcesResult:
    """Skills come first."""
    context, offset = request.lifespan_context, offset_of(params)
    skills = await context.recorder.skills.visible_to(context.caller)
    paging = {"limit": PAGE + 1, "offset": max(0, offset - len(skills))}
    found = [
        *map(skill_files.main_resource, skills[offset:][: PAGE + 1]),
        *(
            mcp_types.Resource(
                uri=_PREFIX + it.document_id,
                name=it.source_name,
                description=f"An indexed document of the type {it.source_type}",
                mime_type=_MARKDOWN,
            )
            for it in await list_embedding_sources(context.recorder, context.caller, paging)
        ),
    ]
    cursor = str(offset + PAGE) if found[PAGE:] else None
    return mcp_types.ListResourcesResult(resources=found[:PAGE], next_cursor=cursor)


async def list_templates(*_: object) -> mcp_types.ListResourceTemplatesResult:
    document = mcp_types.ResourceTemplate(
        uri_template=_PREFIX + "{document_id}",
        name="document",
        description="The whole of a document that search_embeddings found",
        mime_type=_MARKDOWN,
    )
    file = mcp_types.ResourceTemplate(
        uri_template=skill_files.SCHEME + "{name}/{+path}",
        name="skill-file",
        description="A skill's SKILL.md, or a file that is bundled with it",
    )
    return mcp_types.ListResourceTemplatesResult(resource_templates=[document, file])


async def read_resource(
    request: ServerRequestContext[Context], params: mcp_types.ReadResourceRequestParams
) -> mcp_types.ReadResourceResult:
    context, uri = request.lifespan_context, str(params.uri)
    try:
        if uri.startswith(skill_files.SCHEME):
            return await skill_files.read_file(context, uri)
        given = {"document_id": uri.removeprefix(_PREFIX)}
        document = await get_document(context.recorder, context.caller, given)
    except Refusal as refusal:
        raise MCPError(mcp_types.INVALID_PARAMS, str(refusal), {"uri": uri}) from None
    text = mcp_types.TextResourceContents(uri=uri, mime_type=_MARKDOWN, text=document.content)
    return mcp_types.ReadResourceResult(contents=[text])
