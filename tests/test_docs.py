import re
import textwrap

import pytest

from mcpolly.events import event
from mcpolly.events.event import EVENT_TYPES
from mcpolly.handlers import agents, reports
from mcpolly.handlers.keyring import HOST
from mcpolly.handlers.recorder import open_recorder
from mcpolly.projections import PROJECTIONS, projection
from mcpolly.settings import Settings
from tests.reference import DOCS, regenerated

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_s_tables_are_current_and_its_links_lead_somewhere(page):
    assert page.read_text() == regenerated(page), "Run `python -m tests.reference`."
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_readme_lists_every_page():
    assert [it.name for it in PAGES[1:] if f"docs/{it.name}" not in PAGES[0].read_text()] == []


def test_every_setting_is_documented():
    text = (DOCS / "running.md").read_text()

    variables = [field.validation_alias for field in Settings.model_fields.values()]
    assert [it for it in variables if f"`{it}`" not in text] == []


async def test_the_examples_of_adding_things_work_together(database, monkeypatch):
    monkeypatch.setitem(EVENT_TYPES, "agent.note_added", None)
    names = {}
    for module in (event, projection, reports, agents):
        names |= vars(module)
    names["__name__"] = __name__
    for example in re.findall(
        r"```python\n(.*?)```", (DOCS / "architecture.md").read_text(), re.DOTALL
    ):
        exec(textwrap.dedent(example), names)

    projections = [*PROJECTIONS, names["NOTES"]]
    async with open_recorder(database, create=True, projections=projections) as recorder:
        await reports.register_agent(recorder, HOST, {"name": "a"})
        await names["add_note"](recorder, HOST, {"agent_id": "a", "note": "Check the logs"})

        assert await recorder.log.database.fetch("SELECT notes FROM notes") == [(1,)]
