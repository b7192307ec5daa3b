"""Preview and erase the text that an admin names."""

import asyncio
from contextlib import suppress

from pydantic import ConfigDict, Field

from mcpolly.events.conversations import ConversationDeleted, conversation_stream
from mcpolly.events.database import MissingTable, Sql
from mcpolly.events.erasure import TextErased, count_with_text, next_with_text
from mcpolly.events.event import Recorded
from mcpolly.events.knowledge import DocumentDeleted, document_stream
from mcpolly.events.log import Log, read_log
from mcpolly.events.refusals import Conflict, Refusal, Unavailable
from mcpolly.events.skills import SkillDeleted, skill_stream
from mcpolly.events.sqlite.backups import folder_of
from mcpolly.events.sqlite.staging_directories import remove_abandoned_copies
from mcpolly.events.text import Message, one_line
from mcpolly.events.times import rfc3339
from mcpolly.events.upkeep import LOG_STREAM
from mcpolly.handlers.arguments import Model
from mcpolly.handlers.assistant.presence import end_turn, wait_for_dropped_answers
from mcpolly.handlers.audit import Streams, name_streams
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.erasure_copies import find_copies
from mcpolly.handlers.erasure_plan import (
    ErasurePlan,
    ErasureTarget,
    list_covered_documents,
    list_covered_skills,
    plan_erasure,
)
from mcpolly.handlers.operation import ADMINS, operation
from mcpolly.projections.erasures import unfinished

_PREVIEW_EVENT_COUNT = 20
_MAX_EXCERPT_LENGTH = 200
# Text fields that the server derives, and that mean nothing to a reader.
_DERIVED_FIELDS = ("shape", "outline", "manifest", "listing")


class PreviewArguments(ErasureTarget):
    model_config = ConfigDict(extra="forbid")


class PreviewedEvent(Model):
    position: int
    type: str
    time: str
    subject: str = Field(description="The name of its agent, key, document or rule, or its stream")
    excerpt: str


class ErasurePreview(Model):
    event_count: int = Field(description="How many events would lose their text")
    events: list[PreviewedEvent] = Field(description=f"The first {_PREVIEW_EVENT_COUNT} of them")
    notes: list[str] = Field(description="Side effects, and events that are added or left out")


@operation(ADMINS, route="POST /erasures/preview")
async def preview_erasure(context: Context, arguments: PreviewArguments) -> ErasurePreview:
    """Show what an erasure of the same target would remove. Nothing is changed."""
    copies = await find_copies(context.log, arguments.positions or [])
    plan = await plan_erasure(context, arguments, copies)
    database = context.log.database
    positions = await next_with_text(database, plan.erasure, 0, _PREVIEW_EVENT_COUNT)
    event_count = len(positions)
    if event_count == _PREVIEW_EVENT_COUNT:
        event_count += await count_with_text(database, plan.erasure, positions[-1])
    records = await context.log.load(positions)
    streams = Streams(streams={record.stream for record in records})
    stream_names = await name_streams.function(context, streams)
    events = [_describe_event(record, stream_names) for record in records]
    return ErasurePreview(event_count=event_count, events=events, notes=plan.notes)


def _describe_event(record: Recorded, stream_names: dict[str, str]) -> PreviewedEvent:
    texts = record.event.values(record.event.text_fields)
    own_name = texts.get("source_name") or texts.get("name")
    excerpt = " ".join(text for name, text in texts.items() if name not in _DERIVED_FIELDS)
    return PreviewedEvent(
        position=record.position,
        type=record.event.type,
        time=rfc3339(record.time),
        subject=stream_names.get(record.stream) or own_name or record.stream,
        excerpt=one_line(excerpt, _MAX_EXCERPT_LENGTH),
    )


class ErasureRequest(ErasureTarget):
    reason: Message = Field(description="It stays in the log, so do not quote the text")


class Erased(Model):
    position: int
    events: int
    # Files in the database's folder of backups that still hold the text.
    backups: list[str]
    notes: list[str] = Field(description="Side effects, and events that were added or left out")


@operation(ADMINS, route="POST /erasures")
async def erase(context: Context, arguments: ErasureRequest) -> Erased:
    """Remove for good the text of some events, or of an agent, a document, a skill or a
    conversation. States, counts and the hash chain stay."""
    # The search reads many events, so it runs before the write lock is taken.
    copies = await find_copies(context.log, arguments.positions or [])

    async def decide(change: Change) -> tuple[int, ErasurePlan]:
        plan = await plan_erasure(change, arguments, copies)
        if not plan.erasure.ranges:
            raise Conflict(" ".join(["Nothing was erased.", *plan.notes]))
        if conversation := plan.conversation:
            if conversation.turn_from:
                await end_turn(change, conversation, "cancelled")
            await change.append(conversation_stream(conversation.id), ConversationDeleted())
            plan.erasure.ranges[-1][1] = change.batch.position
        plan.erasure.reason = arguments.reason
        return await begin(change, plan.erasure), plan

    async def finish() -> int:
        are_answers_dropped = await wait_for_dropped_answers(context, plan.erasure)
        event_count = await context.recorder.eraser.finish(position, context.progress)
        if not are_answers_dropped:
            raise Unavailable(
                f"The text is erased from the log, as event {position} records, but a running "
                "node still holds an assistant's unfinished answer, in its memory or in the table "
                "`nodes`. Restart that node, or wait, and erase the same again."
            )
        return event_count

    position, plan = await context.change(decide)
    # It goes on if the caller leaves.
    events = await asyncio.shield(context.recorder.start(finish()))
    backups = await _holders(context.log, plan.erasure)
    return Erased(position=position, events=events, backups=backups, notes=plan.notes)


async def begin(change: Change, erasure: TextErased) -> int:
    """A document or a skill is of no use without its text, so one that would lose it is deleted."""
    for document in await list_covered_documents(change, erasure):
        await change.append(document_stream(document.id), DocumentDeleted())
    for skill in await list_covered_skills(change, erasure):
        await change.append(skill_stream(skill.id), SkillDeleted())
    return (await change.append(LOG_STREAM, erasure)).position


async def _holders(log: Log, erasure: TextErased) -> list[str]:
    """One that is being written, or cannot be read, is named too."""
    database = log.database
    staged = await asyncio.to_thread(remove_abandoned_copies, database.path)
    holders = list(map(str, staged))
    # A move that was cut short leaves the file in its place.
    moved = [database.path] if database.is_shared and database.path.is_file() else []
    for path in [*moved, *sorted(folder_of(database.path).rglob("*.db"))]:
        if path.parent in staged:
            continue
        with suppress(Refusal):
            async with read_log(path) as backup:
                if backup.id != log.id or not await _has_text(backup.database, erasure):
                    continue
        holders.append(str(path))
    return holders


async def _has_text(sql: Sql, erasure: TextErased) -> bool:
    """A backup of PostgreSQL has no projections, which could keep a copy."""
    with suppress(MissingTable):
        return bool(await next_with_text(sql, erasure, 0, 1) or await unfinished(sql))
    return False
