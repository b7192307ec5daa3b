"""Detect the rules that cannot work as they are saved."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

from mcpolly.events.agents import agent_key
from mcpolly.events.alerts import RuleSaved
from mcpolly.events.database import Sql
from mcpolly.events.log import Log
from mcpolly.events.text import ERASED, quote
from mcpolly.events.times import DAY
from mcpolly.handlers.alerts import destinations
from mcpolly.handlers.alerts.budgets import UNPRICED_REMEDY, describe_model, fetch_root_agents
from mcpolly.handlers.alerts.channels import services
from mcpolly.handlers.alerts.conditions import covers
from mcpolly.handlers.arguments import Model
from mcpolly.projections.models import model_names
from mcpolly.projections.names import AgentName, ids_and_names, names
from mcpolly.projections.rules import Rule
from mcpolly.projections.usage import fetch_unpriced_usage

_MAX_LISTED_MODELS = 3


class RuleProblem(Model):
    kind: Literal[
        "pattern_erased",
        "agent_merged",
        "agent_erased",
        "subagent_budget",
        "url_missing",
        "url_gone",
        "apprise_missing",
        "unpriced_usage",
    ]
    cause: str
    remedy: str


_PATTERN_ERASED = RuleProblem(
    kind="pattern_erased",
    cause="The rule's agent pattern was erased from the log, so it matches no agent.",
    remedy="Edit the rule and enter the pattern again.",
)
_AGENT_ERASED = RuleProblem(
    kind="agent_erased",
    cause="The rule's agent was erased. When it registers again, it gets a new id, "
    "which the rule does not match.",
    remedy="Edit the rule and choose another agent or a pattern, or delete the rule.",
)
_SUBAGENT_BUDGET = RuleProblem(
    kind="subagent_budget",
    cause="The rule matches only subagents, whose cost counts toward their top-level agent.",
    remedy="Edit the rule and choose the top-level agent.",
)
_URL_MISSING = RuleProblem(
    kind="url_missing",
    cause="The rule has no webhook URL: it was restored or imported without one.",
    remedy="Edit the rule and enter the URL, then enable the rule.",
)
_URL_GONE = RuleProblem(
    kind="url_gone",
    cause="The receiver answered that the webhook URL no longer exists, so no alert is sent.",
    remedy="Edit the rule and enter a new URL, or send a test if the URL works again.",
)
_APPRISE_MISSING = RuleProblem(
    kind="apprise_missing",
    cause="The rule sends through Apprise, which is not installed.",
    remedy="Install MCPolly with its `apprise` extra, or edit the rule and enter an http(s) URL.",
)


async def find_rule_problems(log: Log, rules: list[Rule], now: int) -> dict[str, RuleProblem]:
    """Return, by rule id, the first problem of each of `rules` that has one.

    Problems are derived from the current state, so one disappears when its cause does.
    """
    database = log.database
    versions = {
        record.subject_id: record.event
        for record in await log.load(rule.saved_from for rule in rules)
        if isinstance(record.event, RuleSaved)
    }
    urls = await destinations.urls(database)
    budget_problems = await _find_budget_problems(database, versions, now)
    problems = {}
    for rule in rules:
        version = versions[rule.id]
        problem = (
            await _find_scope_problem(database, version)
            or _find_delivery_problem(rule, version, has_url=rule.id in urls)
            or budget_problems.get(rule.id)
        )
        if problem:
            problems[rule.id] = problem
    return problems


async def _find_scope_problem(database: Sql, rule: RuleSaved) -> RuleProblem | None:
    # An earlier release's form saved the placeholder as the pattern.
    if rule.by_name and rule.agent_pattern in (None, ERASED):
        return _PATTERN_ERASED
    if rule.agent_id is None:
        return None
    [agent] = (await names(database, [agent_key(rule.agent_id)])).values()
    if agent.name is None:
        return _AGENT_ERASED
    if agent.id != rule.agent_id:
        return RuleProblem(
            kind="agent_merged",
            cause=f"The rule's agent was merged into {quote(agent.name)}, "
            "whose events the rule does not match.",
            remedy=f"Edit the rule and save it, which selects that agent ({agent.id}).",
        )
    return _SUBAGENT_BUDGET if rule.period and agent.parent else None


def _find_delivery_problem(rule: Rule, version: RuleSaved, *, has_url: bool) -> RuleProblem | None:
    if version.channel_type == "none":
        return None
    if not has_url:
        return _URL_MISSING
    if version.channel_type == "apprise" and not services.is_apprise_installed():
        return _APPRISE_MISSING
    return _URL_GONE if rule.outcome == "gone" else None


async def _find_budget_problems(
    database: Sql, rules: Mapping[str, RuleSaved], now: int
) -> dict[str, RuleProblem]:
    budgets = {rule_id: rule for rule_id, rule in rules.items() if rule.period}
    if not budgets:
        return {}
    agents_by_model = await _fetch_agents_by_unpriced_model(database, first_day=now // DAY - 1)
    problems = {}
    for rule_id, rule in budgets.items():
        model_ids = [
            model_id
            for model_id, agents in agents_by_model.items()
            if any(covers(rule, agent.id, agent.name) for agent in agents)
        ]
        if model_ids:
            problems[rule_id] = await _build_unpriced_problem(database, sorted(model_ids))
        elif rule.by_name and await _matches_only_subagents(database, rule):
            problems[rule_id] = _SUBAGENT_BUDGET
    return problems


async def _fetch_agents_by_unpriced_model(
    database: Sql, first_day: int
) -> dict[int, list[AgentName]]:
    usage = await fetch_unpriced_usage(database, first_day)
    root_agents = await fetch_root_agents(database, {key for key, _ in usage})
    agents_by_model = defaultdict(list)
    for key, model_id in usage:
        agents_by_model[model_id].append(root_agents[key])
    return agents_by_model


async def _build_unpriced_problem(database: Sql, model_ids: list[int]) -> RuleProblem:
    listed_ids = model_ids[:_MAX_LISTED_MODELS]
    names_by_id = await model_names(database, listed_ids)
    models = ", ".join(describe_model(model_id, names_by_id) for model_id in listed_ids)
    if unlisted_count := len(model_ids) - len(listed_ids):
        models += f" and {unlisted_count:,} more"
    return RuleProblem(
        kind="unpriced_usage",
        cause=f"The budget cannot be enforced: usage of {models} since yesterday (UTC) has no "
        "price. Only priced usage counts toward the limit.",
        remedy=UNPRICED_REMEDY,
    )


async def _matches_only_subagents(database: Sql, rule: RuleSaved) -> bool:
    keys = [
        agent_key(agent_id)
        for agent_id, name in await ids_and_names(database)
        if covers(rule, agent_id, name)
    ]
    return bool(keys) and all(agent.parent for agent in (await names(database, keys)).values())
