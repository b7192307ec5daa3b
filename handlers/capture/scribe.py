"""Record sightings: each once, at the time that it happened, and marked with its source."""

from collections.abc import Awaitable
from dataclasses import dataclass, field

from mcpolly.events.agents import AgentRegistered, Report, Severity, Source, State, StatusPosted
from mcpolly.handlers.capture.tokens import UsageSeen
from mcpolly.handlers.context import Change
from mcpolly.handlers.recording import as_error, record, register
from mcpolly.handlers.usage import model_id
from mcpolly.projections.agents import Agent
from mcpolly.projections.idempotency import RECEIPTS


@dataclass
class Scribe:
    """Good for one job of the writer."""

    change: Change
    via: Source
    # None for what is happening now.
    at: int | None = None
    _mark: str | None = None
    _models: dict[str, int] = field(default_factory=dict)

    async def begin(self, mark: str | None, at: int | None) -> bool:
        """Turn to the next sighting, and say whether it is new. Its first event keeps the mark."""
        self.at, self._mark = at, mark
        return not mark or await self.change.get(RECEIPTS, mark) is None

    def is_news(self, agent: Agent) -> bool:
        return self.at is None or self.at >= agent.state_at

    def record(self, agent: Agent, report: Report) -> Awaitable[int]:
        self._stamp(report)
        return record(self.change, agent, report)

    def register(self, agent_id: str, event: AgentRegistered) -> Awaitable[Agent]:
        event.followed_by = self.via
        self._stamp(event)
        return register(self.change, agent_id, event)

    def status(self, agent: Agent, state: State, message: str | None = None) -> Awaitable[int]:
        return self.record(agent, StatusPosted(state=state, message=message))

    async def error(self, agent: Agent, message: str, severity: Severity) -> None:
        await self.record(agent, await as_error(self.change, message, severity))

    async def usage(self, agent: Agent, seen: UsageSeen) -> None:
        if seen.model and seen.model not in self._models:
            self._models[seen.model] = await model_id(self.change, seen.model)
        seen.event.model = self._models.get(seen.model or "")
        await self.record(agent, seen.event)

    def _stamp(self, report: Report) -> None:
        report.via, report.occurred_at = self.via, report.occurred_at or self.at
        report.idempotency, self._mark = self._mark and f"{self._mark}.", None
