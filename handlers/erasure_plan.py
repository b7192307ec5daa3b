"""Resolve an erasure's target to the events that it covers, without writing."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated

from pydantic import Field, PlainValidator

from mcpolly.events.access import KeyCreated
from mcpolly.events.agents import agent_stream
from mcpolly.events.conversations import conversation_stream
from mcpolly.events.erasure import TextErased, as_ranges, exclude_positions, next_with_text
from mcpolly.events.knowledge import DocumentIndexed, document_stream
from mcpolly.events.log import latest
from mcpolly.events.refusals import Invalid, NotFound, WrongArguments
from mcpolly.events.skills import SkillFileStored, SkillPublished, files_in, skill_stream
from mcpolly.events.text import Reference, quote
from mcpolly.handlers.arguments import MAX_NUMBER, Arguments
from mcpolly.handlers.assistant.transcript import find_conversation
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.knowledge.documents import find_document
from mcpolly.handlers.knowledge.indexing import SourceType
from mcpolly.handlers.lookup import find_agent
from mcpolly.handlers.skills.lookup import find_skill_named
from mcpolly.projections.access import KEYS, active_keys
from mcpolly.projections.agents import AGENTS, Agent, agents_with
from mcpolly.projections.conversations import Conversation
from mcpolly.projections.knowledge import KNOWLEDGE, Document, current_between, documents_named
from mcpolly.projections.names import NAMES, family, selves
from mcpolly.projections.rules import RULES, latest_rules
from mcpolly.projections.skill_uses import SKILL_USES, list_agent_rating_positions
from mcpolly.projections.skills import SKILLS, Skill, all_skills

_MAX_RANGE_COUNT = 10_000
_MAX_LISTED_COUNT = 10
_RANGE = re.compile(r"(\d{1,15})(?:-(\d{1,15}))?", re.ASCII)


def _parse_ranges(value: object) -> list[list[int]]:
    items = value if isinstance(value, list | tuple) else str(value).replace(",", " ").split()
    if len(items) > _MAX_RANGE_COUNT:
        raise ValueError(f"has more than {_MAX_RANGE_COUNT:,} items; give ranges such as 10-20")
    spans = []
    for item in items:
        match = _RANGE.fullmatch(str(item).strip())
        if not match or not 0 < int(match[1]) <= int(match[2] or match[1]):
            raise ValueError(f"must be positions, or ranges such as 10-20, not {quote(item)}")
        spans.append((int(match[1]), int(match[2] or match[1])))
    return as_ranges(spans)


class ErasureTarget(Arguments):
    positions: Annotated[list[list[int]], PlainValidator(_parse_ranges, list[str])] | None = None
    agent_id: Reference | None = None
    document: Reference | None = Field(None, description="Its id or name; every version is erased")
    skill: Reference | None = Field(None, description="Its name; every version is erased")
    conversation_id: Reference | None = Field(None, description="One with the assistant")
    source_type: SourceType | None = Field(None, description="If several have that name")


@dataclass
class ErasurePlan:
    """The event that would start an erasure, and sentences that describe its side effects."""

    erasure: TextErased
    notes: list[str] = field(default_factory=list)
    # The conversation to end and delete first, if it is the target.
    conversation: Conversation | None = None


async def plan_erasure(context: Context, target: ErasureTarget, copies: set[int]) -> ErasurePlan:
    """Return the plan for erasing `target`, and the events at the positions `copies` with it."""
    names = target.agent_id, target.document, target.skill, target.conversation_id
    if sum(map(bool, (target.positions, *names))) != 1:
        raise WrongArguments(
            "Say what to erase, and only one: positions, an agent, a document, a skill or a "
            "conversation."
        )
    head = await _get_head(context)
    if target.positions:
        plan = await _plan_positions(context, target.positions, copies)
    elif target.conversation_id:
        plan = await _plan_conversation(context, target.conversation_id, head)
    elif target.agent_id:
        plan = await _plan_agent(context, await find_agent(context, target.agent_id), head)
    elif target.skill:
        plan = await _plan_skill(context, target.skill, head)
    else:
        stream = await _find_document_stream(context, target)
        plan = ErasurePlan(TextErased(ranges=[[1, head]], streams=[stream]))
    if documents := await list_covered_documents(context, plan.erasure):
        listing = _format_list([quote(document.source_name) for document in documents])
        plan.notes.append(f"Documents that lose their current text are deleted: {listing}.")
    if skills := await list_covered_skills(context, plan.erasure):
        listing = _format_list([quote(skill.name) for skill in skills])
        plan.notes.append(f"Skills that lose their current text are deleted: {listing}.")
    return plan


async def list_covered_documents(context: Context, erasure: TextErased) -> list[Document]:
    """Return the documents whose current version `erasure` covers."""
    return [
        document
        for first, last in erasure.ranges
        for document in await current_between(context.sql(KNOWLEDGE), first, last)
        if erasure.takes(document_stream(document.id), DocumentIndexed.type)
    ]


async def list_covered_skills(context: Context, erasure: TextErased) -> list[Skill]:
    """Return the skills whose current version, or a file of it, `erasure` covers."""

    def is_covered(skill: Skill) -> bool:
        types = {file.position: SkillFileStored.type for file in files_in(skill.manifest)}
        types[skill.published_from] = SkillPublished.type
        return any(
            erasure.spans(position, position) and erasure.takes(skill_stream(skill.id), event_type)
            for position, event_type in types.items()
        )

    return list(filter(is_covered, await all_skills(context.sql(SKILLS))))


async def _get_head(context: Context) -> int:
    if isinstance(context, Change):
        return context.batch.position
    return (await latest(context.log.database)).position


async def _plan_positions(
    context: Context, ranges: list[list[int]], copies: set[int]
) -> ErasurePlan:
    head = (await latest(context.log.database)).position
    if (last := ranges[-1][1]) > head:
        raise Invalid(f"There is no position {last}. The log ends at {head}.")
    erasure = TextErased(ranges=as_ranges([*ranges, *([copy, copy] for copy in copies)]))
    await _validate_skill_names(context, erasure)
    plan = ErasurePlan(erasure)
    await _exclude_live_settings(context, plan)
    if included := erasure.filter_positions(copies):
        plan.notes.append(
            f"Related events that repeat the text are included: {_format_positions(included)}."
        )
    return plan


async def _exclude_live_settings(context: Context, plan: ErasurePlan) -> None:
    """Exclude the events whose text an alert rule or a key needs in order to work."""
    rules = await latest_rules(context.sql(RULES), MAX_NUMBER, 0)
    rule_positions = plan.erasure.filter_positions(rule.saved_from for rule in rules)
    keys = await active_keys(context.sql(KEYS))
    key_positions = [
        position
        for position in plan.erasure.filter_positions(key.label_from for key in keys)
        if await _is_limited_key(context, position)
    ]
    if rule_positions:
        plan.notes.append(
            "The current version of an alert rule is left out, because the rule needs its text: "
            f"{_format_positions(rule_positions)}. To erase it, edit or delete the rule first."
        )
    if key_positions:
        plan.notes.append(
            "A key that is limited to collections is left out, because the key needs their names: "
            f"{_format_positions(key_positions)}. To erase it, revoke the key first."
        )
    plan.erasure.ranges = exclude_positions(plan.erasure.ranges, rule_positions + key_positions)


async def _is_limited_key(context: Context, position: int) -> bool:
    [created] = await context.log.load([position], text=False)
    return isinstance(created.event, KeyCreated) and bool(created.event.limited)


async def _validate_skill_names(context: Context, erasure: TextErased) -> None:
    """A skill's name goes with its latest version, and the rest could not be erased without it."""
    database = context.sql(SKILLS)
    skills = [*await all_skills(database), *await all_skills(database, deleted=True)]
    covered_skills = {
        skill.key: skill for skill in skills if erasure.filter_positions([skill.published_from])
    }
    if not covered_skills:
        return
    remainder = TextErased(
        ranges=[[a[1] + 1, b[0] - 1] for a, b in pairwise([[0, 0], *erasure.ranges])],
        streams=[skill_stream(skill.id) for skill in covered_skills.values()],
        types=[SkillPublished.type, SkillFileStored.type],
    )
    positions = await next_with_text(database, remainder, 0, 1)
    for record in await context.log.load(positions, text=False):
        skill = covered_skills[record.key]
        raise Invalid(
            f"Position {skill.published_from} holds the name of the skill {skill.name}, whose "
            "other text would be left. Erase that skill by its name, or leave out that position."
        )


