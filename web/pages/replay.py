"""The time control: the moment in the URL, and the stretch of time that the slider covers."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcpolly.events.times import DAY, HOUR, from_rfc3339, rfc3339
from mcpolly.handlers.replay import Steps, get_states, get_steps
from mcpolly.web.pages import charts
from mcpolly.web.pages.view import View

SPANS = {"hour": HOUR, "day": DAY, "week": 7 * DAY}
_TICKS = 4


@dataclass
class Replay:
    # What to pass operations as `at`. None is live.
    at: str | None
    steps: Steps
    span: str
    start: int
    end: int
    present: int

    @property
    def time(self) -> int:
        return from_rfc3339(self.steps.time)

    @property
    def cursor(self) -> float:
        return charts.WIDTH * (self.time - self.start) / (self.end - self.start)

    @property
    def ticks(self) -> list[int]:
        return [self.start + (self.end - self.start) * n // _TICKS for n in range(_TICKS + 1)]

    async def lanes(self, view: View, agent_ids: Sequence[str]) -> list[dict[str, str]]:
        stretch = {"since": rfc3339(self.start), "until": self.steps.time}
        states = await view.call(get_states, agent_ids=agent_ids, **stretch)
        return [charts.lane(spans, self.end - self.start) for spans in states]


async def open_replay(view: View, agent_id: str | None = None) -> Replay:
    """Also moves the view to the moment."""
    at = view.time("at")
    steps = await view.call(get_steps, agent_id=agent_id, at=at)
    time = from_rfc3339(steps.time)
    present = max(view.now, time)
    reaching = next((name for name, length in SPANS.items() if present - time <= length), "day")
    span = view.choice("span", [reaching, *SPANS])
    length = SPANS[span]
    if present - time <= length * 3 // 2:
        # The slack keeps the stretch from changing under a slider that is held at its left end.
        start, end = min(present - length, time), present
    else:
        # Further back it keeps to fixed stretches, so that it does not slide.
        start = time - time % length
        end = start + length
    view.now, view.past = time, at is not None
    return Replay(at, steps, span, start, end, present)
