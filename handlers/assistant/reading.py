"""Read conversations, with the answer that is being written, and what their calls returned."""

import asyncio
from typing import Any, Literal

from mcpolly.events.agents import agent_key
from mcpolly.events.conversations import CallOutcome, TurnOutcome
from mcpolly.events.refusals import NotFound
from mcpolly.events.text import ERASED, Reference, one_line
from mcpolly.events.times import rfc3339
from mcpolly.handlers.arguments import Arguments, Count, Feed, Model, Nothing
from mcpolly.handlers.assistant import own_tools
from mcpolly.handlers.assistant.setup import ModelChoice
from mcpolly.handlers.assistant.transcript import Call, Turn, find_conversation, turns_of
from mcpolly.handlers.context import Context
from mcpolly.handlers.operation import ADMINS, operation
from mcpolly.projections.agents import agents_with
from mcpolly.projections.conversations import latest_conversations


class ServerView(Model):
    name: str
    allowed_tools: list[str]
    problem: str | None


class AssistantView(Model):
    model: str | None
    # What to set, if it cannot be used.
    problem: str | None
    servers: list[ServerView]


@operation(ADMINS, route="GET /assistant")
async def get_assistant(context: Context, _: Nothing) -> AssistantView:
    """Get the assistant's model and outside servers. This starts and calls nothing."""
    setup = context.recorder.assistant
    return AssistantView(
        model=setup.model.name if isinstance(setup.model, ModelChoice) else None,
        problem=setup.problem,
        servers=[
            ServerView(name=it.name, allowed_tools=sorted(it.allowed), problem=it.problem)
            for it in await asyncio.to_thread(setup.servers)
        ],
    )


class ConversationSummary(Model):
    id: str
    title: str
    is_busy: bool
    # For an approval.
    is_waiting: bool
    updated_at: str


@operation(ADMINS, route="GET /conversations")
async def list_conversations(context: Context, given: Feed) -> list[ConversationSummary]:
    """List conversations with the assistant, the latest first."""
    found = await latest_conversations(context.log.database, given.limit, given.offset)
    questions = await context.log.texts("question", (it.first_from for it in found))
    busy = await agents_with(
        context.log.database, [agent_key(it.id) for it in found if it.turn_from]
    )
    waiting = {it.id for it in busy if it.state == "waiting"}
    return [
        ConversationSummary(
            id=it.id,
            title=one_line(questions.get(it.first_from, ERASED), 120),
            is_busy=it.turn_from is not None,
            is_waiting=it.id in waiting,
            updated_at=rfc3339(it.changed_at),
        )
        for it in found
    ]


class CallView(Model):
    tool: str
    arguments: dict[str, Any]
    # `waiting` is for a decision. One that is `unfinished` may or may not have had its effect.
    status: CallOutcome | Literal["waiting", "running", "unfinished", "not run"]
    # Null for a read of the log, whose result has a route of its own.
    result: str | None
    positions: list[int]


class AnswerView(Model):
    position: int
    text: str
    calls: list[CallView]


class TurnView(Model):
    position: int
    question: str
    asked_at: str
    # Of outside servers.
    problems: list[str]
    answers: list[AnswerView]
    # The text that is being written, or that was cut off.
    unfinished: str
    outcome: TurnOutcome | None
    problem: str | None


class ConversationView(Model):
    id: str
    is_busy: bool
    turns: list[TurnView]


def _call_view(call: Call, turn: Turn) -> CallView:
    ended = call.ended
    if ended:
        status: Any = ended.outcome
    elif call.is_held and not call.approved:
        status = "denied" if call.approved is False else "not run" if turn.ended else "waiting"
    else:
        status = "unfinished" if turn.ended else "running"
    return CallView(
        tool=call.request.tool,
        arguments=call.request.arguments,
        status=status,
        result=(ended.result or ERASED) if ended and not ended.as_of else None,
        positions=(ended and ended.positions) or [],
    )


class OneConversation(Arguments):
    conversation_id: Reference


@operation(ADMINS, route="GET /conversations/{conversation_id}")
async def get_conversation(context: Context, given: OneConversation) -> ConversationView:
    """Get a conversation's turns, oldest first."""
    conversation = await find_conversation(context, given.conversation_id)
    turns = await turns_of(context, conversation)
    writing = await context.recorder.node.answers() if conversation.turn_from else {}
    views = [
        TurnView(
            position=turn.position,
            question=turn.question or ERASED,
            asked_at=rfc3339(turn.at),
            problems=turn.problems,
            answers=[
                AnswerView(
                    position=it.position,
                    text=it.event.words,
                    calls=[_call_view(call, turn) for call in it.calls],
                )
                for it in turn.answers
            ],
            unfinished=(turn.ended.unfinished or "")
            if turn.ended
            else writing.get(turn.position, ""),
            outcome=turn.ended.outcome if turn.ended else None,
            problem=turn.ended.problem if turn.ended else None,
        )
        for turn in turns
    ]
    return ConversationView(id=conversation.id, is_busy=not turns[-1].ended, turns=views)


class OneCall(OneConversation):
    answer: Count
    call: Count


class CallResult(Model):
    result: str
    # False if this is what the call gives now, which may differ from what the model was given.
    is_as_then: bool


@operation(ADMINS, route="GET /conversations/{conversation_id}/answers/{answer}/calls/{call}")
async def get_call_result(context: Context, given: OneCall) -> CallResult:
    """Get what a call returned. A read of the log is made again, so it shows no erased text."""
    turns = await turns_of(context, await find_conversation(context, given.conversation_id))
    answers = (it for turn in turns for it in turn.answers if it.position == given.answer)
    for call in (call for it in answers for call in it.calls[given.call :][:1]):
        if call.ended and call.ended.as_of:
            result = await own_tools.read_again(context, call.request, call.ended)
            return CallResult(result=result, is_as_then=own_tools.is_repeatable(call.request.tool))
        if call.ended:
            return CallResult(result=call.ended.result or ERASED, is_as_then=True)
    raise NotFound("This conversation has no such call, or it has no result.")
