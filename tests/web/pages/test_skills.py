import re

import pytest

from tests.web.pages.test_pages import read

HEADER = "---\nname: deploy\ndescription: x\n---\n"


async def save(api, text, **more):
    fields = {"name": "deploy", "content": re.sub(r"\r\n?|\n", "\r\n", text)} | more
    await api.client.post("/skills/_save", data=fields, headers=api.headers)
    return await api.get("/skills/deploy")


@pytest.mark.parametrize(("usual", "odd"), [("\n", "\r\n"), ("\r\n", "\n"), ("\n", "\r")])
async def test_the_editor_keeps_line_ends_or_follows_most_of_them(api, usual, odd):
    header = HEADER.replace("\n", usual)
    await api.skill(description=None, content=f"{header}One{odd}Two")

    assert (await save(api, f"{header}One{odd}Two"))["version"] == 1
    assert (await save(api, f"{header}One{odd}2"))["skill_md"] == f"{header}One{usual}2"


async def test_the_editor_takes_collections_from_front_matter_that_was_changed(api):
    await api.skill(collections=["a", "b"])

    saved = await save(api, HEADER.replace("x\n", "x\ncollections: c\n"), collections="a, b")

    assert saved["collections"] == ["c"]


async def test_a_search_from_the_deleted_skills_stays_among_them(api):
    for name in ("deploy", "refund"):
        await api.skill(name, collections=[name])
        await api.delete(f"/skills/{name}", 204)

    assert 'name="deleted" value="true"' in await read(api, "/skills?deleted=true")
    for query in ("q=Refund", "collections=refund"):
        page = await read(api, f"/skills?deleted=true&{query}")
        assert re.findall(r'id="skill-(\w+)"', page) == ["refund"]


async def test_one_use_is_singular(api):
    await api.skill()
    await api.post("/skills/deploy/uses")

    for path in ("/skills", "/skills/deploy?tab=history"):
        assert 'data-unit="use">1<' in await read(api, path)
