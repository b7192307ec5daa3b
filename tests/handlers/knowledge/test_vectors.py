"""What is embedded and when, as a stand-in for Ollama counts it."""

import asyncio

import pytest

from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.knowledge import embedders, vectors
from mcpolly.handlers.knowledge.embedders import Away
from mcpolly.handlers.knowledge.embedders.ollama import Ollama
from mcpolly.handlers.upkeep import rebuild_projections
from tests.support.ollama import StandIn
from tests.support.reactors import start_background_work


@pytest.fixture
def ollama():
    return StandIn()


@pytest.fixture
async def embedder(ollama, aiohttp_server, monkeypatch):
    monkeypatch.setattr(embedders, "REST_SECONDS", 0)
    monkeypatch.setattr(vectors, "RETRY_SECONDS", 0.01)
    return Ollama(str((await aiohttp_server(ollama.app)).make_url("/")), "all-minilm")


def sections(*words):
    return "".join(f"## {it}\n\nAbout {it}.\n\n" for it in words)


async def sizes(recorder):
    return [len(it) for (it,) in await recorder.log.database.fetch("SELECT vector FROM embeddings")]


async def stored(recorder):
    counts = "SELECT (SELECT count(*) FROM vectors), (SELECT count(*) FROM embeddings)"
    return (await recorder.log.database.fetch(counts))[0]


async def settled(api):
    async with asyncio.timeout(20):
        while any(it["vectors_pending"] for it in await api.get("/embeddings/sources")):
            await asyncio.sleep(0.01)


async def test_only_new_text_is_embedded_and_a_rebuild_embeds_nothing(api, recorder, ollama):
    await api.index("a.md", sections(*"abcdef"))
    assert len(ollama.asked) == 6
    ollama.asked.clear()

    await api.index("a.md", sections(*"zabcef"))
    await api.index("copy.md", sections(*"abc"))
    await recorder.vectors.catch_up()
    before = await api.find("about z", "content")
    await rebuild_projections(recorder, HOST, {})
    await recorder.vectors.catch_up()

    assert ollama.asked == ["## z\n\nAbout z.", "about z"]
    assert await api.find("about z", "content") == before
    assert await stored(recorder) == (9, 6)
    await api.delete("/embeddings/sources/a.md", 204)
    await recorder.vectors.catch_up()
    assert await stored(recorder) == (3, 3)


@pytest.mark.parametrize(("status", "cause"), [(404, "ollama pull all-minilm"), (500, "500")])
async def test_vectors_catch_up_by_themselves_after_an_outage(api, recorder, ollama, status, cause):
    start_background_work(recorder)
    ollama.status = status
    assert cause in (await api.index("a.md", sections("apples")))["notice"]
    assert await api.find("apples", "search_mode") == ["keyword"]
    assert not (await api.get("/server/info"))["ollama_connected"]

    ollama.status = 200
    await settled(api)

    assert await api.find("nothing in common", "search_mode") == ["hybrid"]
    info = await api.get("/server/info")
    assert (info["ollama_connected"], info["ollama_model"]) == (True, "all-minilm")


async def test_another_dimension_is_never_mixed_with_the_old_and_replaces_it(api, recorder, ollama):
    await api.index("a.md", sections("apples", "pears"))
    await recorder.vectors.catch_up()

    ollama.size = 64
    assert await api.find("apples", "heading") == ["apples"]
    assert (await api.get("/embeddings/sources"))[0]["vectors_pending"] == 2
    await recorder.vectors.catch_up()

    assert await api.find("apples", "heading") == ["apples", "pears"]
    assert (await sizes(recorder), await stored(recorder)) == ([256, 256], (2, 2))


