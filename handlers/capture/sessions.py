"""The agent for a coding session or a subagent. Its id follows from the session's."""

from dataclasses import replace
from pathlib import PureWindowsPath
from uuid import UUID, uuid5

from mcpolly.events.agents import AgentRegistered, agent_key, agent_stream
from mcpolly.handlers.capture import summaries
from mcpolly.handlers.capture.scribe import Scribe
from mcpolly.handlers.capture.sightings import Session
from mcpolly.projections.agents import AGENTS, Agent


async def agent_of(scribe: Scribe, session: Session) -> Agent:
    """Telemetry does not name the project, so the first hook renames an agent that it found.

    Raises `Forbidden`, before it appends, if the session belongs to another owner.
    """
    within = None if session.has_threads else session.subagent_id
    agent_id = str(uuid5(UUID(scribe.change.log.id), ascii((session.thread, within))))
    await scribe.change.authorize(agent_stream(agent_id))
    known = await scribe.change.get(AGENTS, agent_key(agent_id))
    if known and known.followed_by in (scribe.via, "hooks"):
        return known
    # Windows paths take either separator.
    folder = PureWindowsPath(session.folder or "").name
    name, parent = folder or session.client.lower().replace(" ", "-"), None
    if session.subagent_id not in (None, session.id):
        parent = await agent_of(scribe, replace(session, subagent_id=None))
        name = f"{name}/{session.subagent_type or 'subagent'}"
    registered = AgentRegistered(
        name=summaries.name(name) or "session",
        session_id=summaries.name("/".join(filter(None, (session.id, session.subagent_id)))),
        description=summaries.line(" in ".join(filter(None, (session.client, session.folder)))),
        parent_id=parent.id if parent else None,
        renames=True if known else None,
    )
    return await scribe.register(agent_id, registered)
