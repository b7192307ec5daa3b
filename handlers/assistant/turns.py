"""See a turn through in the background, until it ends or is cancelled, and record how it ended."""

import asyncio
from importlib import import_module

import structlog

from mcpolly.events.agents import agent_key
from mcpolly.events.conversations import TurnOutcome
from mcpolly.events.refusals import Conflict, Refusal
from mcpolly.handlers.assistant.presence import end_turn
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.keyring import ITSELF
from mcpolly.handlers.persistence import keep_trying
from mcpolly.projections.agents import AGENTS
from mcpolly.projections.conversations import CONVERSATIONS, Conversation

LOOK_SECONDS = 0.1
TOLD_TO_STOP = "Its agent was told to stop."

Ending = tuple[TurnOutcome, str | None]


class Failed(Exception):
    """The turn cannot go on. The message is for the person who asked."""

    def __init__(self, message: str, outcome: TurnOutcome = "failed") -> None:
        super().__init__(message)
        self.outcome = outcome


async def see_through(context: Context, conversation: Conversation) -> None:
    work = asyncio.create_task(_answer(context, conversation))
    watch = asyncio.create_task(_until_stopped(context, conversation))
    try:
        done, _ = await asyncio.wait([work, watch], return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in (work, watch):
            task.cancel()
        # This waits for the outside servers to end.
        await asyncio.gather(work, watch, return_exceptions=True)
    ending: Ending = work.result() if work in done else ("cancelled", TOLD_TO_STOP)

    async def end(change: Change) -> None:
        now = await change.get(CONVERSATIONS, conversation.key)
        if now and now.turn_from == conversation.turn_from:
            await end_turn(change, now, *ending)

    # The asker's key may have been revoked meanwhile, or the disk be full for a while.
    await keep_trying("turn", lambda: Context(context.recorder, ITSELF).change(end))
    context.recorder.node.writing.pop(conversation.turn_from or 0, None)


async def _answer(context: Context, conversation: Conversation) -> Ending:
    try:
        # Only now, and off the loop: it takes seconds, and as much memory as the rest of MCPolly.
        answering = await asyncio.to_thread(import_module, f"{__package__}.answering")
        await answering.Answering(context, conversation, context.recorder.assistant.model).run()
    except Failed as failure:
        return failure.outcome, str(failure)
    except Refusal as refusal:
        return "cancelled" if isinstance(refusal, Conflict) else "failed", str(refusal)
    except ImportError as error:
        return "failed", f"A library is missing: {error} Install MCPolly with its extra, assistant."
    except Exception as error:
        structlog.get_logger().exception("the assistant failed")
        return "failed", f"The assistant failed ({type(error).__name__}). See the server's log."
    return "answered", None


async def _until_stopped(context: Context, conversation: Conversation) -> None:
    """By a person who cancels it, or by a stop of its agent, such as a budget's."""
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        now = await context.get(CONVERSATIONS, conversation.key)
        agent = await context.get(AGENTS, agent_key(conversation.id))
        if not now or now.turn_from != conversation.turn_from or (agent and agent.stop_from):
            return