async def test_a_slow_index_says_pending_and_holds_up_no_query(api, ollama):
    await api.index("first.md", sections("apples"))
    release = asyncio.Event()
    ollama.gate = lambda texts: release.wait() if "bulk" in texts[0] else asyncio.sleep(0)

    reply = await api.index("bulk.md", sections(*(f"bulk{n}" for n in range(50))), wait_seconds=0)

    assert reply["vectors_pending"]
    assert await api.find("apples", "search_mode") == ["hybrid"]
    assert (await api.find("About7 b bul", "heading"))[0] == "apples"
    release.set()
    await settled(api)


async def test_a_hanging_embedder_leaves_keyword_search(api, ollama, monkeypatch):
    await api.index("a.md", sections("apples"))
    monkeypatch.setattr(embedders, "QUERY_SECONDS", 0.05)
    ollama.gate = lambda _: asyncio.sleep(1)

    assert await api.find("apples", "search_mode") == ["keyword"]


async def test_a_chunk_over_ollama_s_window_is_embedded_whole_in_parts(api, ollama):
    ollama.longest = 200
    text = " ".join(f"word{n}" for n in range(70))

    assert not (await api.index("a.md", text))["vectors_pending"]
    assert "".join(ollama.asked) == text


async def test_searches_see_one_version_or_the_other_while_it_is_replaced(api):
    async def replace():
        for number in range(30):
            await api.index("a.md", sections(*(f"topic {it} v{number}" for it in "abc")))

    await api.index("a.md", sections(*(f"topic {it} v" for it in "abc")))
    replacing = asyncio.create_task(replace())
    while not replacing.done():
        headings = await api.find("topic", "heading")
        assert (len(headings), len({it.split()[-1] for it in headings})) == (3, 1)
    await replacing


async def test_a_chunk_that_the_embedder_fails_on_holds_up_no_other(api, recorder, ollama):
    ollama.status = 503
    await api.index("bad.md", sections("apples", "poison", "pears"))
    await api.index("good.md", sections("plums"))
    ollama.status, ollama.poison = 200, "poison"

    with pytest.raises(Away, match="some of the chunks"):
        await recorder.vectors.catch_up()

    assert [it["vectors_pending"] for it in await api.get("/embeddings/sources")] == [0, 1]
    found = await api.client.get("/api/v1/embeddings/search?q=plums", headers=api.headers)
    assert "Some vectors are pending" in found.headers["MCPolly-Notice"]
    ollama.poison = None
    await recorder.vectors.catch_up()
    assert not (await api.index("bad.md", sections("apples", "poison", "pears"), wait_seconds=0))[
        "notice"
    ]


async def test_the_vectors_of_a_deleted_document_hide_no_other_and_all_go(
    api, recorder, monkeypatch
):
    monkeypatch.setattr("mcpolly.projections.vectors._AT_ONCE", 150)
    await api.index("loud.md", sections(*(f"topic {n}" for n in range(400))))
    await api.index("quiet.md", "unrelated")
    await api.delete("/embeddings/sources/loud.md", 204)

    assert await api.find("topic") == ["quiet.md"]
    await recorder.vectors.catch_up()
    assert await stored(recorder) == (1, 1)


async def test_the_server_follows_a_change_of_model_that_another_process_found(
    api, recorder, embedder, ollama, monkeypatch
):
    monkeypatch.setattr(vectors, "SLOWEST_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(vectors, "_GATHER_SECONDS", 0)
    await api.index("a.md", sections("apples"))
    await recorder.vectors.catch_up()
    start_background_work(recorder)
    ollama.size = 64

    await vectors.Vectors(recorder.log, recorder.writer, embedder).of_query("apples")

    await settled(api)
    assert 256 in await sizes(recorder)


async def test_after_a_failure_searches_do_not_wait_for_the_embedder(api, ollama, monkeypatch):
    await api.index("a.md", sections("apples"))
    monkeypatch.setattr(embedders, "REST_SECONDS", 60)
    ollama.status = 500
    await api.find("apples")
    ollama.status = 200

    assert await api.find("apples", "search_mode") == ["keyword"]
