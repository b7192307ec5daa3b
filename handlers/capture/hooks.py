"""Take a coding agent's hook: record what it says, and answer with a halt or a message."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field, SkipValidation

from mcpolly.events.agents import ENDS_A_RUN, FAILED, State, agent_stream
from mcpolly.events.refusals import Invalid, NotFound
from mcpolly.events.stops import StoppedSessionEnded
from mcpolly.events.text import Reference, quote
from mcpolly.handlers.arguments import Time
from mcpolly.handlers.capture import summaries
from mcpolly.handlers.capture.calls import Calls
from mcpolly.handlers.capture.clients import CLIENTS
from mcpolly.handlers.capture.halt_replies import build_halt_reply
from mcpolly.handlers.capture.joining import is_report
from mcpolly.handlers.capture.scribe import Scribe
from mcpolly.handlers.capture.sessions import agent_of
from mcpolly.handlers.capture.sightings import CallSeen, Hook, Orders
from mcpolly.handlers.capture.steering import (
    CUT_SHORT,
    STOPPED,
    Halt,
    build_denial,
    halt_over,
    pass_on_messages,
)
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.idempotency import Repeatable
from mcpolly.handlers.messages import take_back
from mcpolly.handlers.operation import REPORTERS, ObjectWithHeaders, operation
from mcpolly.handlers.stop_delivery import note_delivery, retract_delivery
from mcpolly.projections.agents import AGENTS, Agent
from mcpolly.projections.names import NAMES, family

STOP_HEADER = "MCPolly-Stop"


class HookCall(Repeatable):
    client: Reference = Field(description=", ".join(CLIENTS))
    payload: Annotated[dict[str, Any], SkipValidation]
    occurred_at: Time | None = Field(None, description="For one sent late, whose reply is not read")


@operation(REPORTERS, route="POST /hooks/{client}", body="payload")
async def post_hook(context: Context, given: HookCall) -> dict[str, Any]:
    """Take a coding agent's hook payload as it is, and reply in that client's own format."""
    if not (client := CLIENTS.get(given.client)):
        raise NotFound(f"client must be one of {', '.join(CLIENTS)}, not {quote(given.client)}.")
    if not (hook := client.read_hook(given.payload)):
        return {}
    if not hook.session.id:
        raise Invalid("The payload names no session. Send what the client gave the hook.")
    hook.can_halt = bool(build_halt_reply(given.client, given.payload, "", ""))
    hook.was_denied = given.payload.get("mcpolly_denied") is True
    mark = given.idempotency_key and hook.session.key(f"hook {given.idempotency_key}")
    late = given.occurred_at and min(given.occurred_at, context.now)

    async def handle_hook(change: Change) -> dict[str, Any]:
        turn = await _take(change, hook, mark, late or None)
        if denial := turn.orders.halt:
            messages = denial.user_message, denial.model_message
            reply = build_halt_reply(given.client, given.payload, *messages)
        else:
            reply = client.answer(given.payload, hook, turn.orders)
        if late:
            return reply
        return ObjectWithHeaders(reply, {STOP_HEADER: await turn.format_stop_header()})

    return await context.change(handle_hook)


async def _take(change: Change, hook: Hook, mark: str | None, late: int | None) -> _Turn:
    scribe = Scribe(change, "hooks")
    is_new = await scribe.begin(mark, late)
    agent = await agent_of(scribe, hook.session)
    turn = _Turn(scribe, hook, mark, agent, Calls(scribe, hook.session, agent))
    if late:
        await turn.reconcile_spooled_event(late)
    else:
        await turn.steer(is_new)
    if is_new:
        await turn.record()
        if hook.ends:
            await _take(change, Hook("turn_end", hook.ends), None, late)
    elif turn.is_denied and hook.step == "tool_start":
        await turn.calls.deny_open_call(hook.calls[0])
    return turn


@dataclass
class _Turn:
    """One hook's effect on its agent."""

    scribe: Scribe
    hook: Hook
    # A digest of the request's idempotency key.
    hook_key: str | None
    agent: Agent
    calls: Calls
    halt: Halt | None = None
    orders: Orders = field(default_factory=Orders)

    @property
    def is_denied(self) -> bool:
        """Whether the reply denies this event, or the hook program has denied it by itself."""
        return self.hook.was_denied or self.orders.halt is not None

    async def steer(self, is_new: bool) -> None:
        """Decide whether the reply to a live hook carries a denial or the operator's messages."""
        change, hook, agent = self.scribe.change, self.hook, self.agent
        halt = self.halt = await halt_over(change, agent)
        if halt and hook.can_halt:
            await note_delivery(change, halt.asked, halt.stop.position, self.hook_key)
            self.orders.halt = await build_denial(change, halt)
        elif hook.can_tell and not halt and (agent.unread or not is_new):
            self.orders.tell = await pass_on_messages(change, agent, self.hook_key)

    async def reconcile_spooled_event(self, occurred_at: int) -> None:
        """Correct the record of deliveries: the hook program spools what it got no reply to."""
        change, hook, hook_key = self.scribe.change, self.hook, self.hook_key
        if hook_key:
            await take_back(change, self.agent, hook_key)
            is_denial_lost = not hook.was_denied and await retract_delivery(change, hook_key)
            if is_denial_lost and hook.step == "tool_start":
                await self.calls.retract_denial(hook.calls[0], hook_key)
        halt = await halt_over(change, self.agent)
        if halt is None or occurred_at < halt.stop.requested_at:
            return
        if hook.was_denied:
            await note_delivery(change, halt.asked, halt.stop.position, hook_key, occurred_at)
        # A session that had not received the stop was not stopped when this event occurred.
        if (halt.stop.delivered_at and halt.stop.delivered_at <= occurred_at) or hook.was_denied:
            self.halt = halt

    async def format_stop_header(self) -> str:
        """Return the value of `STOP_HEADER`: the scope of the stop, and the agent to resume."""
        # Looked up again, because recording this hook may have merged in an agent with a stop.
        halt = await halt_over(self.scribe.change, self.agent)
        if halt is None:
            return "none"
        is_subagent_only = self.hook.session.is_subagent and halt.asked.id == self.agent.id
        return f"{'subagent' if is_subagent_only else 'session'}; agent={halt.asked.id}"

    async def record(self) -> None:
        hook, agent = self.hook, self.agent
        words = summaries.line(hook.words)
        if hook.step in ("prompt", "idle", "turn_end", "turn_failed", "end"):
            await self.calls.abandon()
        match hook.step:
            case "start" | "prompt" if self.halt or self.is_denied:
                await self._acknowledge_delivered_stop()
            case "start":
                await self.scribe.status(agent, "running" if agent.parent_id else "starting", words)
            case "prompt":
                await self.scribe.status(agent, "running", words)
            case "tool_start":
                await self._start(hook.calls[0])
            case "tool_end":
                await self._end_calls()
            case "permission" | "notice" if self.scribe.at and self.scribe.at < agent.updated_at:
                # It has been heard from since, so it waits no longer.
                pass
            case "permission":
                message = ": ".join(filter(None, ("Needs permission", await self._format_call())))
                await self.scribe.status(agent, "waiting", message)
            case "notice" if not any(it.state == "waiting" for it in await self._family()):
                await self.scribe.status(agent, "waiting", words)
            case "turn_failed":
                await self.scribe.error(agent, words or "The turn failed", "error")
            case "idle" | "turn_end" | "end":
                await self._rest(words)

    async def _acknowledge_delivered_stop(self) -> None:
        """A session that starts, or whose prompt is denied, is not in a turn."""
        is_delivered = self.halt and self.halt.stop.delivered_at
        is_idle = self.is_denied or self.hook.step == "start"
        if is_delivered and is_idle and self.agent.stop_from and not self.agent.parent_id:
            await self.scribe.status(self.agent, "stopped", STOPPED)

    async def _start(self, call: CallSeen) -> None:
        if self.is_denied:
            await self.calls.record_denial(call, self.hook_key)
            return
        await self.calls.start(call)
        # An error stands until the model, or the end of the turn, says otherwise.
        if self.agent.state not in ("running", *FAILED) and not is_report(call):
            await self._carry_on(await self._format_call())

    async def _end_calls(self) -> None:
        # Formatted first, because a call without an id is found only while it is open.
        has_results = all(call.status for call in self.hook.calls)
        is_running = self.agent.state == "running"
        message = await self._format_call() if has_results and not is_running else None
        for call in self.hook.calls:
            await self.calls.end(call)
        # The model's own report of its state is not undone by the call that made it.
        waited = self.agent.state in ("waiting", "offline", "starting")
        if waited and not any(map(is_report, self.hook.calls)) and not await self.calls.open():
            await self._carry_on(message)

    async def _carry_on(self, message: str | None) -> None:
        if not self.halt and self.scribe.is_news(self.agent):
            await self.scribe.status(self.agent, "running", message)

    async def _rest(self, words: str | None) -> None:
        """The turn or the session is over."""
        step, agent = self.hook.step, self.agent
        if self.orders.tell:
            return
        state: State = "completed" if step == "end" or agent.parent_id else "waiting"
        if self.halt and (self.halt.stop.delivered_at or step != "end"):
            state, words = "stopped", STOPPED
        elif step == "end" and agent.state in ("error", "warning"):
            state = "errored"
        elif step == "end" and agent.state == "running":
            words = CUT_SHORT
        elif state == "waiting":
            words = ": ".join(filter(None, ("Waiting for a prompt", words)))
        repeats = step == "idle" and agent.state in ("waiting", "error") and not self.halt
        # A model that has completed its task waits for the next.
        stands = agent.state in ENDS_A_RUN and (agent.state, state) != ("completed", "waiting")
        if agent.stop_from or not (repeats or stands):
            await self.scribe.status(agent, state, words)
        if step == "end" and agent.held_stop_position:
            ended = StoppedSessionEnded(
                request=agent.held_stop_position, occurred_at=self.scribe.at
            )
            await self.scribe.change.append(agent_stream(agent.id), ended)
        if step == "end" or state == "stopped":
            await self._end_subagents("stopped" if state == "stopped" else "completed")

    async def _end_subagents(self, state: State) -> None:
        for below in await self._family():
            if below.followed_by == "hooks" and below.state not in ENDS_A_RUN:
                await Calls(self.scribe, self.hook.session, below).abandon()
                await self.scribe.status(below, state, "Its session ended")

    async def _family(self) -> list[Agent]:
        change = self.scribe.change
        keys = await family(change.sql(NAMES), self.agent.key)
        return [agent for key in keys if (agent := await change.get(AGENTS, key))]

    async def _format_call(self) -> str | None:
        return await self.calls.format_call(self.hook.calls[-1]) if self.hook.calls else None
