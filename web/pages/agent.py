"""One agent: its activity, runs, tool calls, errors, usage and details, now or at any moment."""

from contextlib import suppress
from typing import Any, get_args

from aiohttp import web

from mcpolly.events.agents import FINISHED, State
from mcpolly.events.refusals import NotFound
from mcpolly.events.text import quote
from mcpolly.events.times import MINUTE, rfc3339
from mcpolly.handlers.activity import get_agent_activity, list_tool_calls
from mcpolly.handlers.agent_views import AgentView
from mcpolly.handlers.agents import get_agent
from mcpolly.handlers.context import Context
from mcpolly.handlers.errors import list_agent_errors
from mcpolly.handlers.lookup import get_agent_by_id
from mcpolly.handlers.messages import MAX_WAITING, MessageView, list_messages
from mcpolly.handlers.operation import Operation
from mcpolly.handlers.ownership import can_write_agent
from mcpolly.handlers.runs import list_runs
from mcpolly.handlers.stops import StopView, get_stop_request
from mcpolly.handlers.usage import get_usage
from mcpolly.web.pages import usage
from mcpolly.web.pages.charts import waterfall
from mcpolly.web.pages.feeds import feed
from mcpolly.web.pages.rendering import render
from mcpolly.web.pages.replay import open_replay
from mcpolly.web.pages.view import View

_TABS = {
    "activity": "Activity",
    "runs": "Runs",
    "calls": "Tool calls",
    "errors": "Errors",
    "usage": "Usage",
    "info": "Info",
}
_FEEDS: dict[str, tuple[Operation[Any], dict[str, Any]]] = {
    "activity": (get_agent_activity, {}),
    "runs": (list_runs, {"bound": "started_by", "time": "started_at"}),
    "calls": (list_tool_calls, {}),
    "errors": (list_agent_errors, {}),
}


async def page(request: web.Request) -> web.Response:
    view, wanted = View(request), request.match_info["agent_id"]
    try:
        today = await view.call(get_agent, agent_id=wanted)
    except NotFound:
        raise NotFound(f"No agent has the id or name {quote(wanted)}.") from None
    tabs = {name: it for name, it in _TABS.items() if name != "usage" or view.may("get_usage")}
    replay, tab = await open_replay(view, today.id), view.choice("tab", tabs)
    values: dict[str, Any] = {"today": today, "replay": replay, "tab": tab, "tabs": tabs}
    try:
        agent = await view.call(get_agent, agent_id=today.id, at=replay.at) if replay.at else today
    except NotFound:
        agent = None
    if tab in _FEEDS:
        operation, paging = _FEEDS[tab]
        values["feed"] = await feed(view, operation, agent_id=today.id, at=replay.at, **paging)
    if view.may("get_usage"):
        values["family"] = await view.call(
            get_usage, agent_id=today.id, days=36_500, at=replay.at, limit=1
        )
    if tab == "usage":
        values |= await usage.report(view, replay.at, today.id)
    if agent and agent.parent_id:
        values["parent"] = await view.call(get_agent, agent_id=agent.parent_id)
    [lane] = await replay.lanes(view, [today.id])
    return render(
        view,
        "agent.html",
        agent=agent,
        lane=lane,
        can_control=await _can_control_agent(view, today),
        stop=None if replay.at else await _stop_in_force(view, today),
        letters=[] if replay.at else await _recent_messages(view, today),
        states=get_args(State),
        waterfall=waterfall,
        **values,
    )


async def _can_control_agent(view: View, agent: AgentView) -> bool:
    assert view.caller
    context = Context(view.site.recorder, view.caller)
    return await can_write_agent(context, await get_agent_by_id(context, agent.id))


async def _stop_in_force(view: View, agent: AgentView) -> StopView | None:
    with suppress(NotFound):
        stop = await view.call(get_stop_request, agent_id=agent.id)
        is_last = agent.current_state in FINISHED and str(stop.resolved_at) >= agent.state_since
        is_current = agent.stop_requested or agent.stop_held or agent.stop_ignored
        if is_current or (stop.status == "acknowledged" and is_last and not stop.resumed_at):
            return stop
    return None


async def _recent_messages(view: View, agent: AgentView) -> list[MessageView]:
    """Those that wait, or have just been delivered. The timeline has the rest."""
    if not view.may("list_messages"):
        return []
    latest = await view.call(list_messages, agent_id=agent.id, limit=MAX_WAITING)
    recently = rfc3339(view.now - 10 * MINUTE)
    return [it for it in reversed(latest) if (it.delivered_at or recently) >= recently]
