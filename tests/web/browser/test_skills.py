from playwright.async_api import expect

TEXT = (
    "---\nname: deploy\ndescription: Ship it\n---\n\n# Deploy\n\nSee [the notes](refs/notes.md).\n"
)


async def test_an_admin_writes_edits_compares_and_restores_a_skill(running, admin, audit):
    api, editor, preview = running.api, admin.get_by_label("SKILL.md"), admin.locator("#preview")
    await admin.get_by_role("link", name="Skills").click()
    await admin.get_by_role("link", name="New skill").click()
    await admin.wait_for_load_state()
    await editor.fill("# No front matter")
    await expect(preview).to_contain_text("description is missing")
    await editor.fill(TEXT)
    await expect(preview.get_by_role("heading", name="Deploy")).to_be_visible()
    notes = {"name": "notes.md", "mimeType": "text/markdown", "buffer": b"Notes\r\n"}
    await admin.get_by_label("Add or replace files").set_input_files(notes)
    await admin.get_by_label("In the folder").fill("refs")
    assert await audit(admin) == []
    await admin.get_by_role("button", name="Publish").click()
    await expect(admin.locator("#standing")).to_contain_text("Version 1")
    async with admin.expect_download() as download:
        await admin.get_by_role("link", name="the notes").click()
    assert (await (await download.value).path()).read_bytes() == b"Notes\r\n"
    assert (await api.get("/skills/deploy"))["skill_md"] == TEXT

    await admin.get_by_role("link", name="Edit").click()
    await admin.wait_for_load_state()
    await expect(editor).to_have_value(TEXT)
    await editor.fill(TEXT.replace("Ship it", "Roll out"))
    await admin.get_by_label("Remove refs/notes.md").check()
    await admin.get_by_role("button", name="Publish").click()
    await admin.get_by_role("link", name="Changes").click()
    await expect(admin.locator("ins")).to_have_text(["+description: Roll out"])
    await expect(admin.locator("del")).to_have_text(["-description: Ship it", "-Notes"])

    await admin.get_by_role("link", name="History").click()
    await admin.wait_for_load_state()
    await api.post("/skills/deploy/ratings", rating=4)
    await expect(admin.locator("#version-2")).to_contain_text("4.0")
    await admin.get_by_role("link", name="Version 1").click()
    await admin.wait_for_load_state()
    await admin.get_by_role("button", name="Restore version 1").click()
    await expect(admin.locator("#standing")).to_contain_text("Version 3")
    assert (await api.get("/skills/deploy"))["skill_md"] == TEXT
