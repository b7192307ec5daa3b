"""With no embedder at all."""

import pytest

from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.knowledge.drafts import MAX_BYTES
from mcpolly.handlers.knowledge.indexing import index_file

TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
PEM = "-----BEGIN PRIVATE KEY-----\n" + "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n" * 2


async def test_a_document_is_accepted_and_found_by_keyword_and_replies_say_so(api):
    reply = await api.index("a.md", "# Refunds\n\nRefunded orders wait five days.", "PRD")

    assert (reply["chunks_indexed"], reply["vectors_pending"]) == (1, True)
    assert "keyword only" in reply["notice"]
    found = await api.client.get("/api/v1/embeddings/search?q=waiting", headers=api.headers)
    [hit] = await found.json()
    assert (hit["heading"], hit["source_type"], hit["search_mode"]) == ("Refunds", "prd", "keyword")
    assert "keyword only" in found.headers["MCPolly-Notice"]
    [source] = await api.get("/embeddings/sources")
    assert (source["source_name"], source["chunk_count"], source["vectors_pending"]) == (
        "a.md",
        1,
        1,
    )


async def test_the_same_content_appends_nothing_and_a_change_replaces_it(api):
    first = await api.index("a.md", "old words\n")
    head = await api.head()

    assert await api.index("a.md", "\ufeffold words\r\n") == first | {"changed": False}
    assert await api.head() == head

    await api.index("a.md", "new words")
    assert await api.find("old new words", "content") == ["new words"]
    path = f"/embeddings/documents/{first['document_id']}"
    latest, earlier = await api.get(f"{path}/versions")
    assert (await api.get(path))["version"] == latest["version"]
    assert (await api.get(path, version=earlier["version"]))["content"] == "old words\n"
    await api.get(path, 404, version=1)


async def test_a_name_with_slashes_is_deleted_in_one_type_or_all(api):
    for source_type in ("prd", "design", "notes"):
        document = await api.index("docs/a b/内部.md", "words", source_type)
    path = "/embeddings/sources/docs/a b/内部.md"

    await api.delete(f"{path}?source_type=prd", 204)
    assert sorted(await api.find("words", "source_type")) == ["design", "notes"]
    await api.delete(path.replace("s/a b/", "s%2Fa b%2F"), 204)

    await api.delete(path, 404)
    assert await api.find("words") == await api.get("/embeddings/sources") == []
    again = await api.index("docs/a b/内部.md", "words", "notes")
    assert (again["document_id"], again["changed"]) == (document["document_id"], True)


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (" \n", 400, "must not be empty"),
        ("\ufeff\n", 400, "is empty"),
        ({"a": 1}, 400, "must be the document's text"),
        (bytes(range(256)).decode(errors="replace") * 9, 400, "binary"),
        ("内" * (MAX_BYTES // 3 + 1), 413, "5 MiB"),
        ("# a\n" * 40_000, 413, "sections"),
        (f"# {'标' * 99}\n## {'题' * 99}\n" + "### a\n" * 30_000, 413, "sections"),
        (" \n\ufeff\u200b", 400, "is empty"),
    ],
    ids=range(8),
)
async def test_a_bad_document_names_its_fault_and_the_stored_one_stays(api, content, status, cause):
    await api.index("a.md", "kept")

    assert cause in (await api.index("a.md", content, expect=status))["error"]
    assert await api.find("kept", "content") == ["kept"]


async def test_secrets_are_redacted_and_their_lines_listed_and_kept_in_place(api):
    text = f"# A\ntoken {TOKEN}\n{PEM}-----END PRIVATE KEY-----\n# B\nafter\x00wards \ud83d"

    reply = await api.index("a.md", text)

    assert reply["redacted_lines"][0] == 2
    assert {4, 5} <= set(reply["redacted_lines"]) <= {2, 3, 4, 5, 6}
    assert await api.find("wards", "first_line") == [7]
    exported = await api.get("/export")
    assert [it for it in (TOKEN, "MIIEvQ") if it in exported] == []


async def test_the_type_filters_before_ranking(api):
    await api.index("loud.md", "## Retry\nretry retry retry\n" * 400, "design")
    await api.index("quiet.md", "One retry among many other words about quite other things.")

    assert await api.find("retry", source_type="prd", top_k=1) == ["quiet.md"]
    assert await api.find("retry", source_type="none") == []
    assert len(await api.find("retry", top_k=5000)) == 100


@pytest.mark.parametrize("typed", ["内部", "C++", '"unclosed', "a AND", "100%", "NOT x* (", "the"])
async def test_whatever_is_typed_is_searched_for(api, typed):
    await api.index("a.md", '这是内部文档 in C++, "unclosed and 100% a x, not the end')
    await api.index("b.md", "外部 C 100")

    assert (await api.find(typed))[0] == "a.md"


async def test_a_word_with_a_dotted_capital_i_is_found(api):
    await api.index("a.md", "İstanbul")

    assert await api.find("İstanbul") == ["a.md"]


async def test_a_flag_is_found_among_many_chunks_with_its_word(api):
    await api.index("loud.md", "".join(f"## File {n}\nfile file file\n" for n in range(400)))
    await api.index("quiet.md", "To read the settings from somewhere else, pass `--file` to it.")

    assert await api.find("--file", top_k=1) == ["quiet.md"]


async def test_an_empty_query_is_refused(api):
    assert "must not be empty" in (await api.get("/embeddings/search", 400, q=" "))["error"]


async def test_the_log_s_page_shows_fewer_events_when_they_are_large(api):
    for number in range(4):
        await api.index(f"{number}.md", "words " * 800_000)

    await api.get("/events", 413)
    page = await (await api.client.get("/events", headers=api.headers)).text()
    assert "3.md" in page
    assert "Older" in page
    assert len(page) < 200_000


async def test_indexing_a_file_reports_when_it_replaces_a_document_without_a_path(api, recorder):
    await api.index("README.md", "From the API")
    file = {"source_type": "prd", "source_name": "README.md", "source_path": "/srv/README.md"}

    first = await index_file(recorder, HOST, file | {"content": "From a file"})
    second = await index_file(recorder, HOST, file | {"content": "Edited"})

    assert (first.replaced_unknown_source, second.replaced_unknown_source) == (True, False)