async def _plan_agent(context: Context, agent: Agent, head: int) -> ErasurePlan:
    """A subagent that hooks or telemetry saw is part of its session, and is named after it."""
    if agent.followed_by == "assistant":
        return await _plan_conversation(context, agent.id, head)
    database = context.sql(NAMES, AGENTS)
    members = await agents_with(database, await family(database, agent.key))
    keys = [member.key for member in members if member.followed_by or member.key == agent.key]
    streams = [agent_stream(name.id) for key in keys for name in await selves(database, key)]
    first = 1 if streams[1:] else agent.registered_from
    plan = ErasurePlan(TextErased(ranges=[[first, head]], streams=streams))
    if subagent_count := len(keys) - 1:
        plan.notes.append(f"The session's captured subagents are included: {subagent_count:,}.")
    return plan


async def _plan_conversation(context: Context, conversation_id: str, head: int) -> ErasurePlan:
    conversation = await find_conversation(context, conversation_id, deleted=True)
    streams = [conversation_stream(conversation.id), agent_stream(conversation.id)]
    notes = ["The conversation is deleted, and the events of its agent are included."]
    if conversation.turn_from:
        notes.append("The answer in progress is cancelled, and its text is included.")
    erasure = TextErased(ranges=[[conversation.first_from, head]], streams=streams)
    return ErasurePlan(erasure, notes, conversation)


