"""What a hooked agent must be told: to halt, or what its operator has written."""

from dataclasses import dataclass

from mcpolly.events.stops import StopRequested
from mcpolly.handlers.capture.halt_replies import END_TURN_INSTRUCTION
from mcpolly.handlers.capture.sightings import Denial
from mcpolly.handlers.context import Change
from mcpolly.handlers.lookup import lineage
from mcpolly.handlers.messages import deliver
from mcpolly.projections.agents import Agent
from mcpolly.projections.stops import STOPS, Stop

STOPPED, CUT_SHORT = "Stopped from MCPolly", "Ended during a turn"


@dataclass
class Halt:
    # The agent itself, or one above it.
    asked: Agent
    stop: Stop


async def halt_over(change: Change, agent: Agent) -> Halt | None:
    """Return the outermost stop in effect on `agent` or an ancestor, or None if there is none."""
    for member in reversed(await lineage(change, agent)):
        position = member.active_stop_position
        if position and (stop := await change.get(STOPS, position)):
            return Halt(member, stop)
    return None


async def build_denial(change: Change, halt: Halt) -> Denial:
    """Return the texts with which a hook's reply enforces `halt`."""
    request = await change.batch.event_at(halt.stop.position)
    assert isinstance(request, StopRequested)
    summary = STOPPED
    if request.reason and not request.by_agent:
        summary += f": {request.reason[:1000].rstrip('.')}"
    agent_id = halt.asked.id
    return Denial(
        model_message=f"{summary}. {END_TURN_INSTRUCTION}",
        user_message=(
            f"{summary}. To continue, press Resume at {change.recorder.address}/agents/{agent_id} "
            f"or run `mcpolly resume {agent_id}` on the server."
        ),
    )


async def pass_on_messages(change: Change, agent: Agent, carrier: str | None) -> str | None:
    texts = await deliver(change, agent, carrier)
    return "\n\n".join(f"Message from your operator, through MCPolly: {it}" for it in texts) or None
