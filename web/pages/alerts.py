"""Alerts: the rules and their history, one alert's attempts, and the form for a rule."""

from contextlib import suppress
from typing import Any, get_args
from uuid import UUID

from aiohttp import web

from mcpolly.events.agents import Severity
from mcpolly.events.alerts import SPELLINGS, ChannelType
from mcpolly.events.refusals import Invalid
from mcpolly.handlers.agents import get_agent
from mcpolly.handlers.alerts.backtest import backtest_rule
from mcpolly.handlers.alerts.history import get_alert, list_alerts, list_attempts
from mcpolly.handlers.alerts.rules import change_rule, create_rule, get_rule, list_rules
from mcpolly.handlers.alerts.settings import Settings
from mcpolly.projections.alerts import DeliveryStatus
from mcpolly.web.pages.feeds import Feed
from mcpolly.web.pages.rendering import redirect, render
from mcpolly.web.pages.view import View

_ROWS = 25
_CONDITIONS = {
    "agent_error": "reports an error",
    "new_error_group": "hits a new or returning error",
    "error_rate": "reports many errors",
    "agent_waiting": "waits for a person",
    "agent_offline": "goes silent",
    "agent_looping": "repeats a tool call",
    "cost_exceeded": "costs more than a limit",
    "agent_completed": "completes",
    "agent_warning": "reports a warning",
    "agent_starting": "starts",
    "agent_running": "is running",
    "agent_paused": "pauses",
    "agent_stopping": "is stopping",
    "agent_stopped": "stops",
    "any_status": "reports any status",
}
_WORDS = _CONDITIONS | {other: _CONDITIONS[usual] for other, usual in SPELLINGS.items()}
_STATUSES = ("all", *get_args(DeliveryStatus))


async def page(request: web.Request) -> web.Response:
    view = View(request)
    status, through = view.choice("status", _STATUSES), view.query.get("through")
    rules = []
    if view.may("list_rules"):
        rules = await view.call(list_rules, limit=_ROWS + 1, offset=view.number("rules"))
    alerts = await view.call(
        list_alerts,
        limit=_ROWS + 1,
        through=through,
        alert_rule_id=view.query.get("rule"),
        delivery_status=None if status == "all" else status,
    )
    older = view.here(through=alerts[_ROWS].position) if alerts[_ROWS:] else None
    scoped = {it.agent_id for it in rules if it.agent_id}
    return render(
        view,
        "alerts.html",
        size=_ROWS,
        rules=rules,
        words=_WORDS,
        agents={it: (await view.call(get_agent, agent_id=it)).name for it in scoped},
        statuses=_STATUSES,
        chosen=status,
        history=Feed(alerts[:_ROWS], through and view.here(through=None), older),
    )


async def alert(request: web.Request) -> web.Response:
    view = View(request)
    found = await view.call(get_alert, **request.match_info)
    paging = {"limit": _ROWS + 1, "offset": view.number("offset")}
    attempts = await view.call(list_attempts, alert_id=found.id, **paging)
    return render(view, "alert.html", alert=found, attempts=attempts, size=_ROWS)


async def rule_form(request: web.Request) -> web.Response:
    view, rule = View(request), None
    if request.match_info:
        rule = await view.call(get_rule, **request.match_info)
    else:
        # The form is of use only to those who may see rules.
        await view.call(list_rules, limit=1)
    return render(
        view,
        "rule.html",
        rule=rule,
        chosen=SPELLINGS.get(rule.condition, rule.condition) if rule else None,
        conditions=_CONDITIONS,
        channels=[it for it in get_args(ChannelType) if it != "none"],
        severities=get_args(Severity),
    )


def _arguments(fields: dict[str, str]) -> dict[str, Any]:
    """The form has one field for an id, a name or a pattern, and hides those of no use."""
    hidden = {"error_rate": (), "agent_looping": ("window_minutes",)}
    for name in hidden.get(fields.get("condition", ""), ("threshold", "window_minutes")):
        fields.pop(name, None)
    if fields.get("condition") != "cost_exceeded":
        fields.pop("limit_usd", None)
    agents = fields.pop("agents", "").strip()
    with suppress(ValueError):
        return fields | {"agent_id": str(UUID(agents))}
    return fields | {"agent_pattern": agents or "*"}


async def save(view: View, fields: dict[str, str]) -> web.Response:
    operation = change_rule if fields.get("rule_id") else create_rule
    rule = await view.call(operation, **_arguments(fields))
    if rule.signing_secret:
        return render(view, "notices/signing_secret.html", rule=rule)
    return redirect(view, "/alerts")


async def backtest(view: View, fields: dict[str, str]) -> web.Response:
    given = {name: it for name, it in _arguments(fields).items() if name in Settings.model_fields}
    try:
        found = await view.call(backtest_rule, **given, limit=_ROWS, days=7)
    except Invalid as refusal:
        return render(view, "notices/backtest.html", found=None, problem=str(refusal))
    return render(view, "notices/backtest.html", found=found)
