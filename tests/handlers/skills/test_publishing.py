import base64

import pytest

from mcpolly.events.refusals import Invalid
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.skills import drafts
from mcpolly.handlers.upkeep import check_projections, rebuild_projections
from tests.support.sql import stored_bytes

TOKEN = "ghp_" + "aB3dE6gH9" * 4
JWT_HEADER = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9"
WHOLE = "\ufeff---\r\nname: deploy\r\n# Ours\r\ndescription: Ship it\r\n---\r\nStep \x1b one\r\n"
BYTES = bytes(range(256))


async def download(api, path, name="deploy", **query):
    url = f"/api/v1/skills/{name}/files/{path}"
    async with api.client.get(url, headers=api.headers, params=query) as reply:
        assert reply.status == 200
        return await reply.read()


async def test_a_body_is_given_front_matter_and_comes_back_as_it_was_sent(api):
    await api.skill(description="Ship it: now", content="# Deploy\n", collections=["Ops"])

    skill = await api.get("/skills/deploy")
    assert (skill["content"], skill["collections"], skill["version"]) == ("# Deploy\n", ["ops"], 1)
    assert skill["skill_md"] == '---\nname: deploy\ndescription: "Ship it: now"\n---\n\n# Deploy\n'
    assert [it["description"] for it in await api.get("/skills")] == ["Ship it: now"]


async def test_every_file_comes_back_byte_for_byte(api):
    files = [
        {"path": "assets/图 1.bin", "base64": base64.b64encode(BYTES).decode()},
        {"path": "empty", "content": ""},
    ]
    await api.post("/skills", 201, content=WHOLE, files=files)

    assert await download(api, "SKILL.md") == WHOLE.encode()
    assert await download(api, "assets/图 1.bin") == BYTES
    assert await download(api, "empty") == b""


async def test_an_update_keeps_what_it_leaves_out_and_stores_no_file_twice(api):
    await api.skill(collections=["ops"], files={"a.txt": "kept"})

    second = await api.put("/skills/deploy", content="New")
    same = await api.put("/skills/deploy", **second | {"files": None})

    assert (second["description"], second["collections"]) == ("About deploy", ["ops"])
    assert (second["version"], same["version"], same["changed"]) == (2, 2, False)
    assert await download(api, "a.txt") == b"kept"
    assert len(await api.get("/events", type="skill.file_stored")) == 3
    cleared = await api.put("/skills/deploy", collections=[], files=[])
    assert (cleared["collections"], cleared["files"]) == ([], [])


@pytest.mark.parametrize("rest", ["", "\nOld"])
async def test_a_new_body_keeps_the_front_matter(api, rest):
    header = "---\nname: deploy\ndescription: x\nlicense: MIT\nallowed-tools: Read\n---"
    await api.post("/skills", 201, content=header + rest)

    assert (await api.put("/skills/deploy", content="New"))["skill_md"] == f"{header}\nNew"


async def test_a_new_description_changes_only_its_own_lines(api):
    before = await api.post("/skills", 201, content=WHOLE)

    changed = await api.put("/skills/deploy", description="Roll out")
    edited = await api.put("/skills/deploy", description="Roll out", content=before["content"])

    assert changed["content"] == WHOLE.replace("Ship it", "Roll out")
    assert edited["description"] == "Ship it"


async def test_a_version_is_restored_as_the_next_even_after_a_delete(api):
    await api.skill(content="One", files={"a": "1"}, collections=["x"])
    await api.put("/skills/deploy", content="Two", files=[], collections=["y"])
    await api.delete("/skills/deploy", 204)
    await api.get("/skills/deploy", 404)
    await api.delete("/skills/deploy", 404)
    assert [it["name"] for it in await api.get("/skills", deleted="true")] == ["deploy"]

    restored = await api.post("/skills/deploy/restore", version=1)

    assert (restored["version"], restored["content"], restored["collections"]) == (3, "One", ["y"])
    assert await download(api, "a") == b"1"
    versions = await api.get("/skills/deploy/versions")
    assert [(it["version"], it["restores"]) for it in versions] == [(3, 1), (2, None), (1, None)]
    await api.post("/skills/deploy/restore", 404, version=9)


def within(collections):
    return f"---\nname: deploy\ndescription: x\ncollections: {collections}\n---\nSteps"


async def test_front_matter_that_nobody_touched_does_not_undo_a_choice_of_collections(api):
    assert (await api.post("/skills", 201, content=within("public")))["collections"] == ["public"]
    await api.put("/skills/deploy", collections=["secret"])

    for edit in ({}, {"files": {"a": "1"}}, {"content": within("[Public]") + " and more"}):
        assert (await api.put("/skills/deploy", **edit))["collections"] == ["secret"]
    assert (await api.post("/skills/deploy/restore", version=1))["collections"] == ["secret"]


