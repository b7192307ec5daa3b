"""A session's tool calls: each recorded once, and revised if a better source sees it later."""

from dataclasses import dataclass, replace
from typing import Any

from mcpolly.events.agents import ToolCalled
from mcpolly.events.capture import ToolCallRevised, ToolStarted
from mcpolly.handlers.capture import summaries
from mcpolly.handlers.capture.joining import UNNAMED_MCP_TOOL, join
from mcpolly.handlers.capture.scribe import Scribe
from mcpolly.handlers.capture.sightings import NO_RESULT, CallSeen, Session
from mcpolly.handlers.idempotency import digest
from mcpolly.handlers.recording import count_repeats
from mcpolly.projections.activity import ACTIVITY, NOW, Kind, timeline
from mcpolly.projections.agents import AGENTS, Agent
from mcpolly.projections.calls import CALLS, Call, is_call_erased, open_calls

_TOLD = ("status", "tool_name", "input_summary", "output_summary", "duration_ms")
_NOT_RUN = "Not run: the agent was stopped"
_DENIAL_LOST = "No result: the stop did not reach the hook, so the tool may have run"
_MAX_RECENT_CALLS = 30


@dataclass
class Calls:
    scribe: Scribe
    session: Session
    agent: Agent

    async def start(self, seen: CallSeen) -> None:
        change = self.scribe.change
        key = self.session.key(seen.id or f"at {change.next_position}")
        link = await join(change, self.session, self.agent, seen)
        if not await change.get(CALLS, key):
            started = ToolStarted(
                call=key,
                link=link,
                sameness=self._sameness(seen),
                tool_name=summaries.name(seen.tool),
                input_summary=summaries.of_input(seen.arguments),
            )
            await self.scribe.record(self.agent, started)

    async def end(self, seen: CallSeen) -> None:
        change, sameness = self.scribe.change, self._sameness(seen)
        if seen.id:
            key: str | None = self.session.key(seen.id)
        else:
            key = await self._open_like(seen, sameness) or await self._find_denied_key(sameness)
        event = ToolCalled(
            call=key,
            link=await join(change, self.session, self.agent, seen),
            sameness=sameness,
            status=seen.status or "error",
            unanswered=None if seen.status else True,
            duration_ms=seen.duration_ms,
            tool_name=summaries.name(seen.tool),
            input_summary=summaries.of_input(seen.arguments),
            output_summary=summaries.of_failure(seen.failure),
        )
        await self._close(await change.get(CALLS, key) if key else None, event)

    async def record_denial(self, seen: CallSeen, hook_key: str | None) -> None:
        """Record a new call as not run. `hook_key` identifies it if the client gives it no id."""
        call_id = seen.id or hook_key or f"at {self.scribe.change.next_position}"
        await self.end(replace(seen, id=call_id, failure=_NOT_RUN))

    async def deny_open_call(self, seen: CallSeen) -> None:
        """Record as not run a call whose start is recorded, if it has not ended."""
        if seen.id or await self._open_like(seen, self._sameness(seen)):
            await self.end(replace(seen, failure=_NOT_RUN))

    async def retract_denial(self, seen: CallSeen, hook_key: str) -> None:
        """Replace "Not run" for a call whose denial was lost, unless its result has done so."""
        change = self.scribe.change
        call = await change.get(CALLS, self.session.key(seen.id or hook_key))
        if not (call and call.ended_from):
            return
        denied = await change.batch.event_at(call.ended_from)
        assert isinstance(denied, ToolCalled)
        if denied.unanswered:
            fields = denied.values((*_TOLD, "unanswered")) | {"output_summary": _DENIAL_LOST}
            await self._record_revision(call, denied, fields)

    async def abandon(self) -> None:
        """The turn is over, so a call that has had no result never will."""
        for call in await self.open():
            if self.scribe.at is None or (call.started_at or 0) <= self.scribe.at:
                event = ToolCalled(
                    call=call.key, status="error", unanswered=True, output_summary=NO_RESULT
                )
                await self._close(call, event)

    async def format_call(self, seen: CallSeen) -> str | None:
        """Return the tool and input of `seen` for a status, or None if its call was erased."""
        key = self.session.key(seen.id) if seen.id else None
        key = key or await self._open_like(seen, self._sameness(seen))
        call = await self.scribe.change.get(CALLS, key) if key else None
        if call and await self._is_erased(call):
            return None
        parts = summaries.name(seen.tool), summaries.of_input(seen.arguments)
        return " ".join(filter(None, parts))

    async def open(self) -> list[Call]:
        return await open_calls(self.scribe.change.sql(CALLS), [self.agent.key])

    async def _close(self, call: Call | None, event: ToolCalled) -> None:
        change, event.via = self.scribe.change, self.scribe.via
        if call and await self._is_erased(call):
            # The client sends the input again with the result, and a failure may quote it.
            event.tool_name = event.input_summary = event.output_summary = None
        if call and call.ended_from:
            await self._revise(call, call.ended_from, event)
            return
        if call and call.started_from and call.started_at:
            started = await change.batch.event_at(call.started_from)
            for name, value in started.values(("tool_name", "input_summary", "sameness")).items():
                setattr(event, name, value)
            if event.duration_ms is None and not event.unanswered:
                event.duration_ms = max(0, (self.scribe.at or change.now) - call.started_at) // 1000
        await count_repeats(change, self.agent, event)
        await self.scribe.record(self.agent, event)

    async def _revise(self, call: Call, position: int, new: ToolCalled) -> None:
        change = self.scribe.change
        old = await change.batch.event_at(position)
        assert isinstance(old, ToolCalled)
        # Erasure finds a call's earlier accounts in its row, which has room for two.
        if _trust(new) == _trust(old) or _trust(old) == _BEST or call.first_from:
            return
        worse, better = sorted((old, new), key=_trust)
        told = worse.values(_TOLD) | better.values(_TOLD)
        if told.get("tool_name") == UNNAMED_MCP_TOOL:
            told |= worse.values(("tool_name",))
        # A result disproves "Not run". Telemetry's record of a hook's denial has no duration.
        has_run = worse.unanswered and (better.via == "hooks" or better.duration_ms is not None)
        if told["status"] == "success" or (has_run and not better.output_summary):
            told.pop("output_summary", None)
        if told != old.values(_TOLD):
            await self._record_revision(
                call, old, told | {"sameness": old.sameness or new.sameness}
            )

    async def _record_revision(self, call: Call, old: ToolCalled, fields: dict[str, Any]) -> None:
        agent = await self.scribe.change.get(AGENTS, call.agent)
        assert agent
        assert call.ended_from
        revised = ToolCallRevised(
            **old.values(("sameness", "repeats")) | fields,
            call=call.key,
            replaces=call.ended_from,
            occurred_at=call.ended_at,
        )
        await self.scribe.record(agent, revised)

    async def _find_denied_key(self, sameness: str | None) -> str | None:
        """Return the key of a recent call with this input that has no result, such as a denial."""
        change = self.scribe.change
        sql = change.sql(ACTIVITY)
        entries = await timeline(sql, self.agent.key, [Kind.TOOL_CALL], _MAX_RECENT_CALLS, 0, NOW)
        for _, position in entries:
            call = await change.batch.event_at(position)
            assert isinstance(call, ToolCalled)
            if sameness and call.sameness == sameness:
                return call.call if call.unanswered else None
        return None

    async def _open_like(self, seen: CallSeen, sameness: str | None) -> str | None:
        """For a client that gives calls no ids. A person may have edited the input meanwhile."""
        ranked = []
        for call in await self.open():
            started = await self.scribe.change.batch.event_at(call.started_from or 0)
            assert isinstance(started, ToolStarted)
            has_same_tool = started.tool_name == summaries.name(seen.tool)
            # An erased call has no tool name. It ranks before others, so that no text returns.
            if has_same_tool or await self._is_erased(call):
                rank = started.sameness != sameness, has_same_tool, call.started_from
                ranked.append((rank, call.key))
        return min(ranked)[1] if ranked else None

    async def _is_erased(self, call: Call) -> bool:
        return await is_call_erased(self.scribe.change.sql(), call)

    def _sameness(self, seen: CallSeen) -> str | None:
        """Two edits to one file have one summary, but they are no loop."""
        if seen.arguments is None:
            return None
        key_digest = self.scribe.change.caller.key_digest
        return digest(f"{seen.tool} {summaries.hash_input(seen.arguments, key_digest)}", key_digest)


_BEST = 2


def _trust(call: ToolCalled) -> int:
    """A hook's result, over telemetry's, over the lack of one."""
    return 0 if call.unanswered else _BEST if call.via == "hooks" else 1
