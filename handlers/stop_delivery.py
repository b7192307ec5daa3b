"""Whether a stop request reached its agent: its deliveries, lost ones, and its outcome."""

from typing import Literal

from mcpolly.events.agents import agent_stream
from mcpolly.events.stops import INACTIVE_STATES, StopDelivered, StopDeliveryFailed
from mcpolly.handlers.context import Change
from mcpolly.projections.agents import Agent
from mcpolly.projections.stops import STOPS, Stop, find_delivery, list_deliveries

StopOutcome = Literal["obeyed", "finished_before_delivery", "ignored"]


async def note_delivery(
    change: Change,
    agent: Agent,
    request: int,
    delivery_key: str | None = None,
    occurred_at: int | None = None,
) -> None:
    """Record that a reply carries the stop request at position `request`, once per `delivery_key`.

    A delivery with a key can be retracted, so each one is recorded, and not only the first. So is
    a live delivery after the session ended, which shows that the session is open again.
    """
    stop = await change.get(STOPS, request)
    assert stop
    is_session_reopened = stop.session_ended_at and not occurred_at
    if is_session_reopened or not await find_delivery(change.sql(STOPS), delivery_key, request):
        event = StopDelivered(request=request, delivery_key=delivery_key, occurred_at=occurred_at)
        await change.append(agent_stream(agent.id), event)


async def retract_delivery(change: Change, delivery_key: str) -> bool:
    """Record that the reply for `delivery_key` was lost. Return whether it carried a stop."""
    delivery = await find_delivery(change.sql(STOPS), delivery_key)
    if delivery is None:
        return False
    deliveries = await list_deliveries(change.sql(STOPS), delivery.request, limit=2)
    event = StopDeliveryFailed(
        request=delivery.request,
        delivery=delivery.position,
        delivered_at=next((other.at for other in deliveries if other != delivery), None),
    )
    await change.append(agent_stream(delivery.agent_id), event)
    return True


def compute_stop_outcome(stop: Stop, agent: Agent) -> StopOutcome | None:
    """Return how `agent` responded to `stop`, or None if the log does not show that."""
    if stop.status == "expired":
        return None if stop.resolved_state in INACTIVE_STATES else "ignored"
    if stop.status != "acknowledged":
        return None
    assert stop.resolved_at
    if stop.delivered_at and stop.delivered_at <= stop.resolved_at:
        return "obeyed"
    # An agent that posts `stopped` may have seen the request in a read that is not recorded.
    if stop.resolved_state == "stopped" and agent.followed_by != "hooks":
        return None
    return "finished_before_delivery"
