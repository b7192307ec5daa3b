"""The assistant as an agent. Each conversation is one, with the same id."""

import asyncio
import time

from mcpolly.events.agents import AgentRegistered, State, agent_key
from mcpolly.events.conversations import TurnEnded, TurnOutcome, conversation_stream
from mcpolly.events.erasure import TextErased
from mcpolly.handlers.capture.scribe import Scribe
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.nodes import LAG_SECONDS
from mcpolly.projections.agents import AGENTS, Agent
from mcpolly.projections.conversations import (
    CONVERSATIONS,
    Conversation,
    busy_conversations,
    lines_of,
)

DROP_TIMEOUT_SECONDS = 2 * LAG_SECONDS
_STATES: dict[TurnOutcome, State] = {
    "answered": "completed",
    "cancelled": "stopped",
    "failed": "errored",
}


async def present(change: Change, conversation_id: str) -> tuple[Scribe, Agent]:
    """Its reports are marked as captured, so no agent's key reads them."""
    scribe = Scribe(change, "assistant")
    if agent := await change.get(AGENTS, agent_key(conversation_id)):
        return scribe, agent
    registered = AgentRegistered(
        name="mcpolly-assistant",
        session_id=conversation_id,
        description="A conversation with the assistant in the dashboard",
    )
    return scribe, await scribe.register(conversation_id, registered)


async def end_turn(
    change: Change, conversation: Conversation, outcome: TurnOutcome, problem: str | None = None
) -> None:
    """Whatever was answering notices this, and stops."""
    unfinished = (await change.recorder.node.answers()).get(conversation.turn_from or 0) or None
    ended = TurnEnded(outcome=outcome, problem=problem, unfinished=unfinished)
    await change.append(conversation_stream(conversation.id), ended)
    scribe, agent = await present(change, conversation.id)
    if outcome == "failed" and problem:
        await scribe.error(agent, problem, "error")
    await scribe.status(agent, _STATES[outcome], problem)


async def wait_for_dropped_answers(context: Context, erasure: TextErased) -> bool:
    """Wait until no node holds the answer of an ended turn that `erasure` may cover.

    Return False if one still does after `DROP_TIMEOUT_SECONDS`.
    """
    deadline = time.monotonic() + DROP_TIMEOUT_SECONDS
    while await _has_ended_answer(context, erasure):
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.05)
    return True


async def _has_ended_answer(context: Context, erasure: TextErased) -> bool:
    turn_positions = await context.recorder.node.turns_with_words()
    busy = await busy_conversations(context.sql(CONVERSATIONS))
    ended_positions = turn_positions - {conversation.turn_from for conversation in busy}
    for question in await context.log.load(ended_positions, text=False):
        later_positions = await lines_of(context.log.database, question.key, question.position - 1)
        is_selected = erasure.takes(question.stream, question.event.type)
        if is_selected and erasure.filter_positions(later_positions):
            return True
    return False


async def end_abandoned_turns(context: Context) -> None:
    """End those whose server has stopped. With one server, that is done once, as it starts."""

    async def end(change: Change) -> None:
        for conversation in await _unattended(change):
            if conversation.turn_from in suspects:
                await end_turn(change, conversation, "cancelled", "The server stopped. Ask again.")

    is_shared = context.log.database.is_shared
    while True:
        suspects = {it.turn_from for it in await _unattended(context)}
        await asyncio.sleep(LAG_SECONDS if is_shared else 0)
        if suspects:
            await context.change(end)
        if not is_shared:
            return


async def _unattended(context: Context) -> list[Conversation]:
    busy = await busy_conversations(context.sql(CONVERSATIONS))
    attended = await context.recorder.node.answers() if busy else {}
    return [it for it in busy if it.turn_from not in attended]
