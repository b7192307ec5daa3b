"""What only hooks and telemetry can tell. The stream is the agent's."""

from mcpolly.events.agents import Report, ToolCalled
from mcpolly.events.event import Event, Text, event


@event("agent.tool_started")
class ToolStarted(Report):
    """An agent is about to run a tool."""

    call: str
    sameness: str | None = None
    link: str | None = None
    tool_name: Text = None
    input_summary: Text = None


@event("agent.tool_call_revised")
class ToolCallRevised(ToolCalled):
    """A second source told more about the call at position `replaces`."""

    replaces: int


@event("agent.merged")
class AgentMerged(Event):
    """This agent proved to be the agent `into`, which takes over its timeline and its usage."""

    into: str
