"""all-MiniLM, in the built-in worker and in a real Ollama. The questions are model-written."""

import asyncio
import shutil

import pytest

from mcpolly.handlers.knowledge import embedders
from mcpolly.handlers.knowledge.embedders import Away, local, model_files
from mcpolly.handlers.knowledge.embedders.local import Local
from mcpolly.handlers.knowledge.embedders.model_files import DEFAULT_MODEL, Unusable
from mcpolly.handlers.knowledge.embedders.ollama import Ollama
from tests.support.ollama import real_ollama

FILLER = "The committee meets on Tuesdays to review the quarterly planning calendar. " * 150
DOCUMENTS = {
    "refunds": "Money goes back to the customer's card within five working days.",
    "login": "People sign in with a one-time code that is sent to their phone.",
    "reset": "When the peer drops the socket, the client raises `ERR_CONN_RESET` and retries.",
    "refused": "The connection reset error is rare. ERR_CONN_REFUSED means that nothing listens.",
    "reset2": "ERR_CONN_RESET_TWICE is a connection reset error that ends the session.",
    "timeout": "网关的超时时间为五秒，超时后按照重试规则处理。",
    "internal": "这份内部文档只供员工阅读，不得外传。",
    "long": f"## Minutes\n\n{FILLER}Dogs and cats are welcome in the office on Fridays.",
}
QUESTIONS = {
    "how long does a reimbursement take": "refunds",
    "passwordless authentication": "login",
    "ERR_CONN_RESET": "reset",
    "where is ERR_CONN_RESET thrown?": "reset",
    "内部": "internal",
    "请问网关多久会超时": "timeout",
    "may I bring my pet": "long",
}


@pytest.fixture
def embedder(request, tmp_path):
    if getattr(request, "param", None) == "ollama":
        with real_ollama(tmp_path) as url:
            yield Ollama(url, "all-minilm")
    else:
        yield Local(DEFAULT_MODEL)


@pytest.mark.parametrize("embedder", ["built in", "ollama"], indirect=True)
async def test_paraphrases_identifiers_chinese_and_tails_are_found(api):
    for name, content in (DOCUMENTS | {"wide": "안녕하세요 문서입니다. " * 60}).items():
        assert not (await api.index(name, content, wait_seconds=150))["vectors_pending"]

    assert {it: (await api.find(it))[0] for it in QUESTIONS} == QUESTIONS
    distances = await api.find("reimbursement", "distance", top_k=100)
    assert distances == sorted(distances)
    assert len(set(distances)) > 5


async def test_the_type_filters_before_vectors_are_ranked(api):
    await api.index("loud", "".join(f"## Refund {n}\nWe refund.\n" for n in range(320)), "design")
    await api.index("quiet", DOCUMENTS["login"])

    assert await api.find("refund", source_type="prd") == ["quiet"]


async def test_the_worker_starts_on_demand_outlives_a_kill_and_leaves_when_idle(
    api, embedder, monkeypatch
):
    await api.find("nothing is indexed")
    assert embedder.process is None
    await api.index("refunds", DOCUMENTS["refunds"])
    embedder.process.kill()
    await embedder.process.wait()

    monkeypatch.setattr(local, "IDLE_SECONDS", 0.2)
    assert await api.find("reimbursement") == ["refunds"]

    await asyncio.wait_for(embedder.process.wait(), 10)
    assert embedder.process is None


async def test_a_worker_killed_at_work_loses_nothing(api, recorder, embedder):
    await api.index("first", "words")
    indexing = asyncio.create_task(api.index("long", "".join(f"# {n}\n{FILLER}" for n in range(3))))
    while not embedder._exchanges:
        await asyncio.sleep(0)
    embedder.process.kill()

    assert (await indexing)["chunks_indexed"] > 20
    await recorder.vectors.catch_up()
    assert [it["vectors_pending"] for it in await api.get("/embeddings/sources")] == [0, 0]


async def test_a_caller_that_gives_up_leaves_no_answer_for_the_next(embedder):
    expected = await embedder.passages(["second"])
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(embedder.passages([FILLER]), 0.01)

    assert await embedder.passages(["second"]) == expected
    await embedder.close()


async def test_the_end_of_an_overlong_text_counts(embedder):
    first, second = (await embedder.passages([f"{FILLER}dogs", f"{FILLER}cars"])).vectors
    await embedder.close()

    assert first != second


async def test_a_model_is_read_from_a_folder_and_a_bad_one_says_why(tmp_path, monkeypatch):
    monkeypatch.setattr(embedders, "REST_SECONDS", 0)
    files, embedder = model_files.find(DEFAULT_MODEL), Local(str(tmp_path))
    with pytest.raises(Away, match=r"must hold tokenizer\.json"):
        await embedder.query("words")
    shutil.copy(files.tokenizer, tmp_path / "tokenizer.json")
    (tmp_path / "model.onnx").write_text("not a model")
    with pytest.raises(Away, match="cannot be run"):
        await embedder.query("words")

    shutil.copy(files.weights, tmp_path / "model.onnx")

    assert len((await embedder.query("words")).vectors[0]) == 384 * 4
    await embedder.close()


def test_a_download_that_fails_its_checksum_is_refused_and_deleted(tmp_path, monkeypatch):
    paths = tmp_path / "weights", tmp_path / "tokenizer"
    for path in paths:
        path.write_text("something else")
    monkeypatch.setattr(model_files, "_from_hub", lambda _: paths)

    with pytest.raises(Unusable, match="checksums"):
        model_files.find(DEFAULT_MODEL)
    assert list(tmp_path.iterdir()) == []
