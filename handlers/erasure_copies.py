"""Find the events into which the server copied the text of others."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, combinations

from mcpolly.events.access import KeyOwnerSet
from mcpolly.events.agents import ErrorPosted, StatusPosted, ToolCalled, agent_stream
from mcpolly.events.alerts import RuleChanged, RuleCreated
from mcpolly.events.conversations import ModelAnswered, ServerFailed, TurnEnded
from mcpolly.events.erasure import TextErased, as_ranges, next_with_text
from mcpolly.events.event import Event, Recorded
from mcpolly.events.log import Log, latest
from mcpolly.events.stops import StopCancelled, StopRequested
from mcpolly.handlers.arguments import MAX_NUMBER
from mcpolly.handlers.erasure_call_copies import group_calls, load_in_batches

# The events that record one failure are written together, at most this far apart.
_MAX_FAILURE_DISTANCE = 6
_FAILURE_TYPES = (ErrorPosted, StatusPosted, TurnEnded, ServerFailed)
_SETTING_TYPES = (RuleCreated, RuleChanged, KeyOwnerSet)


async def find_copies(log: Log, ranges: list[list[int]]) -> set[int]:
    """Return the positions outside `ranges` of events that share text with an event inside.

    Only copies that the server made count, and not words that a client sent twice.
    """
    if not ranges:
        return set()
    selection = TextErased(ranges=ranges)
    groups = await group_calls(log, selection) + await _group_failures(log, ranges)
    # The copies of these types can be anywhere, so the whole log is read only if one is selected.
    selected = await _load_with_text(log, ranges, (StopRequested, ModelAnswered, *_SETTING_TYPES))
    selected_types = {type(record.event) for record in selected}
    whole_log = [[1, (await latest(log.database)).position]]
    if StopRequested in selected_types:
        groups += await _group_stop_requests(log, whole_log)
    if selected_types.intersection(_SETTING_TYPES):
        groups += await _group_settings(log, whole_log)
    related = set(chain(*filter(selection.filter_positions, groups)))
    if answers := [record for record in selected if isinstance(record.event, ModelAnswered)]:
        related |= await _find_assistant_reports(log, answers, whole_log)
    related.difference_update(selection.filter_positions(related))
    outside = as_ranges([position, position] for position in related)
    return set(await next_with_text(log.database, TextErased(ranges=outside), 0, MAX_NUMBER))


async def _group_failures(log: Log, ranges: list[list[int]]) -> list[set[int]]:
    """A failure is recorded as an error, a status and, for the assistant, a conversation event."""
    near_boundaries = as_ranges(
        [boundary - _MAX_FAILURE_DISTANCE, boundary + _MAX_FAILURE_DISTANCE]
        for boundary in chain(*ranges)
    )
    records_by_message = defaultdict(list)
    for record in await _load_with_text(log, near_boundaries, _FAILURE_TYPES):
        match record.event:
            case (
                TurnEnded(problem=str(message))
                | ServerFailed(problem=str(message))
                | ErrorPosted(via=str(), message=str(message))
                | StatusPosted(via=str(), state="errored" | "stopped", message=str(message))
            ):
                # A conversation and its agent have the same id.
                records_by_message[record.subject_id, message].append(record)
    return [
        {earlier.position, later.position}
        for records in records_by_message.values()
        for earlier, later in combinations(records, 2)
        if earlier.event.type != later.event.type
        and later.position - earlier.position <= _MAX_FAILURE_DISTANCE
    ]


async def _group_stop_requests(log: Log, ranges: list[list[int]]) -> list[set[int]]:
    """A merge cancels a pending request, and repeats it for the merge target in the next event."""
    records = await _load_with_text(log, ranges, [StopRequested])
    requests = {record.position: record for record in records}
    groups = {position: {position} for position in requests}
    for previous in await log.load((position - 1 for position in requests), text=False):
        cancellation, copy = previous.event, requests[previous.position + 1]
        original = isinstance(cancellation, StopCancelled) and requests.get(cancellation.request)
        if original and original.stream != copy.stream and _get_texts(original) == _get_texts(copy):
            groups[original.position].add(copy.position)
            groups[copy.position] = groups[original.position]
    return list(groups.values())


async def _group_settings(log: Log, ranges: list[list[int]]) -> list[set[int]]:
    """A rule's version repeats the unchanged fields, and each key repeats its owner's name."""
    groups = defaultdict(set)
    for record in await _load_with_text(log, ranges, _SETTING_TYPES):
        subject = record.event.owner_id if isinstance(record.event, KeyOwnerSet) else record.stream
        for name, text in _get_texts(record).items():
            groups[subject, name, text].add(record.position)
    return list(groups.values())


async def _find_assistant_reports(
    log: Log, answers: list[Recorded], ranges: list[list[int]]
) -> set[int]:
    """Return the calls and approval statuses that repeat the tool names in `answers`."""
    streams = {answer.stream for answer in answers}
    streams |= {agent_stream(answer.subject_id) for answer in answers}
    answer_positions = {answer.position for answer in answers}
    last_answers: dict[str, int] = {}
    reports = set()
    types = (ModelAnswered, ToolCalled, StatusPosted)
    for record in await _load_with_text(log, ranges, types, list(streams)):
        match record.event:
            case ModelAnswered():
                last_answers[record.subject_id] = record.position
            case ToolCalled() | StatusPosted(state="waiting"):
                if last_answers.get(record.subject_id) in answer_positions:
                    reports.add(record.position)
    return reports


def _get_texts(record: Recorded) -> dict[str, str]:
    return record.event.values(record.event.text_fields)


async def _load_with_text(
    log: Log,
    ranges: list[list[int]],
    types: Iterable[type[Event]],
    streams: list[str] | None = None,
) -> list[Recorded]:
    type_names = [event_class.type for event_class in types]
    selection = TextErased(ranges=ranges, types=type_names, streams=streams)
    return await load_in_batches(log, await next_with_text(log.database, selection, 0, MAX_NUMBER))
