import pytest

from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.upkeep import check_projections, rebuild_projections
from tests.support.sql import tables_in

MESSAGES = [
    "正在读取内部文档",
    "設定ファイルを確認しています",
    "Porting the C++ parser",
    "Porting the C parser",
    'said "unclosed and left',
    "a AND b",
    "100% done",
    "100 files",
    "before\x00after",
    "\x1b[31mERR_CONN_RESET\x1b[0m at the café",
    "\ue000 🧪pytest",
    "author",
]


@pytest.fixture
async def agent(api, caught_up):
    agent_id = await api.register("Checkout Bot")
    for message in MESSAGES:
        await api.status(agent_id, message=message)
    await caught_up()
    return agent_id


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("内部", [0]),
        ("内文", []),
        ("ファイル", [1]),
        ("C++", [2]),
        ("parser porting", [3, 2]),
        ("pars", [3, 2]),
        ('"unclosed', [4]),
        ("a AND", [5]),
        ("100%", [6]),
        ("after", [8]),
        ("err_conn_reset cafe", [9]),
        ('" * ( ) : - ^', []),
        ("NOT words:", []),
        ("pytest", [10]),
        ("a", [5]),
    ],
)
async def test_whatever_is_typed_is_looked_for_as_text(api, agent, typed, found):
    activity = (await api.get("/search", q=typed))["activity"]

    assert [it["message"] for it in activity] == [MESSAGES[n] for n in found]


async def test_agents_are_found_by_name_and_errors_once_a_group(api, agent, caught_up):
    trace = "frame\n" * 100 + "in checkout_total"
    await api.post("/errors", agent_id=agent, message="checkout is locked")
    for n in range(100):
        await api.post("/errors", agent_id=agent, message=f"Order {n} failed", stack_trace=trace)
    for _ in range(10):
        await api.status(agent, message="checkout goes on")
    await caught_up()

    found = await api.get("/search", q="checkout")

    assert [it["id"] for it in found["agents"]] == [agent]
    error, rare = found["errors"]
    assert (error["message"], rare["message"]) == ("Order 99 failed", "checkout is locked")
    assert found["excerpts"][str(error["position"])].endswith("frame in checkout_total")
    assert len(found["activity"]) == 6


async def test_the_index_is_rebuilt_online_and_its_old_tables_go(api, agent, recorder, database):
    reports = [{"agent_id": agent, "state": "running", "message": f"word{n}"} for n in range(1000)]
    for _ in range(6):
        await api.post("/batch", items=[{"tool": "post_status", "arguments": it} for it in reports])
    for _ in range(2):
        await rebuild_projections(recorder, HOST, {"names": ["search"]})

    assert len((await api.get("/search", q="word999"))["activity"]) == 6
    assert {it.split("_")[1] for it in tables_in(database) if it.startswith("search_")} == {"3"}
    assert not (await check_projections(recorder, HOST, {"names": ["search"]}))[0].difference


async def test_a_whole_word_is_not_crowded_out_by_longer_ones(api, agent, caught_up):
    for message in ("auth broke", *["author"] * 6):
        await api.status(agent, message=message)
    await caught_up()

    assert (await api.get("/search", q="auth"))["activity"][0]["message"] == "auth broke"


async def test_a_word_is_found_however_its_accents_and_signs_are_written(api, agent, caught_up):
    await api.status(agent, message="Two re\u0301sume\u0301s at 5₿each")
    await caught_up()

    for asked in ("re\u0301sume\u0301s", "résumés", "resumes", "5₿each"):
        assert len((await api.get("/search", q=asked))["activity"]) == 1, asked
