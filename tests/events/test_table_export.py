import csv
import io

import pytest


async def rows(api, **query):
    text = await api.get("/export", format="csv", **query)
    assert text.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(text[1:], newline="")))


async def test_a_table_has_the_selected_events_with_their_agent_s_name(api):
    for name in ("内部", "other"):
        await api.error(await api.register(name), 'two\nlines, "quoted"', stack_trace="at x")

    [row] = await rows(api, agent_id="内部", type="agent.error_posted")

    assert (row["position"], row["agent_name"], row["severity"]) == ("3", "内部", "error")
    assert row["message"] == 'two\nlines, "quoted"'
    assert "at x" in row["other_text"]
    assert (await api.get("/events", type="log.exported"))[0]["data"]["csv"]


@pytest.mark.parametrize(
    ("typed", "cell"),
    [
        *((f"{it}1+1", f"'{it}1+1") for it in "=+-@"),
        (" =1", "' =1"),
        ("\r=1", "'=1"),
        ("a;=1", "a;'=1"),
        ("a = 1 - b", "a = 1 - b"),
    ],
)
async def test_no_cell_is_a_formula(api, typed, cell):
    await api.status(await api.register("=name"), message=typed)

    [row] = await rows(api, type="agent.status_posted")

    assert (row["agent_name"], row["message"]) == ("'=name", cell)
