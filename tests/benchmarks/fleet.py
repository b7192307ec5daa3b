"""A simulated fleet: seeded reports in a realistic mix, and logs made of them."""

import asyncio
import itertools
import random
import re

from mcpolly.events.times import DAY, system_clock
from mcpolly.handlers.alerts.attempts import Result, give_up
from mcpolly.handlers.alerts.firing import Firing
from mcpolly.handlers.alerts.rules import create_rule, delete_rule
from mcpolly.handlers.batch import post_batch
from mcpolly.handlers.context import Context
from mcpolly.handlers.keyring import HOST, ITSELF
from mcpolly.handlers.keys import create_key
from mcpolly.handlers.recorder import open_recorder
from mcpolly.handlers.silence import Uptime
from mcpolly.handlers.upkeep import rebuild_projections

VERBS = ("Reading", "Editing", "Testing", "Reviewing", "Building", "Deploying", "Indexing")
NOUNS = (
    *("auth", "billing", "cache", "checkout", "cluster", "config", "dashboard", "gateway"),
    *("inventory", "invoice", "ledger", "mailer", "orders", "parser", "payments", "pipeline"),
    *("profile", "queue", "report", "router", "schema", "session", "token"),
)
TOOLS = ("Bash", "Read", "Edit", "Grep", "WebFetch", "mcp__github__issue_read")
FAILURES = (
    "GET https://api.example.org/{noun}/{n} returned 503 after {n} ms",
    "Timed out after {n} ms waiting for the {noun} service",
    "KeyError: '{noun}'",
    "Could not open /srv/{noun}/data-{n}.json: permission denied",
    "{n} tests failed in tests/test_{noun}.py",
)
_CHINESE = re.findall(
    "..",
    "正在检查订单服务错误配置文件测试失败完成用户支付请求超时数据更新部署缓存权限不足了，的。并且因为",
)

# It gives the log an alert history. Nothing is sent.
_RULE = {"name": "Errors", "condition": "agent_error", "webhook_url": "http://127.0.0.1:1/"}


def message(chance):
    """Seventy characters."""
    a, b, c, d = chance.sample(NOUNS, 4)
    step = chance.randint(1, 900)
    words = f"{chance.choice(VERBS)} src/{a}/{b}.py for the {c} change, step {step}; next the {d} "
    return (words + "module and its tests")[:70]


def status(chance, agent, state="running"):
    return "post_status", {"agent_id": agent, "state": state, "message": message(chance)}


def _tool_call(chance, agent):
    return "post_tool_call", {
        "agent_id": agent,
        "tool_name": chance.choice(TOOLS),
        "input_summary": message(chance),
        "output_summary": f"{chance.randint(0, 400)} lines",
        "duration_ms": int(chance.expovariate(1 / 800)),
        "status": "success" if chance.random() < 0.95 else "error",
    }


def _error(chance, agent):
    frames = (
        f'  File "src/{it}.py", line {chance.randint(1, 500)}\n' for it in chance.sample(NOUNS, 6)
    )
    text = chance.choice(FAILURES).format(noun=chance.choice(NOUNS), n=chance.randint(1, 9000))
    return "post_error", {"agent_id": agent, "message": text, "stack_trace": "".join(frames)}


def mixed(chance, agent):
    """60% statuses, a fifth of them not `running`; 35% tool calls; 5% errors."""
    roll = chance.random()
    if roll < 0.48:
        return status(chance, agent)
    if roll < 0.6:
        return status(chance, agent, chance.choice(("starting", "waiting", "completed")))
    return _tool_call(chance, agent) if roll < 0.95 else _error(chance, agent)


def _name(number):
    return f"{NOUNS[number % len(NOUNS)]}-{number}"


def in_turn(reports):
    """Each agent registers, makes that many reports in all, and says that it is done."""
    counts = itertools.count()

    def report(chance, _):
        number, step = divmod(next(counts), reports)
        agent = _name(number)
        if step == 0:
            return "register_agent", {"name": agent}
        return status(chance, agent, "completed") if step == reports - 1 else mixed(chance, agent)

    return report


def chinese(chance, agent):
    """The same mix, with 2,000 Chinese characters for each message."""
    tool, arguments = mixed(chance, agent)
    words = chance.choices(_CHINESE, k=1000)
    return tool, arguments | {"output_summary" if "call" in tool else "message": "".join(words)}


def items(reports):
    return [{"tool": tool, "arguments": arguments} for tool, arguments in reports]


def make_log(path, agents, events=0, report=mixed):
    """Fill a new database with a week of reports. Returns an admin key and the agents' ids."""

    async def fill():
        chance = random.Random(1)
        times = itertools.count(system_clock() - 7 * DAY, 7 * DAY // (max(events, agents) + 100))

        def clock():
            return min(next(times), system_clock())

        async with open_recorder(path, create=True, clock=clock) as recorder:
            key = (await create_key(recorder, HOST, {"role": "admin"})).key
            caller = await recorder.keyring.identify("key", key)

            async def post(reports):
                results = []
                while part := items(itertools.islice(reports, 1000)):
                    results = (await post_batch(recorder, caller, {"items": part})).results
                    assert not any(hasattr(it, "error") for it in results), results
                    yield results

            names = (("register_agent", {"name": _name(n)}) for n in range(agents))
            ids = [it.id async for results in post(names) for it in results]
            rule = await create_rule(recorder, HOST, _RULE)
            context = Context(recorder, ITSELF)
            firing = Firing(context, Uptime(clock))
            async for _ in post(report(chance, chance.choice(ids)) for _ in range(events - agents)):
                await firing.step()
                await give_up(context, rule.id, Result("failed", "This history is simulated."))
                if recorder.log.head >= events:
                    break
            await delete_rule(recorder, HOST, {"rule_id": rule.id})
        async with open_recorder(path) as recorder:
            await rebuild_projections(recorder, HOST, {"names": ["search", "blocks"]})
        return key, ids

    return asyncio.run(fill())
