"""Fetch the fingerprints by which a cooldown distinguishes one error from another."""

import asyncio
from collections.abc import Sequence
from itertools import batched

from mcpolly.events.agents import ErrorPosted, StatusPosted
from mcpolly.events.event import Recorded
from mcpolly.events.log import Log
from mcpolly.handlers.error_shapes import shape_digest
from mcpolly.projections.errors import fetch_group_fingerprints

# A status can hold 128 KiB of text, so this limits memory and the time between yields.
_STATUS_BATCH_SIZE = 64


async def fetch_fingerprints(log: Log, records: Sequence[Recorded]) -> dict[int, str]:
    """Return, by position, the fingerprint of each error and each failed status with a message.

    An error and a status with the same message have the same fingerprint. If its text is erased,
    an error is identified by its group id, and a status has no fingerprint.
    """
    group_ids: dict[int, int] = {}
    status_positions = []
    for record in records:
        event = record.event
        if type(event) is ErrorPosted:
            group_ids[record.position] = event.group
        elif type(event) is StatusPosted and event.explains_failure:
            status_positions.append(record.position)
    fingerprints = await _compute_status_fingerprints(log, status_positions)
    if group_ids:
        by_group = await fetch_group_fingerprints(log.database, set(group_ids.values()))
        for position, group_id in group_ids.items():
            fingerprints[position] = by_group.get(group_id) or f"group {group_id}"
    return fingerprints


async def _compute_status_fingerprints(log: Log, positions: list[int]) -> dict[int, str]:
    fingerprints = {}
    for batch in batched(positions, _STATUS_BATCH_SIZE, strict=False):
        messages = await log.texts("message", batch)
        digests = {message: shape_digest(message) for message in set(messages.values())}
        for position in batch:
            if position in messages:
                fingerprints[position] = digests[messages[position]]
        await asyncio.sleep(0)
    return fingerprints