@pytest.mark.parametrize(("given", "chosen"), [(None, "new"), ("old", "new"), ("other", "other")])
async def test_a_changed_entry_of_collections_yields_only_to_a_changed_field(api, given, chosen):
    await api.post("/skills", 201, content=within("old"))

    edited = await api.put("/skills/deploy", content=within("new"), collections=given)

    assert edited["collections"] == [chosen]


async def test_two_versions_are_compared_file_by_file(api):
    await api.skill(content="One\nSame\n", files={"gone": "x", "kept": "y"})
    await api.put("/skills/deploy", content="Two\nSame\n", files={"kept": "y", "new": "\0"})

    files = {it["path"]: it for it in (await api.get("/skills/deploy/diff"))["files"]}

    changes = {path: it["change"] for path, it in files.items()}
    assert changes == {"SKILL.md": "changed", "gone": "removed", "new": "added"}
    assert files["SKILL.md"]["diff"].endswith("-One\n+Two\n Same")
    assert files["new"]["diff"] is None


async def test_nobody_overwrites_a_skill_unawares(api):
    await api.skill()
    await api.put("/skills/deploy", content="Two")

    await api.skill(expect=409)
    await api.put("/skills/deploy", 409, content="Three", base_version=1)
    await api.put("/skills/other", 404, content="Three")


@pytest.mark.parametrize("role", ["agent", "viewer", "auditor"])
async def test_only_admins_write(api, role):
    await api.skill()
    reader = await api.as_role(role)

    assert (await reader.get("/skills/deploy"))["name"] == "deploy"
    await reader.skill("other", expect=403)
    await reader.put("/skills/deploy", 403, content="Mine")
    await reader.delete("/skills/deploy", 403)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"content": f"One\r\nTwo\r\nuse {TOKEN}"}, "SKILL.md, line 3, holds"),
        ({"files": {"run.sh": "#!/bin/sh\nDB_PASSWORD=k3Jq8xWm2Lp9Zr7Tb"}}, "run.sh, line 2,"),
        ({"description": f"With {TOKEN}"}, "description holds"),
        ({"name": "My Skill"}, "name must be"),
        ({"name": None}, "name is required"),
        ({"description": None}, "description is missing"),
        ({"content": "---\nname: other\ndescription: x\n---\n"}, "name is 'other'"),
        ({"files": [{"path": "a"}]}, "either content or"),
        ({"files": {"A": "", "a": ""}}, "clashes"),
        ({"files": {"a": "", "a/b": ""}}, "clashes"),
        ({"files": {"skill.md": ""}}, "clashes"),
        *(({"files": {it: ""}}, "a space around") for it in (" a", "a ", "a /b")),
        *(({"files": {it: ""}}, "cannot hold") for it in (".git/config", "a/.ENV", ".env.local")),
        *(({"files": {it: ""}}, "cannot hold") for it in (".netrc", ".ssh/id_rsa")),
        *(({"files": {it: ""}}, "inside") for it in ("../a", "/a", "a//b", "a\\b", "C:a", "a/./b")),
    ],
)
async def test_what_is_refused_is_named_and_nothing_is_stored(api, given, cause):
    head = await api.head()

    error = (await api.skill(expect=400, **given))["error"]

    assert cause in error
    assert TOKEN not in error
    assert await api.head() == head


async def test_placeholders_are_no_secrets(api):
    manual = """curl -H "Authorization: Bearer $TOKEN" https://user:password@example.org
    api_key = "your-api-key-goes-here"; password: hunter2; export SECRET=<paste it here>"""

    assert (await api.skill(content=manual))["content"] == manual


@pytest.mark.parametrize(
    "line",
    [
        "AKIAIOSFODNN7EXAMPLE",
        *(it + "x" * 43 for it in ("ghp_", "sk-ant-api03-", "sk_test_", "mcp_")),
        "key: sk-ant-api03-" + "0" * 40,
        f"Authorization: Bearer {JWT_HEADER}...",
        "token: projects/p-100/secrets/db-pass/versions/1",
    ],
)
async def test_a_placeholder_in_the_form_of_a_token_is_no_secret(api, line):
    assert (await api.skill(content=line))["content"] == line


@pytest.mark.parametrize(
    "line",
    [
        f"For example {TOKEN}...",
        f"{TOKEN}xXxxYouR",
        "AKIA" + "QWHZKRMBTNVLPCDS",
        f"Bearer {JWT_HEADER}.eyJzdWIiOiI3In0.k3Jq8xWm2Lp9Zr7Tb...",
        "secret: wj/k3Jq8xWm2/Lp9Zr7Tb",
    ],
)
async def test_a_secret_that_only_resembles_a_placeholder_is_refused(api, line):
    assert "live secret" in (await api.skill(expect=400, content=line))["error"]


