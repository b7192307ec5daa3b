"""A filter on events by their facts, for listings and exports."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from mcpolly.events.times import from_rfc3339, rfc3339

_CONDITIONS = {
    "stream": "stream = ?",
    "type": "type = ?",
    "actor": "actor = ?",
    "since": "time >= ?",
    "until": "time <= ?",
}
_TIMES = ("since", "until")


@dataclass(frozen=True)
class Selection:
    stream: str | None = None
    type: str | None = None
    actor: str | None = None
    since: int | None = None
    until: int | None = None

    def matches(self, time: int, stream: str, type_: str, actor: str) -> bool:
        return (
            self.stream in (None, stream)
            and self.type in (None, type_)
            and self.actor in (None, actor)
            and (self.since is None or self.since <= time)
            and (self.until is None or time <= self.until)
        )

    def as_sql(self) -> tuple[str, list[Any]]:
        """Conditions to add to a WHERE clause, and their arguments."""
        given = self._given()
        return "".join(f" AND {_CONDITIONS[name]}" for name in given), list(given.values())

    def as_json(self) -> dict[str, str] | None:
        given = self._given().items()
        return {name: rfc3339(it) if name in _TIMES else it for name, it in given} or None

    @classmethod
    def from_json(cls, fields: dict[str, Any] | None) -> Self:
        fields = fields or {}
        times = {n: from_rfc3339(fields[n]) for n in _TIMES if n in fields}
        given: dict[str, Any] = fields | times
        return cls(**given)

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


EVERYTHING = Selection()
