"""What each rule last did about each agent, which decides whether it speaks again."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import cast

from mcpolly.events.agents import Severity, State
from mcpolly.events.alerts import AlertFired, AlertsHeld, RuleMet
from mcpolly.events.database import Sql, listed
from mcpolly.events.event import Recorded
from mcpolly.projections.projection import Projection, Table


@dataclass(slots=True)
class Pause:
    pair: str
    rule: str
    agent: int
    # The latest event that met the rule. One at or before it is never counted again.
    through: int = 0
    state: State | None = None
    # The last alert.
    fired_at: int = 0
    condition: str | None = None
    severity: Severity | None = None
    # What has been held back since, and its place in history.
    held: int = 0
    entry: int | None = None

    def note(self, met: RuleMet) -> None:
        self.through, self.state = met.cause, met.state
        if isinstance(met, AlertsHeld):
            self.held, self.entry = met.held, met.entry
        else:
            self.fired_at, self.condition, self.severity = met.met_at, met.condition, met.severity
            self.held, self.entry = 0, None


def pair(rule_id: str, agent: int) -> str:
    return f"{rule_id} {agent}"


def new_pause(rule_id: str, agent: int) -> Pause:
    return Pause(pair(rule_id, agent), rule_id, agent)


def fold(record: Recorded, pause: Pause | None) -> tuple[Pause]:
    met = cast(RuleMet, record.event)
    pause = pause or new_pause(met.rule_id, record.key)
    pause.note(met)
    return (pause,)


_PAUSES = Table("pauses", Pause, key="pair", indexes=["agent"])

PAUSES = Projection(
    "pauses",
    version=1,
    events=(AlertFired, AlertsHeld),
    fold=fold,
    state=_PAUSES,
    subject=lambda record: pair(cast(RuleMet, record.event).rule_id, record.key),
)


async def pauses_of(sql: Sql, agents: Collection[int]) -> list[Pause]:
    return await _PAUSES.select(sql, f"WHERE agent IN ({listed(agents)})")


async def last_fired(sql: Sql, rule_id: str) -> int:
    """The time of a rule's last alert for any agent, or 0."""
    [(time,)] = await sql.fetch(
        "SELECT max(fired_at) FROM pauses WHERE pair > ? AND pair < ?", f"{rule_id} ", f"{rule_id}!"
    )
    return time or 0
