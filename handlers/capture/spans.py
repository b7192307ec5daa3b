"""Take OTLP spans: agents' runs, tool calls, errors and usage, each once and in any order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated
from uuid import uuid4
from zlib import crc32

from pydantic import SkipValidation

from mcpolly.events.agents import AgentRegistered, StatusPosted, ToolCalled, agent_key
from mcpolly.events.usage import UsagePosted
from mcpolly.handlers.arguments import Arguments
from mcpolly.handlers.capture import genai, summaries
from mcpolly.handlers.capture.clients import is_coding_agent
from mcpolly.handlers.capture.ownership import Owner, Ownership, link_of, link_of_trace
from mcpolly.handlers.capture.rejections import Rejections
from mcpolly.handlers.capture.scribe import Scribe
from mcpolly.handlers.capture.sightings import Span
from mcpolly.handlers.capture.tokens import UsageSeen
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.idempotency import digest
from mcpolly.handlers.lookup import find_linked_agent, find_own_agent, lineage
from mcpolly.handlers.merging import merge
from mcpolly.handlers.offloading import estimate_size, run_by_size
from mcpolly.handlers.operation import REPORTERS, operation
from mcpolly.handlers.ownership import owns_agent
from mcpolly.handlers.recording import count_repeats
from mcpolly.projections.agents import AGENTS, Agent
from mcpolly.projections.idempotency import RECEIPTS
from mcpolly.projections.links import LINKS

_AT_ONCE = 500


class Spans(Arguments):
    spans: Annotated[Sequence[Span], SkipValidation]


@dataclass(slots=True)
class _Seen:
    """A span, read before the write lock is taken."""

    span: Span
    role: genai.Role | None
    owner: Owner
    link: str
    mark: str
    call: ToolCalled | None = None
    usage: UsageSeen | None = None


@operation(REPORTERS)
async def post_spans(context: Context, given: Spans) -> Rejections:
    """Record agents' spans, and count those that are not about an agent."""
    # A coding agent's spans repeat its log records.
    spans = sorted(
        (it for it in given.spans if not is_coding_agent(it.service)), key=lambda it: it.end
    )
    ownership, roles = Ownership(spans), list(map(genai.role, spans))

    def read_spans(part: slice) -> list[_Seen]:
        pairs = zip(spans[part], roles[part], strict=True)
        return [_read(context, span, role, ownership.of(span)) for span, role in pairs]

    for start in range(0, len(spans), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        size = estimate_size([[span.failure, span.attributes] for span in spans[part]])
        seen = await run_by_size(size, read_spans, part)
        await context.change(partial(_take, seen), len(seen))
    return Rejections(roles.count(None))


def _read(
    context: Context,
    span: Span,
    role: genai.Role | None,
    owner: Owner,
) -> _Seen:
    link = link_of(span)
    # Marks sort by time, so that a batch's are neighbours in their index.
    seen = _Seen(span, role, owner, link, f"{span.end >> 20:x}{link}")
    if role == "tool":
        seen.call = genai.tool_call(span)
        if (arguments := genai.arguments(span)) is not None:
            seen.call.sameness = digest(str(arguments), context.caller.key_digest)
    # An agent's own span adds up its requests, unless the agent runs elsewhere.
    elif (role == "model" or span.is_client) and role and (usage := genai.usage(span)):
        used, seen.usage = usage.event, usage
        tokens = used.input_tokens + used.cache_read_tokens + used.cache_write_tokens
        used.link = f"{link_of_trace(span)} {tokens} {used.output_tokens}"
        used.call = (
            f"{crc32(span.scope.encode(errors='replace')):x} {span.id[-8:]} {span.parent[-8:]}"
        )
    return seen


async def _take(spans: list[_Seen], change: Change) -> None:
    await change.preload(RECEIPTS, [it.mark for it in spans if it.role])
    requests = (it.usage.event.link for it in spans if it.usage)
    await change.preload(LINKS, [*(it.link for it in spans), *requests])
    taking = _Taking(change)
    for seen in spans:
        await taking.take(seen)


class _Taking:
    def __init__(self, change: Change) -> None:
        self._change = change
        self._scribe = Scribe(change, "telemetry")
        self._now = change.now
        self._agents: dict[tuple[Owner, str], Agent] = {}
        # The traces whose work has gone to an agent that has no span of its own.
        self._unnamed: set[str] = set()

    async def take(self, seen: _Seen) -> None:
        span, role, scribe = seen.span, seen.role, self._scribe
        start, end = (min(it, self._now) or self._now for it in (span.start, span.end))
        awaiting = await self._change.get(LINKS, seen.link)
        awaited = await self._stand_in(awaiting.agent_id) if awaiting else None
        ends_trace = not span.parent and seen.owner.name is None
        matters = (
            awaited or role not in (None, "step") or (ends_trace and span.trace in self._unnamed)
        )
        if not matters or not await scribe.begin(seen.mark, start):
            return
        agent = await self._agent(seen.owner, span)
        if seen.owner.name is None:
            self._unnamed.add(span.trace)
        if awaited:
            await merge(self._change, awaited, agent)
            self._agents.clear()
        if agent.state not in ("running", "stopping") and scribe.is_news(agent):
            await scribe.status(agent, "running")
        scribe.at = end
        if seen.call:
            await count_repeats(self._change, agent, seen.call)
            await scribe.record(agent, seen.call)
        if seen.usage and not await self._is_counted(seen.usage.event):
            await scribe.usage(agent, seen.usage)
        # A failed tool is not a failed agent, and a failed request is usually tried again.
        failure = None if role == "tool" else genai.failure(span)
        if failure and role in ("agent", "model"):
            await scribe.error(agent, failure, "error" if role == "agent" else "warning")
        if role == "agent" or ends_trace:
            # For descendants that come late. Any that no other span claims are the root's.
            link = seen.link if span.parent else link_of_trace(span)
            ended = StatusPosted(state="errored" if failure else "completed", link=link)
            await scribe.record(agent, ended)

    async def _stand_in(self, agent_id: str) -> Agent | None:
        """None once it has been merged, so that a span that is sent again moves nothing.

        A trace may cross the services of several owners, whose agents stay apart.
        """
        agent = await self._change.get(AGENTS, agent_key(agent_id))
        if agent and not agent.merged_into and await owns_agent(self._change, agent):
            return agent
        return None

    async def _is_counted(self, used: UsagePosted) -> bool:
        """A request may have two spans: from two libraries, or one inside the other."""
        if not (twin := await self._change.get(LINKS, used.link)):
            return False
        library, span_id, parent = str(used.call).split(" ")
        its_library, its_id, its_parent = str(twin.call).split(" ")
        return library != its_library or its_id in (span_id, parent) or its_parent == span_id

    async def _agent(self, owner: Owner, span: Span) -> Agent:
        if not (agent := self._agents.get((owner, span.service))):
            agent = self._agents[owner, span.service] = await self._find(owner, span)
        return agent

    async def _find(self, owner: Owner, span: Span) -> Agent:
        """Until an awaited span says whose they are, its descendants go to a stand-in."""
        change = self._change
        for link in (owner.awaits, link_of_trace(span)) if owner.awaits else ():
            linked_agent = await find_linked_agent(change, await change.get(LINKS, link))
            if linked_agent and (link == owner.awaits or not owner.name):
                return linked_agent
        name = summaries.name(owner.name or span.service) or "unnamed"
        session, agent = summaries.name(owner.session), None
        if owner.name or not owner.awaits:
            agent = await find_own_agent(change, name, session)
        parent = None
        if owner.above and not (agent and (agent.parent_id or agent.followed_by == "hooks")):
            parent = await self._agent(owner.above, span)
            if agent and any(it.id == agent.id for it in await lineage(change, parent)):
                parent = None
        if agent and not parent:
            return agent
        registered = AgentRegistered(
            name=name,
            session_id=span.trace if owner.awaits and not agent else session,
            parent_id=parent.id if parent else None,
            link=None if agent else owner.awaits,
        )
        return await self._scribe.register(agent.id if agent else str(uuid4()), registered)
