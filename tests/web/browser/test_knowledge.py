from pathlib import Path

from playwright.async_api import expect

SAMPLE = Path(__file__).parents[3] / "fixtures" / "documents" / "checkout.md"


async def test_documents_are_added_found_read_and_deleted(running, admin, audit, tmp_path):
    (tmp_path / "logo.png").write_bytes(b"\x89PNG\r\n\x1a\n\x00")
    await admin.get_by_role("link", name="Knowledge").click()
    await admin.get_by_role("link", name="Add documents").click()
    await admin.wait_for_load_state()
    await admin.get_by_label("Files").set_input_files([SAMPLE, tmp_path / "logo.png"])
    await admin.get_by_role("button", name="Index").click()
    await expect(admin.locator("#notice")).to_contain_text("checkout.md is indexed, in 6 chunks")
    await expect(admin.get_by_role("alert")).to_contain_text("logo.png was not indexed")
    longer = SAMPLE.read_text().replace("## Declined", "Filler.\n\n" * 60 + "## Declined")
    await admin.get_by_label("Or paste").fill(longer)
    await admin.get_by_role("button", name="Index").click()
    await expect(admin.get_by_role("alert")).to_contain_text("needs a name")
    await admin.get_by_label("Name").fill("checkout.md")
    await admin.get_by_role("button", name="Index").click()
    await expect(admin.locator("#notice")).to_contain_text("checkout.md is indexed")

    await admin.get_by_role("link", name="Back to the sources").click()
    await expect(admin.locator("#sources .state")).to_have_text("ready", timeout=60_000)
    await admin.get_by_label("Search the documents").fill("reimbursement in days")
    await admin.keyboard.press("Enter")
    await expect(admin.locator("#hits li").first.locator("mark")).to_have_text("days")
    await admin.locator("#hits a").first.click()
    await expect(admin.locator("#hit")).to_have_text("Refunds")
    await expect(admin.locator("#hit")).to_be_in_viewport()
    assert await audit(admin) == []
    await admin.locator("#versions a").last.click()
    await expect(admin.get_by_text("not the current version")).to_be_visible()

    await admin.wait_for_load_state()
    await admin.keyboard.press("Control+k")
    await admin.keyboard.type("bask")
    await expect(admin.get_by_role("option")).to_contain_text(["Declined cards"])
    await admin.keyboard.press("Enter")
    await expect(admin.locator("#hit")).to_have_text("Declined cards")
    await admin.wait_for_load_state()
    admin.once("dialog", lambda it: it.accept())
    await admin.get_by_role("button", name="Delete").click()
    await expect(admin.get_by_text("No documents yet")).to_be_visible()
