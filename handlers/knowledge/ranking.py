"""Rank chunks for a question, by a weighted sum of its words' and its meaning's scores."""

import math
import re
from array import array
from collections.abc import Collection

from mcpolly.events.database import Sql
from mcpolly.events.full_text import Query
from mcpolly.events.vector_math import blend
from mcpolly.handlers.knowledge.terms import literals_of, terms_of
from mcpolly.projections import knowledge
from mcpolly.projections import vectors as stored
from mcpolly.projections.vectors import QueryVector

_BY_WORDS, _BY_SIGNS, _ALL = 200, 300, 2**31
_MEANING, _WORDS, _LITERALS = 0.65, 0.35, 0.6
# The best match by words counts in full only if it scores this share of the terms' rarity.
_CONVINCING = 0.6
# The best few chunks say what the question is about in the documents' own language.
_FEEDBACK_FROM, _FEEDBACK = 3, 0.5
_FEW_TERMS, _FOR_A_LOOKUP = 4, 800

Scores = dict[int, float]


async def rank(
    sql: Sql,
    question: str,
    asked: QueryVector | None,
    kind: int | None,
    among: Collection[int] = (),
) -> Scores:
    """Best first, from 0 to 1. With no vector, only words count. `among` limits the chunks."""
    terms, literals = terms_of(question), literals_of(question)
    # The words of `--file` are common, so the few chunks that hold it may rank far down.
    is_lookup = literals and len(terms) <= _FEW_TERMS
    limit = _ALL if among else _FOR_A_LOOKUP if is_lookup else _BY_WORDS
    words = await _by_words(sql, terms, kind, limit)
    words = {it: words[it] for it in words if it in among} if among else words
    exact = await _by_literals(sql, question, literals, words)
    words = {it: words[it] for it in (*list(words)[:_BY_WORDS], *exact)}
    others = (_WORDS, words), (_LITERALS, exact)
    if asked is None:
        return _summed(*others)
    candidates = {*(among or await stored.nearest(sql, asked, kind, _BY_SIGNS)), *words}

    async def fused(vector: bytes) -> Scores:
        alike = await stored.likeness(sql, asked.model, vector, candidates)
        # One that has no vector yet must not lose for that.
        return _summed((_MEANING, words | _stretched(alike)), *others)

    scores = await fused(asked.vector)
    # In a small collection, even the third best may be beside the point.
    if len(scores) >= _BY_SIGNS // 2:
        best = await stored.vectors_of(sql, asked.model, list(scores)[:_FEEDBACK_FROM])
        feedback = [(_FEEDBACK / len(best), it) for it in best]
        scores = await fused(blend([(1, array("f", asked.vector)), *feedback]))
    return scores


async def _by_words(sql: Sql, terms: list[tuple[str, ...]], kind: int | None, limit: int) -> Scores:
    query = Query(terms, any_will_do=True)
    scores = await knowledge.best_by_words(sql, query, kind, limit) if terms else {}
    if not scores:
        return {}
    total, counts = await knowledge.chunk_count(sql), await knowledge.chunks_holding(sql, terms)
    rarity = sum(math.log(max(1, (total - it + 0.5) / (it + 0.5))) for it in counts)
    full = max(*scores.values(), _CONVINCING * rarity)
    return {chunk: score / full for chunk, score in scores.items()}


async def _by_literals(
    sql: Sql, question: str, literals: list[re.Pattern[str]], candidates: Collection[int]
) -> Scores:
    """A literal counts by how much of the question it is, or else by how rare it is."""
    if not literals:
        return {}
    chunks, scores = (await knowledge.chunks_with(sql, candidates)).values(), Scores()
    for literal in literals:
        holders = [it.id for it in chunks if literal.search(it.passage)]
        share = 1 - len(literal.sub("", question)) / len(question)
        for chunk in holders:
            scores[chunk] = scores.get(chunk, 0) + max(share, 1 / len(holders)) / len(literals)
    return scores


def _stretched(scores: Scores) -> Scores:
    """From 0 to 1, since each model has a range of its own."""
    low, high = min(scores.values(), default=0), max(scores.values(), default=0)
    return {chunk: (it - low) / (high - low) if high > low else 1 for chunk, it in scores.items()}


def _summed(*weighted: tuple[float, Scores]) -> Scores:
    whole = sum(weight for weight, scores in weighted if scores)
    total: Scores = {}
    for weight, scores in weighted:
        for chunk, score in scores.items():
            total[chunk] = total.get(chunk, 0) + weight * score / whole
    return dict(sorted(total.items(), key=lambda it: (-it[1], it[0])))
