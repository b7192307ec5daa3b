"""Whose a span is. Many name no agent, and the span that does may come in a later request."""

from collections.abc import Sequence
from typing import NamedTuple

from mcpolly.handlers.capture import genai
from mcpolly.handlers.capture.loose import text
from mcpolly.handlers.capture.sightings import Span


class Owner(NamedTuple):
    """What a span and its ancestors in the same request say. The texts are not yet redacted."""

    name: str | None
    session: str | None
    # The link of the nearest ancestor that has not come, if that could change the answer.
    awaits: str | None = None
    # The agent whose span is above this one's.
    above: Owner | None = None


def link_of(span: Span) -> str:
    return _link(span.trace, span.id)


def link_of_trace(span: Span) -> str:
    return _link(span.trace, "")


def _link(trace: str, span_id: str) -> str:
    return f"{trace[-8:]}{span_id}"


class Ownership:
    def __init__(self, spans: Sequence[Span]) -> None:
        self._spans = {link_of(it): it for it in spans}
        self._owners: dict[str, Owner] = {}

    def of(self, span: Span) -> Owner:
        unplaced, link = {}, link_of(span)
        # Up to an ancestor that is placed, missing or the root. A circle ends as if missing.
        while link not in self._owners and link in self._spans and link not in unplaced:
            unplaced[link] = step = self._spans[link]
            link = _link(step.trace, step.parent) if step.parent else ""
        owner = self._owners.get(link) or Owner(None, None, link or None)
        for link, step in reversed(unplaced.items()):
            owner = self._owners[link] = _below(owner, step)
        return owner


def _below(above: Owner, span: Span) -> Owner:
    if not span.attributes:
        return above
    role = genai.role(span)
    name = text(genai.agent_name(span, role)) or above.name
    session = text(genai.session_id(span)) or above.session
    awaits = None if role == "agent" or (name and session) else above.awaits
    if name == above.name:
        return Owner(name, session, awaits, above.above)
    return Owner(name, session, awaits, above._replace(above=None) if above.name else None)
