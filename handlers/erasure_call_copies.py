"""Group a captured tool call's events with the statuses into which the server copied its input.

Nothing in the log links such a status to its call, so they are matched by position and text.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import batched, chain

from mcpolly.events.agents import State, StatusPosted, ToolCalled
from mcpolly.events.capture import ToolStarted
from mcpolly.events.erasure import TextErased
from mcpolly.events.event import Event, Recorded
from mcpolly.events.log import Log
from mcpolly.projections.calls import Call, list_calls_overlapping, list_status_positions
from mcpolly.projections.names import names

_PERMISSION_PREFIX = "Needs permission: "
# How far from its call's events a status is looked for, if only the status is selected.
_MAX_STATUS_DISTANCE = 1000
# A call's events and the status that one hook records are at most this far apart.
_MAX_HOOK_DISTANCE = 3
# Parallel calls can each have a status between two events of one call.
_MAX_STATUS_COUNT = 50
# Few enough that the largest statuses stay under the limit of `Log.load`.
_LOAD_BATCH_SIZE = 60


async def group_calls(log: Log, selection: TextErased) -> list[set[int]]:
    """Return the positions of each call, with its statuses, that `selection` may cover in part."""
    calls = await _list_boundary_calls(log, selection)
    agents = await names(log.database, {call.agent for call in calls})
    statuses = {
        key: await list_status_positions(log.database, agent.agent) for key, agent in agents.items()
    }
    partly_selected = []
    for call in calls:
        positions = call.positions + _select_candidates(call, statuses[call.agent])
        if 0 < len(selection.filter_positions(positions)) < len(positions):
            partly_selected.append((call, positions))
    records = await load_in_batches(log, chain(*(positions for _, positions in partly_selected)))
    events = {record.position: record.event for record in records}
    groups = []
    for call, positions in partly_selected:
        messages = {
            position: status.message
            for position in positions
            if isinstance(status := events[position], StatusPosted)
            and status.via == "hooks"
            and status.state in _list_copy_states(call, position)
            and status.message
        }
        groups.append({*call.positions, *_match_statuses(call, events, messages)})
    return groups


async def _list_boundary_calls(log: Log, selection: TextErased) -> list[Call]:
    """Return the calls that are near or across an end of one of the ranges."""
    boundaries = sorted(chain(*selection.ranges))
    widest_first, widest_last = max(selection.ranges, key=lambda span: span[1] - span[0])
    calls = await list_calls_overlapping(
        log.database,
        (boundaries[0] - _MAX_STATUS_DISTANCE, boundaries[-1] + _MAX_STATUS_DISTANCE),
        except_inside=(widest_first + _MAX_STATUS_DISTANCE, widest_last - _MAX_STATUS_DISTANCE),
    )

    def is_near_boundary(call: Call) -> bool:
        index = bisect_left(boundaries, call.positions[0] - _MAX_STATUS_DISTANCE)
        last = (call.ended_from or boundaries[-1]) + _MAX_STATUS_DISTANCE
        return index < len(boundaries) and boundaries[index] <= last

    return list(filter(is_near_boundary, calls))


def _select_candidates(call: Call, statuses: list[int]) -> list[int]:
    """Return the `statuses` from the call's start up to the first one after its end."""
    start = bisect_left(statuses, call.positions[0])
    end = bisect_right(statuses, call.ended_from) + 1 if call.ended_from else len(statuses)
    end = min(end, start + _MAX_STATUS_COUNT)
    # If the start was not recorded, the request for permission precedes the call's first event.
    return statuses[start if call.started_from else max(0, start - 2) : end]


def _list_copy_states(call: Call, position: int) -> tuple[State, ...]:
    """After a call's end, a request for permission is about the next call."""
    return ("running",) if position > (call.ended_from or position) else ("running", "waiting")


def _match_statuses(call: Call, events: dict[int, Event], messages: dict[int, str]) -> set[int]:
    """Return the positions of the `messages` that repeat the tool and input of `call`."""
    reports = [
        report
        for position in call.positions
        if isinstance(report := events[position], ToolStarted | ToolCalled) and report.tool_name
    ]
    phrases = {
        " ".join(filter(None, (report.tool_name, report.input_summary))) for report in reports
    }
    tool_prefixes = tuple(f"{report.tool_name} " for report in reports)
    for position, message in messages.items():
        # A person can edit the input while approving it, so the last status may have another.
        follows_end = 0 < position - (call.ended_from or position) <= _MAX_HOOK_DISTANCE
        if follows_end and message.startswith(tool_prefixes):
            phrases.add(message)
        # An earlier erasure took the call's own text, and left its statuses.
        if not reports and _is_about_call(call, position, message):
            phrases.add(message.removeprefix(_PERMISSION_PREFIX))
    return {
        position
        for position, message in messages.items()
        if message.removeprefix(_PERMISSION_PREFIX) in phrases
    }


def _is_about_call(call: Call, position: int, message: str) -> bool:
    """Return whether a status asks for permission during `call`, or directly follows its start."""
    is_during_call = position < (call.ended_from or position + 1)
    follows_start = 0 < position - (call.started_from or position) <= _MAX_HOOK_DISTANCE
    return is_during_call and (follows_start or message.startswith(_PERMISSION_PREFIX))


async def load_in_batches(log: Log, positions: Iterable[int]) -> list[Recorded]:
    """Return the events at `positions`, in order, however much text they hold in total."""
    batches = batched(sorted(set(positions)), _LOAD_BATCH_SIZE, strict=False)
    return [record for batch in batches for record in await log.load(batch)]
