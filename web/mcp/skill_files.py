"""Skills through the skills extension, as `skill://` resources, and as prompts."""

import base64
import mimetypes
from urllib.parse import quote, unquote

import mcp_types
from mcp.extensions.skills import types
from mcp.server import ServerRequestContext

from mcpolly.events.refusals import NotFound
from mcpolly.events.skills import MAIN_FILE, as_text, files_in
from mcpolly.handlers.context import Context
from mcpolly.handlers.skills.listings import Listing
from mcpolly.handlers.skills.lookup import find_skill_named, version_of
from mcpolly.handlers.skills.using import Wanted, get_skill, record_use
from mcpolly.projections.skills import Skill
from mcpolly.web.mcp.paging import page_of

SCHEME = "skill://"

Request = ServerRequestContext[Context]


def _uri(name: str | None, path: str) -> str:
    return f"{SCHEME}{name}/" + quote(path, safe="/!$&'()*+,;=:@")


def _split(uri: str) -> tuple[str, str]:
    name, _, path = uri.removeprefix(SCHEME).partition("/")
    if not uri.startswith(SCHEME):
        raise NotFound(f"A skill's URI starts with {SCHEME}.")
    return name, unquote(path)


def _media_type(path: str) -> str | None:
    return "text/markdown" if path.endswith(".md") else mimetypes.guess_type(path)[0]


async def _visible(request: Request) -> list[Skill]:
    context = request.lifespan_context
    return await context.recorder.skills.visible_to(context.caller)


def main_resource(skill: Skill) -> mcp_types.Resource:
    return mcp_types.Resource(
        uri=_uri(skill.name, MAIN_FILE),
        name=skill.name or "",
        description=skill.description,
        mime_type="text/markdown",
    )


async def _entries(context: Context, skills: list[Skill]) -> list[types.Skill]:
    listings = await context.log.texts("listing", (it.published_from for it in skills))
    entries = []
    for skill in skills:
        main, *others = files_in(skill.manifest)
        listing = Listing.model_validate_json(listings[skill.published_from])
        files = [main._replace(size=listing.size, sha256=listing.sha256), *others]
        resources = [
            types.SkillResource(
                uri=_uri(skill.name, it.path), digest=f"sha256:{it.sha256}", size=it.size
            )
            for it in files
        ]
        entries.append(
            types.Skill(uri=resources[0].uri, frontmatter=listing.frontmatter, resources=resources)
        )
    return entries


async def list_skills(
    request: Request, params: types.ListSkillsRequestParams
) -> types.ListSkillsResult:
    skills, cursor = page_of(await _visible(request), params)
    entries = await _entries(request.lifespan_context, skills)
    return types.ListSkillsResult(skills=entries, next_cursor=cursor)


async def get_entry(request: Request, params: types.GetSkillRequestParams) -> types.GetSkillResult:
    context, (name, _) = request.lifespan_context, _split(params.uri)
    skill = await find_skill_named(context, name)
    if params.uri != _uri(skill.name, MAIN_FILE):
        raise NotFound(f"A skill's URI is that of its {MAIN_FILE}.")
    [entry] = await _entries(context, [skill])
    return types.GetSkillResult(skill=entry)


async def read_directory(
    request: Request, params: types.ReadResourceDirectoryRequestParams
) -> types.ReadResourceDirectoryResult:
    name, folder = _split(params.uri)
    skill, start = await find_skill_named(request.lifespan_context, name), folder and f"{folder}/"
    inside = [
        it.path.removeprefix(start) for it in files_in(skill.manifest) if it.path.startswith(start)
    ]
    if not inside:
        raise NotFound("This skill has no such folder.")
    children = {
        child: main_resource(skill)
        if start + child == MAIN_FILE
        else mcp_types.Resource(
            uri=_uri(skill.name, start + child),
            name=child,
            mime_type="inode/directory" if slash else _media_type(child),
        )
        for child, slash, _ in (it.partition("/") for it in inside)
    }
    return types.ReadResourceDirectoryResult(resources=list(children.values()))


async def read_file(context: Context, uri: str) -> mcp_types.ReadResourceResult:
    """Reading a SKILL.md is a use."""
    name, path = _split(uri)
    skill = await find_skill_named(context, name)
    version = await version_of(context, skill)
    data, kind = await version.read(file := version.file(path)), _media_type(path)
    if (text := as_text(data)) is None:
        kind, blob = kind or "application/octet-stream", base64.b64encode(data).decode()
        contents = mcp_types.BlobResourceContents(uri=uri, mime_type=kind, blob=blob)
        return mcp_types.ReadResourceResult(contents=[contents])
    if file.path == MAIN_FILE:
        text = version.listing.served(text)
        await record_use(context, skill.id, version, Wanted.read({"skill": name}))
    served = mcp_types.TextResourceContents(uri=uri, mime_type=kind or "text/plain", text=text)
    return mcp_types.ReadResourceResult(contents=[served])


async def list_prompts(
    request: Request, params: mcp_types.PaginatedRequestParams | None
) -> mcp_types.ListPromptsResult:
    skills, cursor = page_of(await _visible(request), params)
    prompts = [mcp_types.Prompt(name=it.name or "", description=it.description) for it in skills]
    return mcp_types.ListPromptsResult(prompts=prompts, next_cursor=cursor)


async def get_prompt(
    request: Request, params: mcp_types.GetPromptRequestParams
) -> mcp_types.GetPromptResult:
    context = request.lifespan_context
    prose = await get_skill(context.recorder, context.caller, {"skill": params.name})
    messages = [
        mcp_types.PromptMessage(role="user", content=mcp_types.TextContent(text=it))
        for it in filter(None, (prose.text, prose.note))
    ]
    return mcp_types.GetPromptResult(messages=messages)
