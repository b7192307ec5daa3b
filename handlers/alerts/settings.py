"""A rule's settings as a caller gives them, and the rule that they make."""

from typing import Annotated

from pydantic import Field

from mcpolly.events.agents import Severity
from mcpolly.events.alerts import Action, Condition, Period, RuleSaved
from mcpolly.events.refusals import Invalid, NotFound
from mcpolly.events.text import ERASED, Name, Reference, quote
from mcpolly.handlers.alerts.conditions import weighs_severity
from mcpolly.handlers.arguments import Arguments, one_of, whole
from mcpolly.handlers.context import Context
from mcpolly.handlers.lookup import find_agent
from mcpolly.handlers.usage import Dollars

AnyCondition = Annotated[Condition, one_of(Condition)]
# Up to a year.
Minutes = Annotated[int, whole(0, 525_600)]

_THRESHOLD, _WINDOW_MINUTES = 5, 5
_NOT_AT_WORK = ("agent_stopping", "agent_stopped", "agent_completed", "agent_offline")


def usual_pause(condition: Condition) -> int:
    """One new group of errors is no repeat of another."""
    return 0 if condition == "new_error_group" else 5


class Settings(Arguments):
    """One that is absent keeps its value, or has its default in a new rule."""

    condition: AnyCondition | None = None
    agent_id: Reference | None = Field(None, description="Only this agent")
    agent_pattern: Name | None = Field(
        None, description="Only agents whose name matches, with * and ?; * alone is all agents"
    )
    min_severity: Annotated[Severity, one_of(Severity)] | None = None
    threshold: Annotated[int, whole(1, 10_000)] | None = Field(
        None, description="Errors for error_rate, or calls for agent_looping"
    )
    window_minutes: Annotated[int, whole(1, 1440)] | None = None
    limit_usd: Dollars | None = Field(None, description="For cost_exceeded")
    period: Annotated[Period, one_of(Period)] | None = Field(
        None, description="The limit is for each agent with its subagents, or for all in a UTC day"
    )
    action: Annotated[Action, one_of(Action)] | None = Field(
        None, description="stop also asks the agent to stop"
    )
    silence_minutes: Minutes | None = None

    async def apply(self, context: Context, rule: RuleSaved) -> None:
        """Those that the condition has no use for are dropped."""
        rule.condition = self.condition or rule.condition
        condition = rule.meaning
        if self.silence_minutes is not None:
            rule.silence_minutes = self.silence_minutes
        severity = self.min_severity or rule.min_severity
        threshold = self.threshold or rule.threshold or _THRESHOLD
        window = self.window_minutes or rule.window_minutes or _WINDOW_MINUTES
        if condition == "agent_looping" and threshold < 2:
            raise Invalid("threshold must be at least 2 for agent_looping: one call is no loop.")
        rule.min_severity = severity if weighs_severity(condition) else None
        rule.threshold = threshold if condition in ("error_rate", "agent_looping") else None
        rule.window_minutes = window if condition == "error_rate" else None
        self._apply_budget(rule)
        if self.action:
            rule.stops = True if self.action == "stop" else None
        if rule.stops and condition in _NOT_AT_WORK:
            raise Invalid(f"action cannot be stop for {condition}: the agent is not at work.")
        # A client may send back the placeholder that it read in place of an erased pattern.
        pattern = None if rule.by_name and self.agent_pattern == ERASED else self.agent_pattern
        if self.agent_id or pattern:
            rule.agent_pattern = None if pattern == "*" else pattern
            if self.agent_id and rule.agent_pattern:
                raise Invalid("Give agent_id or agent_pattern, not both.")
            rule.by_name = True if rule.agent_pattern else None
            rule.agent_id = self.agent_id and await _id_of(context, self.agent_id)

    def _apply_budget(self, rule: RuleSaved) -> None:
        limit = rule.limit_micros if self.limit_usd is None else self.limit_usd
        period = self.period or rule.period or "agent"
        if rule.meaning != "cost_exceeded":
            rule.limit_micros = rule.period = None
        elif limit is None:
            raise Invalid("limit_usd is required for cost_exceeded.")
        else:
            rule.limit_micros, rule.period = limit, period


async def _id_of(context: Context, reference: str) -> str:
    try:
        return (await find_agent(context, reference)).id
    except NotFound, Invalid:
        raise Invalid(
            f"agent_id must be the id or name of one agent, not {quote(reference)}. For several, "
            "or one that has not registered yet, give its name as agent_pattern."
        ) from None
