"""Join a session to the agent that its model reports as. An MCP call names no session.

A hook comes before its call, so register_agent can usually answer with the session's own id. If the
hook or the telemetry comes later, the agent that the model registered is merged into the session.
"""

from contextlib import suppress

from mcpolly.events.refusals import Refusal
from mcpolly.events.times import MINUTE
from mcpolly.handlers.capture import summaries
from mcpolly.handlers.capture.loose import fields, text
from mcpolly.handlers.capture.sightings import CallSeen, Session
from mcpolly.handlers.context import Change
from mcpolly.handlers.idempotency import digest
from mcpolly.handlers.lookup import find_agent, find_linked_agent
from mcpolly.handlers.merging import merge
from mcpolly.handlers.ownership import owns_agent
from mcpolly.projections.agents import Agent
from mcpolly.projections.calls import CALLS
from mcpolly.projections.links import LINKS

# What Claude Code's telemetry calls any tool of an MCP server.
UNNAMED_MCP_TOOL = "mcp_tool"
# For clocks that differ, and for a call that waits for permission.
_GRACE = 5 * MINUTE


def is_report(call: CallSeen) -> bool:
    return summaries.is_reporting_tool(call.tool or "")


def call_link(call_id: str) -> str:
    return digest(f"call {call_id}", size=12)


def _name_link(change: Change, name: str) -> str:
    return digest(f"name {name.strip()}", change.caller.key_digest, 12)


async def caller_of(change: Change, call_id: str | None, name: str) -> Agent | None:
    """The session that is calling register_agent: by the call's id, or else by its name."""
    link = await change.get(LINKS, call_link(call_id) if call_id else _name_link(change, name))
    if link and not call_id:
        call = await change.get(CALLS, link.call)
        if not call or call.ended_from or change.now - (call.started_at or 0) > _GRACE:
            return None
    agent = await find_linked_agent(change, link)
    return agent if agent and agent.followed_by else None


async def join(change: Change, session: Session, agent: Agent, call: CallSeen) -> str | None:
    """Merge whom a call reported as. Return the link by which a registration can find the call."""
    registers = (call.tool or "").endswith(("register_agent", UNNAMED_MCP_TOOL))
    if not (registers or is_report(call)):
        # Any other tool of an MCP server may be a skill, whose use belongs on this timeline.
        return call_link(call.id) if call.id and (call.tool or "").startswith("mcp__") else None
    arguments = fields(call.arguments)
    known_as = text(arguments.get("agent_id"))
    link = call_link(call.id) if registers and call.id else None
    if link and (earlier := await change.get(LINKS, link)):
        known_as = earlier.agent_id
    if registers and (returned_id := summaries.find_uuid(call.result)):
        known_as = returned_id
    if known_as:
        with suppress(Refusal):
            await _absorb(change, await find_agent(change, known_as), agent)
    if registers and not session.sends_call_ids and (name := text(arguments.get("name"))):
        return _name_link(change, name)
    return link


async def _absorb(change: Change, reported_as: Agent, session: Agent) -> None:
    """An agent from before the session, or of another owner, is never merged."""
    if (
        await owns_agent(change, reported_as)
        and not reported_as.followed_by
        and not (reported_as.parent_id and not session.parent_id)
        and reported_as.registered_at >= session.registered_at - _GRACE
    ):
        await merge(change, reported_as, session)
