"""Alert rules: where each version is in the log, and how the last delivery went."""

from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from mcpolly.events.alerts import (
    AlertAttempted,
    AlertRequeued,
    AlertTested,
    Outcome,
    RuleChanged,
    RuleCreated,
    RuleDeleted,
)
from mcpolly.events.database import Sql
from mcpolly.events.event import Recorded
from mcpolly.projections.projection import Projection, Table


@dataclass(slots=True)
class Rule:
    id: str
    created_at: int
    saved_from: int
    url_from: int
    deleted_at: int | None = None
    # The latest attempt at the URL that the rule has now.
    attempt_from: int | None = None
    attempted_at: int | None = None
    outcome: Outcome | None = None
    not_before: int | None = None


class Version(NamedTuple):
    position: int
    rule: str


def fold(record: Recorded, rule: Rule | None) -> tuple[object, ...]:
    event, position = record.event, record.position
    rule = rule or Rule(record.subject_id, record.at, position, position)
    match event:
        case AlertAttempted():
            rule.attempt_from, rule.attempted_at = position, record.at
            rule.outcome, rule.not_before = event.outcome, event.not_before
            return (rule,)
        case AlertTested() | AlertRequeued():
            # A person may know that the receiver is there again.
            rule.outcome = "failed" if rule.outcome == "gone" else rule.outcome
            return (rule,)
        case RuleDeleted():
            rule.deleted_at = record.at
        case RuleChanged(new_url=True):
            rule = Rule(rule.id, rule.created_at, position, position)
        case _:
            rule.saved_from = position
    return rule, Version(position, rule.id)


_RULES = Table("rules", Rule, key="id")

RULES = Projection(
    "rules",
    version=1,
    events=(RuleCreated, RuleChanged, RuleDeleted, AlertTested, AlertRequeued, AlertAttempted),
    fold=fold,
    state=_RULES,
    subject=attrgetter("subject_id"),
    feeds=(Table("rule_versions", Version, key="position"),),
)


async def latest_rules(sql: Sql, limit: int, offset: int) -> list[Rule]:
    clauses = "WHERE deleted_at IS NULL ORDER BY created_at DESC, id LIMIT ? OFFSET ?"
    return await _RULES.select(sql, clauses, limit, offset)


async def rules_with_mail(sql: Sql) -> list[tuple[Rule, int]]:
    """The rules, deleted ones too, that have alerts to send, each with the turn of its last."""
    rows = await sql.fetch(
        """SELECT * FROM (
            SELECT *, (SELECT max(turn) FROM alerts WHERE rule = rules.id AND turn > 0) AS last_turn
            FROM rules
        ) AS mail WHERE last_turn > 0"""
    )
    return [(Rule(*row[:-1]), row[-1]) for row in rows]


async def rule_changes(sql: Sql, after: int, through: int) -> list[int]:
    rows = await sql.fetch(
        "SELECT position FROM rule_versions WHERE position > ? AND position <= ? ORDER BY position",
        *(after, through),
    )
    return [position for (position,) in rows]
