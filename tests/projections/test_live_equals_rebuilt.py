"""The central property: whatever happens, the live projections are what the log gives."""

import asyncio
import shutil
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import get_args

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from mcpolly.events.agents import State, StatusPosted, agent_stream
from mcpolly.events.alerts import Condition
from mcpolly.events.log import latest
from mcpolly.events.refusals import Conflict, Invalid, NotFound
from mcpolly.events.times import SECOND
from mcpolly.events.verify import verify_log
from mcpolly.handlers import agents, batch, erasure, errors, keys, logins, messages, stops, upkeep
from mcpolly.handlers.alerts import rules
from mcpolly.handlers.capture.hooks import post_hook
from mcpolly.handlers.capture.logs import post_logs
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.knowledge import indexing
from mcpolly.handlers.recorder import open_recorder
from mcpolly.handlers.silence import Patience
from mcpolly.handlers.skills import publishing, using
from mcpolly.projections import PROJECTIONS
from mcpolly.projections.runner.generations import live
from mcpolly.projections.runner.replay import Replay
from mcpolly.projections.runner.workspace import Workspace
from mcpolly.web.otlp import from_json
from tests.support.captures import capture
from tests.support.clock import Clock
from tests.support.reactors import Reactors

BACKGROUND = {it.name: it for it in PROJECTIONS if not it.inline}
SKILL_OPERATIONS = [
    *(publishing.update_skill, publishing.restore_skill, publishing.delete_skill),
    *(using.get_skill, using.complete_skill),
]
HOOKS = capture("claude-code/hooks")
RECORDS = from_json.logs(capture("claude-code/otlp-logs")[0])
names = st.sampled_from(["a", "b", "c"])
states = st.sampled_from(get_args(State))
texts = st.none() | st.sampled_from(["boom 1", "boom 2", "HTTP 401", "内部"]) | st.text(max_size=5)
processes = st.integers(0, 1)


def item(tool, **arguments):
    fields = arguments | {"idempotency_key": st.sampled_from([None, None, None, "k", "l"])}
    return st.fixed_dictionaries(
        {"tool": st.just(tool), "arguments": st.fixed_dictionaries(fields)}
    )


reports = st.one_of(
    item("register_agent", name=names, description=texts, parent_id=st.none() | names),
    item("post_status", agent_id=names, state=states, message=texts),
    item("post_error", agent_id=names, message=texts, severity=st.sampled_from(["warning", None])),
    item("post_tool_call", agent_id=names, tool_name=st.just("grep"), input_summary=st.just("x")),
    item("post_usage", agent_id=names, model=names, cost_usd=st.integers(0, 2)),
)


