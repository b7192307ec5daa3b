"""One turn's work: ask the model, run the calls that it makes, and ask again until it is done."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model

from mcpolly.events.agents import ToolCalled
from mcpolly.events.conversations import (
    CallEnded,
    ModelAnswered,
    Request,
    ServerFailed,
    conversation_stream,
)
from mcpolly.events.event import Event
from mcpolly.events.refusals import Conflict
from mcpolly.handlers.assistant import models
from mcpolly.handlers.assistant.history import as_history
from mcpolly.handlers.assistant.outside import running
from mcpolly.handlers.assistant.presence import present
from mcpolly.handlers.assistant.setup import ModelChoice
from mcpolly.handlers.assistant.toolbox import Toolbox
from mcpolly.handlers.assistant.transcript import find_conversation, turns_of
from mcpolly.handlers.assistant.turns import LOOK_SECONDS, TOLD_TO_STOP, Failed
from mcpolly.handlers.capture import summaries
from mcpolly.handlers.capture.scribe import Scribe
from mcpolly.handlers.capture.tokens import usage_seen
from mcpolly.handlers.context import Change, Context
from mcpolly.projections.agents import Agent
from mcpolly.projections.conversations import Conversation

_DENIED = "The admin denied this call, so it was not run."


class Answering:
    def __init__(self, context: Context, conversation: Conversation, choice: ModelChoice) -> None:
        self._context = context
        self._conversation = conversation
        self._turn = conversation.turn_from or 0
        self._choice = choice
        self._limits = context.recorder.assistant.limits
        self._time = asyncio.timeout(self._limits.turn_seconds)

    async def run(self) -> None:
        model = await asyncio.to_thread(models.open_model, self._choice)
        servers = await asyncio.to_thread(self._context.recorder.assistant.servers)
        try:
            async with model, running(servers, self._limits) as started, self._time:
                for it in started:
                    if it.problem:
                        problem = f"{it.server.name} is not available. {it.problem}"
                        await self._record(ServerFailed(problem=problem), partial(_warn, problem))
                await self._take_steps(model, Toolbox(self._context, started))
        except TimeoutError:
            raise Failed(
                f"The turn reached its limit of {self._limits.turn_seconds:g} seconds."
            ) from None

    async def _take_steps(self, model: Model, toolbox: Toolbox) -> None:
        for _ in range(self._limits.steps):
            response = await self._ask(model, toolbox)
            calls = response.tool_calls
            answer = ModelAnswered(
                held=[n for n, it in enumerate(calls) if toolbox.needs_approval(it.tool_name)],
                response=models.RESPONSE.dump_json(response).decode() if response.parts else None,
            )
            position = await self._record(answer, partial(self._count, response))
            self._show("")
            if problem := self._problem_with(response):
                raise Failed(problem)
            if not calls:
                return
            for number, request in enumerate(answer.requests):
                await self._call(toolbox, request, position, number)
        raise Failed(f"The turn reached its limit of {self._limits.steps} steps. Ask it to go on.")

    async def _ask(self, model: Model, toolbox: Toolbox) -> ModelResponse:
        history = await as_history(
            await turns_of(self._context, self._conversation), toolbox.read_again
        )
        try:
            return await models.ask(
                model, history, toolbox.definitions, self._limits.answer_tokens, self._show
            )
        except Exception as error:
            raise Failed(models.explain(error, self._choice)) from None

    def _show(self, words: str) -> None:
        self._context.recorder.node.writing[self._turn] = words

    def _problem_with(self, response: ModelResponse) -> str | None:
        if len(response.tool_calls) > self._limits.calls_a_step:
            return f"The model asked for more than {self._limits.calls_a_step} calls at once."
        if response.finish_reason == "length":
            return f"The answer was cut off at its limit of {self._limits.answer_tokens:,} tokens."
        if not (response.text or response.tool_calls):
            return f"The model gave no answer ({response.finish_reason or 'it gave no reason'})."
        return None

    async def _call(self, toolbox: Toolbox, request: Request, answer: int, number: int) -> None:
        is_allowed = not toolbox.needs_approval(request.tool) or await self._approval(
            request, number
        )
        # A cancelled turn runs nothing more, even if this has not noticed yet.
        await self._record(None, _set_running)
        started = time.monotonic()
        ended = CallEnded(answer=answer, call=number, outcome="denied", result=_DENIED)
        if is_allowed:
            ended = await toolbox.run(request, answer, number)
        called = ToolCalled(
            status="error" if ended.outcome == "denied" else ended.outcome,
            duration_ms=round(1000 * (time.monotonic() - started)) if is_allowed else None,
            tool_name=summaries.name(request.tool),
            # Viewers read an agent's calls, but not what an admin looks up.
            input_summary=f"Call {number + 1} of event {answer}",
            output_summary=None if is_allowed else "Denied",
        )
        await self._record(ended, lambda scribe, agent: scribe.record(agent, called))

    async def _approval(self, request: Request, number: int) -> bool:
        context, loop = self._context, asyncio.get_running_loop()
        waits = f"Needs approval: {summaries.name(request.tool)}"
        await self._record(None, lambda scribe, agent: scribe.status(agent, "waiting", waits))
        left, deadline = (
            (self._time.when() or 0) - loop.time(),
            loop.time() + self._limits.approval_seconds,
        )
        self._time.reschedule(None)
        while loop.time() < deadline:
            [turn, *_] = await turns_of(context, self._conversation, self._turn - 1)
            if not (calls := turn.answers[-1].calls):
                raise Conflict("The call was erased.")
            if (approved := calls[number].approved) is not None:
                self._time.reschedule(loop.time() + left)
                return approved
            await asyncio.sleep(LOOK_SECONDS)
        raise Failed("Nobody approved the call in time, so it was not run. Ask again.", "cancelled")

    async def _count(self, response: ModelResponse, scribe: Scribe, agent: Agent) -> None:
        used, choice = response.usage, self._choice
        tokens = (
            used.input_tokens,
            used.output_tokens,
            used.cache_read_tokens,
            used.cache_write_tokens,
        )
        if seen := usage_seen(choice.name, choice.provider, scribe.change.now, tokens=tokens):
            if choice.provider == "ollama":
                seen.event.cost_micros = seen.event.estimated = None
            await scribe.usage(agent, seen)

    async def _record(
        self, event: Event | None, report: Callable[[Scribe, Agent], Awaitable[object]]
    ) -> int:
        """An event of the conversation, with what it means for its agent."""

        async def append(change: Change) -> int:
            now = await find_conversation(change, self._conversation.id)
            if now.turn_from != self._turn:
                raise Conflict("The turn has ended.")
            position = change.next_position
            if event:
                await change.append(conversation_stream(now.id), event)
            await report(*await present(change, now.id))
            return position

        return await self._context.change(append)


async def _warn(problem: str, scribe: Scribe, agent: Agent) -> None:
    await scribe.error(agent, problem, "warning")


async def _set_running(scribe: Scribe, agent: Agent) -> None:
    if agent.stop_from:
        raise Conflict(TOLD_TO_STOP)
    if agent.state != "running":
        await scribe.status(agent, "running")
