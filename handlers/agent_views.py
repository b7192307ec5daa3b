"""The representation of an agent in replies and pages."""

from collections.abc import Sequence

from mcpolly.events.agents import Source, State
from mcpolly.events.times import rfc3339
from mcpolly.handlers.arguments import Model
from mcpolly.handlers.context import Context
from mcpolly.handlers.owners import get_owner_names
from mcpolly.handlers.usage import Usage, usage_view
from mcpolly.projections.activity import NOW, Moment
from mcpolly.projections.agents import Agent
from mcpolly.projections.names import names
from mcpolly.projections.usage import sums_by


class AgentView(Model):
    id: str
    name: str
    # The owner's name. For a key that is its own owner, these are the key's id and label.
    owner: str
    owner_label: str
    description: str | None
    metadata_json: str | None
    session_id: str | None
    parent_id: str | None
    heartbeat_seconds: int | None
    current_state: State
    state_since: str
    stop_requested: bool
    # Hooks deny its tools, and its subagents', until a person resumes it.
    stop_held: bool
    # A stop request expired while the current run was still active.
    stop_ignored: bool
    last_message: str | None
    last_error_message: str | None
    registered_at: str
    last_update_at: str
    followed_by: Source | None
    # Its own, without its subagents'.
    usage: Usage


async def agent_views(
    context: Context, agents: Sequence[Agent], moment: Moment = NOW
) -> list[AgentView]:
    sql, keys = context.log.database, [it.key for it in agents]
    named, used = await names(sql, keys), await sums_by(sql, "agent", moment, keys)
    descriptions = await context.texts("description", (it.description_from for it in agents))
    metadata = await context.texts("metadata", (it.metadata_from for it in agents))
    messages = await context.texts(
        "message", (p for it in agents for p in (it.message_from, it.error_from))
    )
    owners = await get_owner_names(context, [row.owner_key for row in named.values()])
    hidden_senders = await context.find_hidden_senders(row.named_by for row in named.values())
    return [
        AgentView(
            id=it.id,
            name=named[it.key].shown,
            owner=owners[named[it.key].owner_key].name,
            owner_label=owners[named[it.key].owner_key].label,
            description=descriptions.get(it.description_from),
            metadata_json=metadata.get(it.metadata_from),
            session_id=named[it.key].session_id
            if not it.followed_by or named[it.key].named_by not in hidden_senders
            else None,
            parent_id=it.parent_id,
            heartbeat_seconds=it.heartbeat_seconds,
            current_state=it.state,
            state_since=rfc3339(it.state_since),
            stop_requested=it.stop_from is not None,
            stop_held=it.held_stop_position is not None,
            stop_ignored=it.ignored_stop_position is not None,
            last_message=messages.get(it.message_from),
            last_error_message=messages.get(it.error_from),
            registered_at=rfc3339(it.registered_at),
            last_update_at=rfc3339(it.updated_at),
            followed_by=it.followed_by,
            usage=usage_view(used.get(it.key)),
        )
        for it in agents
    ]
