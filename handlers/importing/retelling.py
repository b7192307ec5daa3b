"""Tell the Rust server's rows as events, through the operations that would have recorded them."""

from typing import Any, get_args

from pydantic import TypeAdapter

from mcpolly.events import secrets
from mcpolly.events.access import IMPORT_ACTOR, KeyCreated, KeyRevoked, key_stream
from mcpolly.events.agents import AgentRegistered, State, StatusSet, agent_stream
from mcpolly.events.alerts import AlertImported, ChannelType, RuleCreated, rule_stream
from mcpolly.events.event import Event, Recorded, stream_key
from mcpolly.events.redaction import redact
from mcpolly.events.refusals import Refusal, WrongArguments
from mcpolly.events.stops import StopAcknowledged, StopCancelled, StopExpired, StopRequested
from mcpolly.events.text import MAX_NAME, Message, one_line, quote
from mcpolly.handlers import reports
from mcpolly.handlers.alerts import destinations
from mcpolly.handlers.alerts.settings import Settings
from mcpolly.handlers.context import Change
from mcpolly.handlers.importing.source import Fact, Row, Source, as_id, time_of
from mcpolly.handlers.keyring import Caller
from mcpolly.handlers.knowledge.drafts import draft
from mcpolly.handlers.knowledge.indexing import NewDocument, append_document
from mcpolly.handlers.operation import Operation
from mcpolly.projections.agents import AGENTS, Agent
from mcpolly.projections.rules import RULES

IMPORTER = Caller(IMPORT_ACTOR, "admin")

_MESSAGE = TypeAdapter[str](Message)


class _Then(Change):
    """Dates what it appends, and gives the row's id to a report or a stop request."""

    def __init__(self, change: Change, at: int, former_id: str | None = None) -> None:
        super().__init__(change.recorder, change.caller, change.batch)
        self.at, self._former_id = at, former_id

    async def append(self, stream: str, event: Event) -> Recorded:
        event.occurred_at = self.at
        if hasattr(event, "former_id"):
            event.former_id = self._former_id
        return await super().append(stream, event)


def _name(value: object) -> str:
    return one_line(redact(str(value or "")), MAX_NAME) or "unnamed"


def _text(value: object) -> str | None:
    """As a report's message would be stored."""
    return _MESSAGE.validate_python(value) if value else None


