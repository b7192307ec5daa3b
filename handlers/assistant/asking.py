"""What an admin does with the assistant: ask, approve or deny a call, and cancel."""

import asyncio
from dataclasses import replace
from uuid import uuid4

from pydantic import Field

from mcpolly.events.conversations import (
    CallDecided,
    ModelAnswered,
    QuestionAsked,
    conversation_stream,
)
from mcpolly.events.refusals import Busy, Conflict
from mcpolly.events.text import Message, Reference
from mcpolly.handlers.arguments import Arguments, Count, Model
from mcpolly.handlers.assistant.presence import end_turn, present
from mcpolly.handlers.assistant.reading import OneConversation
from mcpolly.handlers.assistant.transcript import find_conversation
from mcpolly.handlers.assistant.turns import see_through
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.operation import ADMINS, operation
from mcpolly.projections.conversations import (
    CONVERSATIONS,
    Conversation,
    busy_conversations,
    lines_of,
)

MAX_QUESTIONS, MAX_AT_ONCE = 30, 4


class Question(Arguments):
    question: Message
    conversation_id: Reference | None = Field(None, description="Without it, a new one begins")


class Asked(Model):
    conversation_id: str


@operation(ADMINS, route="POST /conversations", status=202)
async def ask_assistant(context: Context, given: Question) -> Asked:
    """Ask the assistant a question. The answer grows in the conversation."""
    if problem := context.recorder.assistant.problem:
        raise Conflict(f"The assistant is not set up. {problem}")
    conversation_id = (given.conversation_id or str(uuid4())).lower()

    async def begin(change: Change) -> Conversation:
        known = await find_conversation(change, conversation_id) if given.conversation_id else None
        if known and known.turn_from:
            raise Conflict("The assistant is still answering. Wait for it, or cancel.")
        if known and known.questions >= MAX_QUESTIONS:
            raise Conflict(f"This conversation has had {MAX_QUESTIONS} questions. Begin a new one.")
        if len(await busy_conversations(change.sql(CONVERSATIONS))) >= MAX_AT_ONCE:
            raise Busy(f"{MAX_AT_ONCE} questions are being answered. Try again shortly.")
        asked = QuestionAsked(question=given.question)
        await change.append(conversation_stream(conversation_id), asked)
        scribe, agent = await present(change, conversation_id)
        await scribe.status(agent, "running", "Answering a question")
        return replace(await find_conversation(change, conversation_id))

    async def begin_and_answer() -> None:
        conversation = await context.change(begin)
        context.recorder.node.writing[conversation.turn_from or 0] = ""
        context.recorder.start(see_through(context, conversation))

    # A caller that leaves must not leave a turn that nothing answers.
    await asyncio.shield(context.recorder.start(begin_and_answer()))
    return Asked(conversation_id=conversation_id)


class Decision(OneConversation):
    answer: Count = Field(description="The position of the answer that makes the call")
    call: Count
    approved: bool


@operation(ADMINS, route="POST /conversations/{conversation_id}/decisions", status=204)
async def decide_call(change: Change, given: Decision) -> None:
    """Approve or deny a call that waits. A denied call never runs."""
    conversation = await find_conversation(change, given.conversation_id)
    since = conversation.turn_from or conversation.changed_from
    waiting = set[tuple[int, int]]()
    for position in await lines_of(change.sql(CONVERSATIONS), conversation.key, since):
        match event := await change.batch.event_at(position):
            case ModelAnswered():
                waiting = {(position, it) for it in event.held}
            case CallDecided():
                waiting.discard((event.answer, event.call))
    if (given.answer, given.call) not in waiting:
        raise Conflict("This call does not wait for a decision, or no longer.")
    decided = CallDecided(answer=given.answer, call=given.call, approved=given.approved)
    await change.append(conversation_stream(conversation.id), decided)


@operation(ADMINS, route="POST /conversations/{conversation_id}/cancel", status=204)
async def cancel_turn(change: Change, given: OneConversation) -> None:
    """Stop the assistant's answer. The conversation can go on."""
    conversation = await find_conversation(change, given.conversation_id)
    if not conversation.turn_from:
        raise Conflict("The assistant has finished already.")
    await end_turn(change, conversation, "cancelled", "Cancelled.")