@pytest.mark.parametrize("line", ["DB_PASSWORD=Xk29fjq1", "mysql -u shop -pr7Tq!9wZb2 shop"])
async def test_skill_with_a_short_random_password_is_refused(api, line):
    assert "live secret" in (await api.skill(expect=400, content=line))["error"]


@pytest.mark.parametrize("password", ["postgres", "hunter2", "MyP4ssw0rd!", "Sup3rS3cr3t"])
async def test_skill_with_an_example_password_is_accepted(api, password):
    await api.skill(content=f"DB_PASSWORD={password}")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_secret_in_a_utf_16_file_is_refused_with_its_line(encoding):
    script = drafts.Bundled("run.ps1", f"\ufeff# Deploy\r\n$token = '{TOKEN}'".encode(encoding))

    with pytest.raises(Invalid, match=r"run\.ps1, line 2"):
        drafts.draft("Run it.", [script], "deploy", "Deploys.")


def test_binary_file_is_refused_for_a_token_but_not_for_a_chance_label():
    noise = b"\0\xffpw:\xfe\x9dYj\x1d8ZZv8C\xc3q4x\x86"

    drafts.draft("Run it.", [drafts.Bundled("model.bin", noise)], "deploy", "Deploys.")

    with_token = drafts.Bundled("model.bin", noise + TOKEN.encode() + noise)
    with pytest.raises(Invalid, match=r"model\.bin"):
        drafts.draft("Run it.", [with_token], "deploy", "Deploys.")


async def test_too_many_files_are_refused(api):
    await api.skill(expect=413, files={str(it): "" for it in range(512)})
    await api.skill(files={str(it): "" for it in range(511)})


async def test_files_far_past_the_limit_are_refused_unread(api):
    assert "512 files" in (await api.skill(expect=413, files=["not a file"] * 1000))["error"]


async def test_a_skill_cannot_grow_past_its_limit_by_updates(api):
    await api.skill(files={"data": "." * 2**21})

    assert "16 MiB" in (await api.put("/skills/deploy", 413, content="." * 7 * 2**21))["error"]


async def test_too_many_collections_are_refused_and_repeats_do_not_count(api):
    names = [f"team {it}" for it in range(33)]

    assert "limit is 32" in (await api.skill(expect=400, collections=names))["error"]
    assert len((await api.skill(collections=names[1:] * 2))["collections"]) == 32


async def test_erasing_a_skill_deletes_it_and_leaves_no_byte(api, recorder, database):
    await api.skill(description="zebrafish one", files={"a": "zebrafish two"})
    await api.put("/skills/deploy", content="zebrafish three")

    await api.post("/erasures", skill="deploy", reason="asked")

    assert await api.get("/skills") == await api.get("/skills", deleted="true") == []
    assert b"zebrafish" not in stored_bytes(database)
    assert not any(it.difference for it in await check_projections(recorder, HOST, {}))
    assert (await api.skill())["version"] == 1


async def test_erasing_a_file_that_is_in_use_deletes_its_skill(api):
    await api.skill(files={"a": "private"})
    await api.put("/skills/deploy", content="Two")
    [stored] = [it for it in await api.get("/events") if it["text"].get("content") == "private"]

    await api.post("/erasures", positions=[stored["position"]], reason="asked")

    await api.get("/skills/deploy", 404)
    assert "erased" in (await api.post("/skills/deploy/restore", 404, version=2))["error"]


@pytest.mark.parametrize("deleted", [False, True])
async def test_a_skill_does_not_lose_its_name_while_it_has_other_text(api, deleted):
    await api.skill(content="One")
    await api.put("/skills/deploy", content="Two")
    latest = await api.head()
    if deleted:
        await api.delete("/skills/deploy", 204)

    refusal = await api.post("/erasures", 400, positions=[latest], reason="asked")

    assert "Erase that skill" in refusal["error"]
    await api.post("/erasures", positions=[f"{latest - 3}-{latest}"], reason="asked")
    assert await api.get("/skills", deleted="true") == []


async def test_skills_stay_out_of_the_documents_and_survive_a_rebuild(api, recorder):
    await api.skill(description="Refund a payment")
    await api.index("a.md", "How refunds work")
    await rebuild_projections(recorder, HOST, {})

    assert await api.find("refund") == ["a.md"]
    assert len(await api.get("/embeddings/sources")) == 1
    assert [it["name"] for it in await api.get("/skills", q="refunds")] == ["deploy"]