async def _plan_skill(context: Context, name: str, head: int) -> ErasurePlan:
    """A rating by a known agent is in that agent's stream, so only its position can select it."""
    skill = await find_skill_named(context, name, deleted=True)
    erasure = TextErased(ranges=[[1, head]], streams=[skill_stream(skill.id)])
    database = context.sql(SKILL_USES)
    ratings = await list_agent_rating_positions(database, skill.key)
    if not ratings:
        return ErasurePlan(erasure)
    positions = [*await next_with_text(database, erasure, 0, MAX_NUMBER), *ratings]
    ranges = as_ranges([position, position] for position in positions)
    return ErasurePlan(TextErased(ranges=ranges), ["Agents' ratings of the skill are included."])


async def _find_document_stream(context: Context, target: ErasureTarget) -> str:
    """Return the stream of the document that `target` names, even if it is deleted."""
    name = str(target.document)
    with suppress(NotFound):
        return document_stream((await find_document(context, name)).id)
    documents = await documents_named(context.sql(KNOWLEDGE), name, target.source_type)
    if not documents:
        raise NotFound(f"No document has the id or name {quote(name)}.")
    if len(documents) > 1:
        raise Invalid(f"Documents of several types are named {quote(name)}. Give the type too.")
    return document_stream(documents[0].id)


def _format_positions(positions: list[int]) -> str:
    noun = "position" if len(positions) == 1 else "positions"
    return f"{noun} {_format_list([str(position) for position in positions])}"


def _format_list(items: list[str]) -> str:
    listing = ", ".join(items[:_MAX_LISTED_COUNT])
    omitted_count = len(items) - _MAX_LISTED_COUNT
    return f"{listing} and {omitted_count:,} more" if omitted_count > 0 else listing