class Fleet(RuleBasedStateMachine):
    """Two processes share one database."""

    def __init__(self, place):
        super().__init__()
        self.place = place
        self.clock = Clock()
        self.runner = asyncio.Runner()
        self.stack = AsyncExitStack()
        # What the list of agents was at each position.
        self.seen = {}
        self.open()

    def open(self):
        self.recorders = [
            self.runner.run(self.stack.enter_async_context(opening))
            for opening in (
                open_recorder(self.place, create=True, clock=self.clock) for _ in range(2)
            )
        ]

    def call(self, operation, process=0, **given):
        with suppress(Conflict, Invalid, NotFound):
            return self.runner.run(operation(self.recorders[process], HOST, given))

    @initialize()
    def start(self):
        self.register()

    def register(self):
        items = [{"tool": "register_agent", "arguments": {"name": name}} for name in "ab"]
        self.call(batch.post_batch, items=items)

    @rule(process=processes, items=st.lists(reports, min_size=1, max_size=6))
    def report(self, process, items):
        self.call(batch.post_batch, process, items=items)
        self.remember()

    @rule(
        process=processes,
        operation=st.sampled_from(
            [
                stops.stop_agent,
                stops.cancel_stop,
                stops.resume_agent,
                agents.set_status,
                messages.send_message,
            ]
        ),
        name=names,
        state=states,
    )
    def steer(self, process, operation, name, state):
        self.call(operation, process, agent_id=name, state=state, message="hi")
        self.remember()

    @rule(process=processes, operation=st.sampled_from([keys.create_key, logins.reset_access]))
    def administer(self, process, operation):
        self.call(operation, process)

    @rule(process=processes)
    def resolve(self, process):
        for group in self.call(errors.list_error_groups)[:1]:
            self.call(errors.resolve_error_group, process, group_id=group.id)

    @rule(
        process=processes, condition=st.sampled_from(get_args(Condition)), pause=st.integers(0, 1)
    )
    def add_rule(self, process, condition, pause):
        url = "http://127.0.0.1:1/"
        given = {"condition": condition, "silence_minutes": pause, "threshold": 2, "limit_usd": 1}
        self.call(rules.create_rule, process, name="r", webhook_url=url, **given)

    @rule(
        process=processes,
        operation=st.sampled_from([rules.send_test, rules.snooze_rule, rules.delete_rule]),
    )
    def use_rule(self, process, operation):
        for it in self.call(rules.list_rules)[:1]:
            self.call(operation, process, rule_id=it.id, minutes=1)

    @rule(process=processes, seconds=st.sampled_from([0, 20]))
    def react(self, process, seconds):
        reactors = Reactors(self.recorders[process], self.clock, Patience(10, 10))
        self.runner.run(reactors.restart())
        self.runner.run(reactors.wait(seconds))
        self.remember()

    @rule(process=processes, name=names, parts=st.lists(texts.filter(bool), max_size=3))
    def index(self, process, name, parts):
        content = "".join(f"## Part\n{it}\n" for it in parts)
        operation = indexing.index_document if parts else indexing.delete_source
        self.call(operation, process, source_type="prd", source_name=name, content=content)

    @rule(process=processes, operation=st.sampled_from(SKILL_OPERATIONS), name=names, text=texts)
    def skill(self, process, operation, name, text):
        given = {"name": name, "description": text or "x", "content": text or "x", "version": 1}
        self.call(publishing.publish_skill, process, **given)
        self.call(operation, process, **given, rating=3, outcome=text, agent_id=name)

    @rule(process=processes, name=names, back=st.integers(0, 8), by=st.sampled_from("pads"))
    def erase(self, process, name, back, by):
        head = self.runner.run(latest(self.recorders[0].log.database)).position
        positions = f"{max(1, head - back)}-{max(1, head - back // 2)}"
        target = {"p": {"positions": positions}, "a": {"agent_id": name}, "d": {"document": name}}
        target["s"] = {"skill": name}
        self.call(erasure.erase, process, reason="asked", **target[by])
        # The past loses its text too.
        self.seen = self.seen and {}
        self.register()

    @rule(process=processes)
    def work_in_the_background(self, process):
        async def advance(recorder):
            for name, generation in (await live(recorder.log.database)).items():
                if projection := BACKGROUND.get(name):
                    replay = Replay([Workspace(projection, generation)])
                    await recorder.rebuilder.approach(replay, recorder.log.head)

        self.runner.run(advance(self.recorders[process]))

    @rule(state=states, seconds=st.integers(1, 100))
    def hear_late(self, state, seconds):
        self.register()
        stream = agent_stream(self.call(agents.get_agent, agent_id="a").id)
        event = StatusPosted(state=state, occurred_at=self.clock.now - seconds * SECOND)
        self.runner.run(self.recorders[0].writer.run(lambda it: it.append(stream, "host", event)))
        # News of the past changes what the past looks like.
        self.seen = None

    @rule(process=processes, payloads=st.lists(st.sampled_from(HOOKS), max_size=8), name=names)
    def hook(self, process, payloads, name):
        report = {"tool_name": "post_status", "tool_input": {"agent_id": name}}
        for payload in payloads:
            payload = payload | (report if payload.get("tool_name") == "Read" else {})
            self.call(post_hook, process, client="claude-code", payload=payload)
        # So does a merge.
        self.seen = None

    @rule(process=processes, records=st.lists(st.sampled_from(RECORDS), max_size=8))
    def telemetry(self, process, records):
        self.call(post_logs, process, records=records)
        self.seen = None

    @rule(seconds=st.integers(-5, 60))
    def move_the_clock(self, seconds):
        self.clock.advance(seconds)

    @rule(process=processes, name=st.sampled_from([it.name for it in PROJECTIONS]))
    def rebuild(self, process, name):
        assert self.call(upkeep.rebuild_projections, process, names=[name])

    @rule()
    def crash(self):
        """Go on from the files as a killed process leaves them. PostgreSQL's are its own."""
        if isinstance(left := self.place, Path):
            self.place = left.with_stem(f"{left.stem}+")
            for suffix in ("", "-wal"):
                shutil.copy(f"{left}{suffix}", f"{self.place}{suffix}")
        self.runner.run(self.stack.aclose())
        self.open()

    def remember(self):
        if self.seen is not None:
            head = self.runner.run(latest(self.recorders[0].log.database))
            self.seen[head.position] = self.call(agents.list_agents)

    def teardown(self):
        try:
            verdicts = self.call(upkeep.check_projections)
            assert [it.difference for it in verdicts] == [None] * len(PROJECTIONS)
            self.runner.run(verify_log(self.recorders[0].log))
            for position, listed in (self.seen or {}).items():
                assert self.call(agents.list_agents, at=position) == listed
        finally:
            self.runner.run(self.stack.aclose())
            self.runner.close()


def test_live_equals_rebuilt(new_database):
    # Shrinking a failure would outlast the time limit, and then say nothing.
    limits = settings(max_examples=50, phases=[Phase.generate], stateful_step_count=25)
    run_state_machine_as_test(lambda: Fleet(new_database()), settings=limits)
