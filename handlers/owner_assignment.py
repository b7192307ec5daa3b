"""Assign owners to the agents of a log that was written before keys had owners."""

from functools import partial
from itertools import batched

from mcpolly.events.access import key_stream
from mcpolly.events.agents import OwnerAssigned, Report, agent_stream
from mcpolly.events.event import EVENT_TYPES
from mcpolly.events.replay import read_pages
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.keyring import ITSELF
from mcpolly.handlers.recorder import Recorder
from mcpolly.projections.access import list_all_keys
from mcpolly.projections.names import NAMES, list_unassigned_agent_keys

_AGENTS_PER_COMMIT = 500


async def assign_missing_owners(recorder: Recorder) -> None:
    """Give each such agent to the last `agent` key that reported for it, or else its registrant.

    The result is recorded as events, because a projection cannot see the role of an event's actor.
    """
    context = Context(recorder, ITSELF)
    agent_keys = await list_unassigned_agent_keys(context.log.database)
    if not agent_keys:
        return
    last_reporters = await _find_last_reporters(context)
    for chunk in batched(agent_keys, _AGENTS_PER_COMMIT, strict=False):
        await context.change(partial(_assign_owners, chunk, last_reporters), len(chunk))


async def _find_last_reporters(context: Context) -> dict[int, str]:
    """Map each agent's stream key to the id of the last `agent` key that reported for it."""
    database = context.log.database
    key_ids = {
        key_stream(key.id): key.id for key in await list_all_keys(database) if key.role == "agent"
    }
    report_types = [cls for cls in EVENT_TYPES.values() if issubclass(cls, Report)]
    last_reporters = {}
    async for page in read_pages(database, 0, context.log.head, report_types):
        for report in page.records():
            if report.actor in key_ids:
                last_reporters[report.key] = key_ids[report.actor]
    return last_reporters


async def _assign_owners(
    agent_keys: tuple[int, ...], last_reporters: dict[int, str], change: Change
) -> None:
    await change.preload(NAMES, agent_keys)
    for agent_key in agent_keys:
        name_row = await change.get(NAMES, agent_key)
        # Another node may have started at the same time.
        if name_row and not name_row.is_assigned:
            owner_key = last_reporters.get(agent_key, name_row.owner_key)
            await change.append(agent_stream(name_row.id), OwnerAssigned(owner_key=owner_key))
