"""Read models, derived from the log and from nothing else."""

from typing import Any

from mcpolly.projections.access import KEYS, LOGINS
from mcpolly.projections.activity import ACTIVITY
from mcpolly.projections.agents import AGENTS
from mcpolly.projections.alerts import ALERTS
from mcpolly.projections.blocks import BLOCKS
from mcpolly.projections.calls import CALLS
from mcpolly.projections.conversations import CONVERSATIONS
from mcpolly.projections.erasures import ERASURES
from mcpolly.projections.errors import AFFECTED, ERRORS
from mcpolly.projections.idempotency import RECEIPTS
from mcpolly.projections.knowledge import KNOWLEDGE
from mcpolly.projections.links import LINKS
from mcpolly.projections.messages import MESSAGES
from mcpolly.projections.models import MODELS
from mcpolly.projections.names import NAMES
from mcpolly.projections.pauses import PAUSES
from mcpolly.projections.projection import Projection
from mcpolly.projections.retention import RETENTION
from mcpolly.projections.rules import RULES
from mcpolly.projections.search import SEARCH
from mcpolly.projections.skill_uses import SKILL_USES
from mcpolly.projections.skills import SKILLS
from mcpolly.projections.stops import STOPS
from mcpolly.projections.usage import USAGE

PROJECTIONS: tuple[Projection[Any], ...] = (
    AGENTS,
    ACTIVITY,
    NAMES,
    ERRORS,
    AFFECTED,
    STOPS,
    MESSAGES,
    CALLS,
    LINKS,
    USAGE,
    MODELS,
    RULES,
    ALERTS,
    PAUSES,
    KNOWLEDGE,
    SKILLS,
    SKILL_USES,
    CONVERSATIONS,
    ERASURES,
    RETENTION,
    KEYS,
    LOGINS,
    RECEIPTS,
    SEARCH,
    BLOCKS,
)
