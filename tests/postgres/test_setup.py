"""Choosing a schema, and what is wrong with one."""

import pytest

from mcpolly.events.log import open_log
from mcpolly.events.places import Postgres
from mcpolly.events.refusals import Invalid, Unavailable
from tests.support.postgres import PASSWORD, query
from tests.support.sql import run_sql, stored_bytes


async def refusal(url, tmp_path, create=True):
    with pytest.raises((Unavailable, Invalid)) as caught:
        async with open_log(Postgres.at(url, tmp_path / "x"), create=create):
            pass
    assert "0stgres" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (PASSWORD, "p0stgres-wrong", "password authentication failed"),
        (PASSWORD, "p0stgres/slash", "write @ as %40"),
        (PASSWORD, "p@0stgres", "write @ as %40"),
        (PASSWORD, "p0stgres#1", "write @ as %40"),
        (PASSWORD, "p0stgres?1", "write @ as %40"),
        ("/polly?", "/absent?", "does not exist"),
        ("/polly?", "x/polly?", "cannot be reached"),
        ("/polly?", "/polly?colour=red&", "colour"),
        ("/polly?", "/polly?channel_binding=require&", "sslmode=verify-full"),
        ("/polly?", "/polly?schema=public&", "MCPolly's own"),
        ("/polly?", '/polly?schema=a"b&', "MCPolly's own"),
    ],
)
async def test_a_wrong_url_is_explained_without_its_password(postgres, tmp_path, old, new, cause):
    assert cause in await refusal(f"{postgres.url}?".replace(old, new), tmp_path)


async def test_a_missing_log_is_not_created_unasked(postgres, tmp_path):
    assert "There is no log" in await refusal(f"{postgres.url}?schema=none", tmp_path, create=False)
    assert not query(postgres.url, "SELECT 1 FROM pg_namespace WHERE nspname = 'none'")


async def test_another_application_s_schema_is_left_alone(postgres, database, tmp_path):
    run_sql(database, f"CREATE SCHEMA {database.schema}; CREATE TABLE events (id INT)")

    url = f"{postgres.url}?schema={database.schema}"
    assert "another application's" in await refusal(url, tmp_path)


async def test_it_keeps_to_its_schema(postgres, api, home):
    query(postgres.url, "CREATE VIEW agents AS SELECT 'theirs'; CREATE TABLE search_1 ()")
    await api.register()

    home.run("projections", "rebuild")

    outside = "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1"
    assert query(postgres.url, outside) == [("agents",), ("search_1",)]
    query(postgres.url, "DROP VIEW agents; DROP TABLE search_1")


async def test_pgvector_is_added_if_the_role_may_and_else_asked_for(postgres, tmp_path):
    query(postgres.superuser_url, "CREATE DATABASE bare OWNER polly")
    plain, mighty = (
        f"{it.removesuffix('polly')}bare" for it in (postgres.url, postgres.superuser_url)
    )

    assert "have a superuser run" in await refusal(plain, tmp_path)
    async with open_log(Postgres.at(mighty, tmp_path / "x"), create=True) as log:
        assert log.head == 0
    assert "may not use the schema" in await refusal(plain, tmp_path)


async def test_a_commit_is_synced_whatever_the_url_says(database, tmp_path):
    options = "synchronous_commit=off&connect_timeout=5&keepalives_idle=1"
    url = f"{database.url}{options}&schema={database.schema}"
    async with (
        open_log(Postgres.at(url, tmp_path / "x"), create=True) as log,
        log.database.transaction() as sql,
    ):
        assert await sql.fetch("SHOW synchronous_commit") == [("on",)]


async def test_text_that_postgresql_cannot_hold_is_kept_in_the_log(api, caught_up):
    words = "nul\0here sign057344 C++ ΣΟΦΟΣ "
    words += "x" * 5000 + " " + "内部错误" * 5000 + "结束"
    await api.status(await api.register(), message=words)
    await api.index("odd", words)
    await caught_up()

    assert (await api.get("/agents/builder"))["last_message"] == words
    for asked in ("here", "c++", "σοφος", "错误结束", "x" * 200):
        assert len((await api.get("/search", q=asked))["activity"]) == 1
    assert await api.find("here") == ["odd"]


async def test_after_a_full_vacuum_no_table_s_file_holds_erased_text(
    api, postgres, database, caught_up
):
    def in_files():
        query(postgres.superuser_url, "CHECKPOINT")
        files = (postgres.folder / "data" / "base").glob("*/*")
        return any(b"vqzxwombat" in it.read_bytes() for it in files)

    await api.status(await api.register("vqzxwombat"), message="vqzxwombat")
    await caught_up()
    run_sql(database, "ANALYZE")
    assert in_files()

    await api.post("/erasures", agent_id="vqzxwombat", reason="Asked for")

    assert b"vqzxwombat" not in stored_bytes(database)
    run_sql(database, "VACUUM FULL")
    assert not in_files()
