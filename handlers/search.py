"""Search agents by name, and errors, activity and documents by their words."""

import re

from mcpolly.events.agents import ErrorPosted
from mcpolly.events.event import Recorded
from mcpolly.events.full_text import as_query
from mcpolly.events.text import Reference, one_line
from mcpolly.handlers.activity import Activity, as_activity
from mcpolly.handlers.agent_views import AgentView, agent_views
from mcpolly.handlers.arguments import Arguments, Limit, Model
from mcpolly.handlers.context import Context
from mcpolly.handlers.errors import ErrorView, error_views
from mcpolly.handlers.knowledge.retrieval import Hit, as_hits
from mcpolly.handlers.operation import VIEWERS, operation
from mcpolly.projections.agents import agents_with
from mcpolly.projections.knowledge import best_by_words
from mcpolly.projections.names import keys_matching
from mcpolly.projections.search import matches, searchable

_EXCERPT_WIDTH = 140
# How many of the latest matching errors are read, most of them repeats of a few groups.
_ERRORS_READ = 1000


class Query(Arguments):
    q: Reference
    limit: Limit = 6


class Found(Model):
    agents: list[AgentView]
    errors: list[ErrorView]
    activity: list[Activity]
    passages: list[Hit]
    # The words around the match in each error and activity, by its position.
    excerpts: dict[int, str]


def _excerpt(record: Recorded, typed: str) -> str:
    text = searchable(record.event)
    found = re.search("|".join(map(re.escape, typed.split())), text, re.IGNORECASE)
    start = (
        found.start() - _EXCERPT_WIDTH // 3 if found and found.end() > _EXCERPT_WIDTH // 2 else 0
    )
    return one_line(f"…{text[start:]}" if start > 0 else text, _EXCERPT_WIDTH)


@operation(VIEWERS, route="GET /search")
async def search(context: Context, given: Query) -> Found:
    """Find agents, the latest error of each group, activity and passages with all these words."""
    log, sql = context.log, context.log.database
    agents = await agents_with(sql, await keys_matching(sql, given.q), given.limit)
    latest_of_group: dict[int, int] = {}
    repeats = await matches(sql, given.q, _ERRORS_READ, errors=True)
    for record in await log.load(repeats, text=False):
        assert isinstance(record.event, ErrorPosted)
        latest_of_group.setdefault(record.event.group, record.position)
    errors = await log.load(list(latest_of_group.values())[: given.limit])
    others = await log.load(await matches(sql, given.q, given.limit, errors=False))
    # By words alone, so that typing never waits for a model.
    query = as_query(given.q, unfinished=len(given.q.split()[-1]) > 2)
    scores = await best_by_words(sql, query, None, given.limit) if query else {}
    best = max(scores.values(), default=1)
    return Found(
        passages=await as_hits(sql, {id_: it / best for id_, it in scores.items()}, "keyword"),
        agents=await agent_views(context, agents),
        errors=await error_views(log, errors),
        activity=await as_activity(log, others),
        excerpts={it.position: _excerpt(it, given.q) for it in errors + others},
    )
