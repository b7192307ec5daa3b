import itertools
import json

import pytest

from mcpolly.events.proof import NotVerified
from mcpolly.events.verify import verify_export, verify_log
from tests.support import verifier
from tests.support.sql import drop_triggers, on_sqlite, run_sql

AWKWARD = 'naïve 内部 🙂 "quoted" \\ \x00 \x1b \x7f \u2028 \n\t end'


@pytest.fixture
async def agents(api):
    """Positions 2 to 7: two agents, each with a status and an error."""
    ids = [await api.register("one"), await api.register("two")]
    for agent in ids:
        await api.status(agent, message=AWKWARD, metadata={"ratio": 0.5, "big": 2**70})
        await api.post("/errors", agent_id=agent, message=f"failure of {agent}")
    return ids


@pytest.fixture
async def lines(api, agents):
    """A whole export, in which line N is position N."""
    return [json.loads(line) for line in (await api.get("/export")).split("\n")[:-1]]


def check(lines, public_key=None):
    return verify_export((json.dumps(line).encode() for line in lines), public_key)


def failure(lines):
    with pytest.raises(NotVerified) as caught:
        check(lines)
    return str(caught.value)


async def test_an_independent_verifier_accepts_an_export(api, agents):
    events = verifier.verify(await api.get("/export"))

    assert events[3]["text"]["message"] == AWKWARD
    assert events[3]["data"] == {"state": "running"}
    assert events[-1]["type"] == "log.exported"
    assert events == await api.get("/events")


def test_only_event_lines_have_a_position(lines):
    assert ["position" in line for line in lines] == [False, *[True] * 8, False]
    assert check(lines).position == 8


async def test_a_range_verifies_from_the_hash_before_it(api, agents):
    export = await api.get("/export", after=3, through=6)

    assert [it["position"] for it in verifier.verify(export)] == [4, 5, 6]
    assert verify_export(export.encode().splitlines()).position == 6
    assert "ends at" in (await api.get("/export", 400, after=99))["error"]


async def test_a_filter_withholds_other_text_and_still_verifies(api, agents):
    export = await api.get("/export", agent_id="two", since="2027-01-01")

    assert [it["position"] for it in verifier.verify(export) if it["text"]] == [3, 6, 7]
    assert f"failure of {agents[0]}" not in export
    assert verify_export(export.encode().splitlines()).withheld == 5


async def test_text_that_the_filter_selects_cannot_be_withheld(api, agents):
    lines = list(map(json.loads, (await api.get("/export", agent_id="two")).encode().splitlines()))
    lines[6] |= {"text": None, "salt": None, "withheld": True}

    assert failure(lines).startswith("Position 6: its text is withheld")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": {"state": "completed"}}, "does not match its hash"),
        ({"time": "2020-01-01T00:00:00.000000Z"}, "does not match its hash"),
        ({"actor": "host"}, "does not match its hash"),
        ({"text": {"message": "all fine"}}, "text does not match"),
        ({"text": None, "salt": None}, "text was removed"),
        ({"text": None, "salt": None, "erased_by": 8}, "text was removed"),
        ({"text": None, "salt": None, "withheld": True}, "filter selects it"),
        ({"note": "approved"}, "does not match its hash"),
        ({"hash": 7}, "not an event"),
    ],
)
def test_an_edited_line_is_named(lines, change, cause):
    lines[4] |= change

    assert failure(lines).startswith("Position 4:")
    assert cause in failure(lines)


def test_a_repeated_field_cannot_show_a_reader_other_text(lines):
    encoded = [json.dumps(line).encode() for line in lines]
    encoded[4] = b'{"text":{"message":"all fine"},' + encoded[4][1:]

    with pytest.raises(NotVerified, match="Position 4"):
        verify_export(encoded)


def test_dropped_added_and_reordered_lines_are_named(lines):
    assert failure(lines[:4] + lines[5:]).startswith("Position 4:")
    assert failure(lines[:8] + lines[9:]).startswith("Position 8:")
    assert failure(lines[:5] + lines[4:]).startswith("Position 5:")
    assert failure([*lines[:4], lines[5], lines[4], *lines[6:]]).startswith("Position 4:")
    assert "after the closing line" in failure(lines + lines[1:2])


def test_a_cut_off_file_is_named(lines):
    assert failure(lines[:6]).startswith("Position 6: the file is cut off")
    assert "not the header" in failure(lines[1:])
    assert "not the header" in failure([])


def test_a_chain_rebuilt_around_an_edit_fails_the_signature(lines):
    lines[4]["data"] = {"state": "completed"}
    for before, line in itertools.pairwise(lines[3:9]):
        line["hash"] = verifier.chain_hash(before["hash"], line)
    assert "rewritten" in failure(lines)

    lines[-1]["closing"]["hash"] = lines[8]["hash"]
    assert "signature" in failure(lines)


def test_the_header_is_signed_and_the_key_can_be_required(lines):
    assert check(lines, lines[0]["header"]["public_key"])
    with pytest.raises(NotVerified, match="another key"):
        check(lines, "00" * 32)

    lines[0]["header"]["log_id"] = "another"
    assert "signature" in failure(lines)


async def test_an_export_saved_on_windows_verifies(api, agents):
    saved = (await api.get("/export")).replace("\n", "\r\n").encode("utf-8-sig") + b"\r\n"

    assert verify_export(saved.splitlines(keepends=True)).position == 8


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE events SET actor = 'host' WHERE position = 4",
        on_sqlite("UPDATE events SET time = 'noon' WHERE position = 4"),
        "DELETE FROM events WHERE position = 4",
        "UPDATE texts SET text = '{}' WHERE position = 4",
        on_sqlite(
            "UPDATE texts SET text = substr(text, 2), salt = unhex(hex(salt) || '7B') "
            "WHERE position = 4"
        ),
        "DELETE FROM texts WHERE position = 4",
        "INSERT INTO erased VALUES (4, 7); DELETE FROM texts WHERE position = 4",
    ],
)
async def test_tampering_with_the_database_is_named(recorder, agents, database, tampering):
    assert (await verify_log(recorder.log)).position == 7
    drop_triggers(database)
    run_sql(database, tampering)

    with pytest.raises(NotVerified, match=r"^Position 4:"):
        await verify_log(recorder.log)


@pytest.mark.parametrize("end", [0, -1])
def test_nothing_unsigned_can_ride_on_the_first_or_last_line(lines, end):
    lines[end]["note"] = "approved"

    assert failure(lines)


async def test_a_range_past_the_head_ends_at_the_head(api, agents):
    assert len(verifier.verify(await api.get("/export", through=10**15))) == 8
    assert (await api.client.head("/api/v1/export", headers=api.headers)).status == 405
