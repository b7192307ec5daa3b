"""Ids of tool calls and spans that two sources share, and the agent last seen with each."""

from dataclasses import dataclass
from operator import attrgetter

from mcpolly.events.agents import AgentRegistered, StatusPosted, ToolCalled
from mcpolly.events.capture import ToolStarted
from mcpolly.events.event import Recorded
from mcpolly.events.usage import UsagePosted
from mcpolly.projections.projection import Projection, Table


@dataclass(slots=True)
class Link:
    key: str
    agent_id: str
    call: str | None


_link_of = attrgetter("event.link")


def fold(record: Recorded, _: Link | None) -> tuple[Link]:
    return (Link(_link_of(record), record.subject_id, getattr(record.event, "call", None)),)


LINKS = Projection(
    "links",
    version=1,
    events=(AgentRegistered, ToolStarted, ToolCalled, StatusPosted, UsagePosted),
    fold=fold,
    state=Table("links", Link, key="key"),
    subject=_link_of,
)
