"""Alert rules: make, list, edit, snooze, test and delete them."""

from typing import Annotated, Any
from uuid import uuid4

from pydantic import Field, model_validator

from mcpolly.events.agents import Severity
from mcpolly.events.alerts import (
    Action,
    AlertTested,
    ChannelType,
    Condition,
    Outcome,
    Period,
    RuleChanged,
    RuleCreated,
    RuleDeleted,
    RuleSaved,
    rule_stream,
)
from mcpolly.events.refusals import Conflict, Invalid, NotFound, WrongArguments
from mcpolly.events.text import ERASED, Name, Reference, quote
from mcpolly.events.times import MINUTE, rfc3339
from mcpolly.events.usage import DOLLAR
from mcpolly.handlers.alerts import destinations
from mcpolly.handlers.alerts.destinations import Url
from mcpolly.handlers.alerts.problems import RuleProblem, find_rule_problems
from mcpolly.handlers.alerts.settings import AnyCondition, Minutes, Settings, usual_pause
from mcpolly.handlers.arguments import MAX_NUMBER, Arguments, Model, WholeList, one_of
from mcpolly.handlers.context import Change, Context
from mcpolly.handlers.operation import ADMINS, operation
from mcpolly.projections.rules import RULES, Rule, latest_rules

MAX_RULES = 1000

AnyChannel = Annotated[ChannelType, one_of(ChannelType)]


class LastDelivery(Model):
    outcome: Outcome
    cause: str | None
    attempted_at: str


class RuleView(Model):
    id: str
    name: str
    condition: Condition
    # Masked.
    webhook_url: str
    channel_type: ChannelType
    agent_id: str | None
    agent_pattern: str | None
    min_severity: Severity | None
    threshold: int | None
    window_minutes: int | None
    limit_usd: float | None
    period: Period | None
    action: Action
    enabled: bool
    silence_minutes: int
    snoozed_until: str | None
    last_delivery: LastDelivery | None
    problem: RuleProblem | None = Field(description="Why the rule cannot work, and what to do")
    created_at: str


class RuleWithSecret(RuleView):
    # Only for the generic channel, and only when it is new.
    signing_secret: str | None


async def _views(context: Context, rules: list[Rule]) -> list[RuleView]:
    log = context.log
    urls = await destinations.urls(log.database)
    causes = await log.texts("cause", (it.attempt_from for it in rules))
    problems = await find_rule_problems(log, rules, context.now)
    return [
        RuleView(
            id=rule.id,
            name=it.name or ERASED,
            condition=it.condition,
            webhook_url=destinations.masked(urls.get(rule.id, "")),
            channel_type=it.channel_type,
            agent_id=it.agent_id,
            agent_pattern=(it.agent_pattern or ERASED) if it.by_name else None,
            min_severity=it.min_severity,
            threshold=it.threshold,
            window_minutes=it.window_minutes,
            limit_usd=None if it.limit_micros is None else it.limit_micros / DOLLAR,
            period=it.period,
            action="stop" if it.stops else "notify",
            enabled=it.enabled,
            silence_minutes=it.silence_minutes,
            snoozed_until=rfc3339(until)
            if (until := it.snoozed_until or 0) > context.now
            else None,
            last_delivery=rule.outcome
            and LastDelivery(
                outcome=rule.outcome,
                cause=causes.get(rule.attempt_from),
                attempted_at=rfc3339(rule.attempted_at or 0),
            ),
            problem=problems.get(rule.id),
            created_at=rfc3339(rule.created_at),
        )
        for rule, record in zip(rules, await log.load(it.saved_from for it in rules), strict=True)
        if isinstance(it := record.event, RuleSaved)
    ]


async def find_rule(context: Context, rule_id: str) -> Rule:
    rule = await context.get(RULES, rule_id.lower())
    if rule is None or rule.deleted_at:
        raise NotFound(f"No rule has the id {quote(rule_id)}. List the rules to find it.")
    return rule


async def _view(context: Context, rule_id: str, secret: str | None = None) -> RuleWithSecret:
    [view] = await _views(context, [await find_rule(context, rule_id)])
    return RuleWithSecret(**dict(view), signing_secret=secret)


async def next_version(change: Change, rule: Rule) -> RuleChanged:
    saved = await change.batch.event_at(rule.saved_from)
    return RuleChanged(**saved.values(RuleCreated.fact_fields + RuleCreated.text_fields))


def _must_act(rule: RuleSaved) -> None:
    if rule.channel_type == "none" and not rule.stops:
        raise Invalid("webhook_url is required, unless the action is stop.")