class Retelling:
    def __init__(self, source: Source, notes: list[str]) -> None:
        self._source = source
        self._notes = notes
        # Each agent's latest stop request.
        self._stops: dict[str, Row] = {}

    async def tell(self, facts: list[Fact], change: Change) -> None:
        for at, kind, row in facts:
            await getattr(self, f"_{kind}")(_Then(change, at, as_id(row["id"])), row)

    async def _key(self, then: _Then, row: Row) -> None:
        """People commit these keys in `.mcp.json`, so none may do more than an agent."""
        key_id, sql = as_id(row["id"]), then.batch.sql
        last_four = str(row["key_prefix"] or "")[-4:]
        event = KeyCreated(role="agent", last_four=last_four, label=_name(row["label"]))
        await then.append(key_stream(key_id), event)
        try:
            secrets.keep(sql, key_id, bytes.fromhex(row["key_hash"]))
        except ValueError, TypeError:
            self._notes.append(f"The key {event.label!r} has no usable hash, and will not work.")
        if row["last_used_at"]:
            secrets.note_uses(sql, {key_id: time_of(row, "last_used_at")})
        if row["revoked"]:
            await then.append(key_stream(key_id), KeyRevoked())

    async def _agent(self, then: _Then, row: Row) -> None:
        await self._known(then, row["id"])

    async def _known(self, then: _Then, agent_id: str) -> Agent:
        """Register it if it is new. Rows may be older than their agent, or have lost it."""
        stream = agent_stream(as_id(agent_id))
        if not await then.get(AGENTS, stream_key(stream)):
            if not (row := self._source.agent(agent_id)):
                row = {"id": agent_id, "name": f"deleted agent {as_id(agent_id)}"}
                self._notes.append(f"Rows of a missing agent are under {row['name']!r}.")
            about = {"name": _name(row["name"]), "description": row.get("description")}
            given = self._read(reports.register_agent, row, about)
            event = AgentRegistered(
                owner_key=IMPORT_ACTOR,
                name=given.name,
                description=given.description,
                metadata=given.metadata,
                description_from=then.next_position if given.description else None,
                metadata_from=then.next_position if given.metadata else None,
            )
            await _Then(then, then.at).append(stream, event)
        agent = await then.get(AGENTS, stream_key(stream))
        assert agent
        return agent

    def _read(self, operation: Operation[Any], row: Row, given: Row) -> Any:
        try:
            return operation.arguments.read(given | {"metadata": row.get("metadata_json")})
        except WrongArguments as problem:
            self._notes.append(f"Row {quote(row['id'])} lost its metadata: {problem}")
            return operation.arguments.read(given)

    async def _report(
        self, then: _Then, operation: Operation[Any], row: Row, **mended: Any
    ) -> None:
        agent = await self._known(then, row["agent_id"])
        given = self._read(operation, row, row | {"agent_id": agent.id} | mended)
        await operation.function(then, given)

    async def _status(self, then: _Then, row: Row) -> None:
        if str(row["state"]).strip().lower() in get_args(State):
            await self._report(then, reports.post_status, row)
        else:
            self._notes.append(f"The unknown state {quote(row['state'])} is kept in its message.")
            state = (await self._known(then, row["agent_id"])).state
            message = f"[{row['state']}] {row['message'] or ''}"
            await self._report(then, reports.post_status, row, state=state, message=message)

    async def _error(self, then: _Then, row: Row) -> None:
        message = row["message"] if str(row["message"] or "").strip() else "(no message)"
        await self._report(then, reports.post_error, row, message=message)

    async def _tool_call(self, then: _Then, row: Row) -> None:
        duration, parent = row["duration_ms"], row["parent_span_id"]
        if duration is not None and not (type(duration) in (int, float) and 0 <= duration < 2**53):
            self._notes.append("Durations that are negative or not numbers are left out.")
            duration = None
        await self._report(
            *(then, reports.post_tool_call, row),
            tool_name=_name(row["tool_name"]),
            parent_span_id=parent and _name(parent),
            duration_ms=duration,
        )

    async def _stop(self, then: _Then, row: Row) -> None:
        agent = await self._known(then, row["agent_id"])
        if earlier := self._stops.get(agent.id):
            await self._stop_end(then, earlier, otherwise="cancelled")
        event = StopRequested(reason=_text(row["reason"]), requested_by=_name(row["requested_by"]))
        await then.append(agent_stream(agent.id), event)
        self._stops[agent.id] = row

    async def _stop_end(self, then: _Then, row: Row, otherwise: str = "") -> None:
        agent = await self._known(then, row["agent_id"])
        if (request := agent.stop_from) and self._stops[agent.id]["id"] == row["id"]:
            endings = {
                "acknowledged": StopAcknowledged(request=request, state="stopped"),
                "cancelled": StopCancelled(request=request, state=agent.resume_state),
                "expired": StopExpired(request=request, state="offline", quiet_since=then.at),
            }
            if ending := endings.get(row["status"]) or endings.get(otherwise):
                await then.append(agent_stream(agent.id), ending)

    async def _last_state(self, then: _Then, row: Row) -> None:
        """The agent's own row may say what no other does."""
        agent, message = await self._known(then, row["id"]), _text(row["last_message"])
        state = row["current_state"] if row["current_state"] in get_args(State) else agent.state
        said = [
            getattr(await then.batch.event_at(it), "message", None)
            for it in (agent.message_from, agent.error_from)
            if it
        ]
        if state != agent.state or (message and message not in said):
            at = max(then.at, agent.state_at)
            await _Then(then, at).append(
                agent_stream(agent.id), StatusSet(state=state, message=message)
            )

    async def _rule(self, then: _Then, row: Row) -> None:
        rule_id, url, name = as_id(row["id"]), str(row["webhook_url"]).strip(), _name(row["name"])
        try:
            minutes = min(max(0, row["silence_minutes"] or 0), 525_600)
            given = Settings.read(
                {"condition": row["condition"] or "-", "silence_minutes": minutes}
            )
        except WrongArguments:
            self._notes.append(f"The rule {name!r} is left out: its condition is unknown.")
            return
        assert given.condition
        # Files without the column are from when every rule sent to Discord.
        channel: ChannelType = row.get("channel_type") or "discord"
        rule = RuleCreated(
            name=name,
            condition=given.condition,
            channel_type=channel if channel in ("slack", "generic") else "discord",
            enabled=bool(row["enabled"]),
            silence_minutes=minutes,
            agent_id=(await self._known(then, row["agent_id"])).id if row["agent_id"] else None,
        )
        await given.apply(then, rule)
        try:
            await destinations.vet(url, rule.channel_type)
            destinations.keep_url(then.batch.sql, rule_id, url)
            destinations.new_secret(then.batch.sql, rule_id)
        except Refusal as problem:
            rule.enabled = False
            self._notes.append(f"The rule {name!r} is disabled: {problem}")
        await then.append(rule_stream(rule_id), rule)

    async def _alert(self, then: _Then, row: Row) -> None:
        rule_id = as_id(row["alert_rule_id"])
        rule = await then.get(RULES, rule_id)
        agent = row["agent_id"] and await self._known(then, row["agent_id"])
        event = AlertImported(
            former_id=as_id(row["id"]),
            rule_id=rule_id,
            rule_from=rule.saved_from if rule else None,
            # The rest of a failure's status can hold the webhook's URL.
            was_sent=str(row["delivery_status"]).startswith("sent"),
            condition=_name(row["condition"]),
            agent_name=_name(row["agent_name"]),
            message=_text(row["message"]),
        )
        await then.append(agent_stream(agent.id) if agent else rule_stream(rule_id), event)

    async def _document(self, then: _Then, row: Row) -> None:
        names = {it: _name(row[it]) for it in ("source_type", "source_name")}
        try:
            given = NewDocument.read(names | {"content": row["content"]})
            made = draft(given.content)
        except Refusal as problem:
            self._notes.append(f"The document {names['source_name']!r} is left out: {problem}")
            return
        await append_document(then, given, made)