class Written(Settings):
    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A misspelt scope would make a rule for every agent. What a reply has may come back."""
        if unknown := sorted(
            given.keys() - cls.model_fields.keys() - RuleWithSecret.model_fields.keys()
        ):
            known = ", ".join(cls.model_fields)
            raise WrongArguments(f"A rule has no field {quote(unknown[0])}. It takes {known}.")
        return given


class NewRule(Written):
    name: Name
    condition: AnyCondition
    webhook_url: Url | None = Field(None, description="Required, unless the action is stop")
    channel_type: AnyChannel | None = None
    enabled: bool = True


@operation(ADMINS, route="POST /alerts", status=201)
async def create_rule(context: Context, given: NewRule) -> RuleWithSecret:
    """Make an alert rule, for events from now on. Only this reply shows its signing secret."""
    rule_id, url = str(uuid4()), given.webhook_url
    channel = given.channel_type or destinations.channel_of(url) if url else "none"
    if url:
        await destinations.vet(url, channel)

    async def create(change: Change) -> str | None:
        if await latest_rules(change.sql(RULES), 1, MAX_RULES - 1):
            raise Conflict(f"There are already {MAX_RULES:,} rules. Merge some with agent_pattern.")
        rule = RuleCreated(
            name=given.name,
            condition=given.condition,
            channel_type=channel,
            enabled=given.enabled,
            silence_minutes=usual_pause(given.condition),
        )
        await given.apply(change, rule)
        _must_act(rule)
        await change.append(rule_stream(rule_id), rule)
        if url:
            destinations.keep_url(change.batch.sql, rule_id, url)
        return destinations.new_secret(change.batch.sql, rule_id) if channel == "generic" else None

    return await _view(context, rule_id, await context.change(create))


@operation(ADMINS, route="GET /alerts")
async def list_rules(context: Context, given: WholeList) -> list[RuleView]:
    """List alert rules, newest first."""
    rules = await latest_rules(context.log.database, given.limit or MAX_NUMBER, given.offset)
    return await _views(context, rules)


class OneRule(Arguments):
    rule_id: Reference


@operation(ADMINS, route="GET /alerts/{rule_id}")
async def get_rule(context: Context, given: OneRule) -> RuleView:
    """Get one alert rule."""
    [view] = await _views(context, [await find_rule(context, given.rule_id)])
    return view


class RuleEdit(Written, OneRule):
    name: Name | None = None
    webhook_url: Url | None = None
    channel_type: AnyChannel | None = None
    enabled: bool | None = None
    new_signing_secret: bool = False


@operation(ADMINS, route="PUT /alerts/{rule_id}")
async def change_rule(context: Context, given: RuleEdit) -> RuleWithSecret:
    """Edit, enable or disable a rule. What is left out stays as it is."""
    before = await _view(context, given.rule_id)
    known = (await destinations.urls(context.log.database)).get(before.id, "")
    # A client may send back the rule that it read.
    url = known if given.webhook_url in (None, before.webhook_url) else str(given.webhook_url)
    channel = given.channel_type
    # A channel that was chosen stays. One that was told from the URL is told again.
    was_told = before.channel_type in ("none", destinations.channel_of(known))
    if not channel and url != known and was_told:
        channel = destinations.channel_of(url)
    if url != known or channel not in (None, before.channel_type):
        await destinations.vet(url, channel or before.channel_type)

    async def edit(change: Change) -> str | None:
        rule = await next_version(change, await find_rule(change, before.id))
        # A rule that was restored from an export has no secrets.
        was_signed = rule.channel_type == "generic" and known
        if given.enabled and not url and rule.channel_type != "none":
            raise Invalid("webhook_url is needed to enable this rule: it was restored without one.")
        rule.name, rule.channel_type = given.name or rule.name, channel or rule.channel_type
        rule.enabled = rule.enabled if given.enabled is None else given.enabled
        if given.new_signing_secret and rule.channel_type != "generic":
            raise Invalid("new_signing_secret is only for the generic channel, which is signed.")
        if rule.channel_type == "generic" and (given.new_signing_secret or not was_signed):
            rule.new_secret = True
        rule.new_url = True if url != known else None
        await given.apply(change, rule)
        _must_act(rule)
        await change.append(rule_stream(before.id), rule)
        if rule.new_url:
            destinations.keep_url(change.batch.sql, before.id, url)
        return rule.new_secret and destinations.new_secret(change.batch.sql, before.id)

    return await _view(context, before.id, await context.change(edit))


class Snooze(OneRule):
    minutes: Minutes


class Snoozed(Model):
    snoozed_until: str | None


@operation(ADMINS, route="POST /alerts/{rule_id}/snooze")
async def snooze_rule(change: Change, given: Snooze) -> Snoozed:
    """Hold back and count all of a rule's alerts for some minutes. 0 ends a snooze."""
    rule = await find_rule(change, given.rule_id)
    saved = await next_version(change, rule)
    until = saved.snoozed_until = change.now + given.minutes * MINUTE if given.minutes else None
    await change.append(rule_stream(rule.id), saved)
    return Snoozed(snoozed_until=rfc3339(until) if until else None)


class Queued(Model):
    # Its id in the history, which shows how the delivery goes.
    id: str


@operation(ADMINS, route="POST /alerts/{rule_id}/test")
async def send_test(change: Change, given: OneRule) -> Queued:
    """Send a test message through a rule's channel, even if the rule is disabled."""
    rule = await find_rule(change, given.rule_id)
    record = await change.append(rule_stream(rule.id), AlertTested(rule_from=rule.saved_from))
    return Queued(id=change.log.id_at(record.position))


@operation(ADMINS, route="DELETE /alerts/{rule_id}", status=204)
async def delete_rule(change: Change, given: OneRule) -> None:
    """Delete a rule and its URL. Its history stays, and what it had yet to send fails."""
    rule = await find_rule(change, given.rule_id)
    await change.append(rule_stream(rule.id), RuleDeleted())
    destinations.forget(change.batch.sql, rule.id)
