import json

import pytest

from mcpolly.events.checkpoint import Checkpoint
from mcpolly.events.places import path_of
from mcpolly.events.proof import NotVerified
from mcpolly.events.refusals import Invalid
from mcpolly.events.signing import Signer
from mcpolly.events.verify import verify_export, verify_log
from tests.support import verifier


@pytest.fixture
async def checkpoints(api):
    """At positions 2, 4 and 6."""
    agent, made = await api.register(), []
    for _ in range(3):
        made.append(Checkpoint(**await api.get("/checkpoint")))
        await api.status(agent)
        await api.status(agent)
    return made


def rewritten(export, position, signer):
    """What the holder of the signing key can do: change an event, and hash and sign again."""
    first, *events, _ = map(json.loads, export.splitlines())
    events[position - 1]["data"] = {"state": "completed"}
    previous = first["header"]["previous_hash"]
    for event in events:
        previous = event["hash"] = verifier.chain_hash(previous, event)
    closing = {"position": len(events), "hash": previous, "time": events[-1]["time"]}
    last = {"closing": closing, "signature": signer.sign(first | {"closing": closing})}
    return [json.dumps(it).encode() for it in (first, *events, last)]


async def test_a_log_and_its_export_agree_with_earlier_checkpoints(api, recorder, checkpoints):
    export = await api.get("/export")

    assert [it.position for it in checkpoints] == [2, 4, 6]
    assert verifier.agrees(vars(checkpoints[1]), verifier.verify(export))
    assert verify_export(export.encode().splitlines(), None, checkpoints).position == 9
    assert (await verify_log(recorder.log, checkpoints)).position == 9


async def test_only_a_checkpoint_shows_a_rewritten_history(api, database, checkpoints):
    forged = rewritten(await api.get("/export"), 5, Signer(path_of(database)))
    verify_export(forged, checkpoints[0].public_key)

    with pytest.raises(NotVerified, match=r"Position 6: .*rewritten.*after position 4"):
        verify_export(forged, None, checkpoints)


@pytest.mark.parametrize(
    ("part", "cause"),
    [({"through": 5}, "Position 6: the event is missing"), ({"after": 7}, "starts after")],
)
async def test_a_file_that_does_not_reach_the_checkpoint_fails(api, checkpoints, part, cause):
    lines = (await api.get("/export", **part)).encode().splitlines()

    with pytest.raises(NotVerified, match=cause):
        verify_export(lines, None, checkpoints[2:])


@pytest.mark.parametrize(
    ("change", "cause"), [({"position": 3}, "signature"), ({"more": 1}, "not a checkpoint")]
)
def test_an_edited_checkpoint_is_refused(checkpoints, change, cause):
    saved = json.dumps(vars(checkpoints[0]), indent=2)
    assert Checkpoint.read("c.json", saved.encode("utf-16")) == checkpoints[0]

    with pytest.raises(Invalid, match=cause):
        Checkpoint.read("c.json", json.dumps(vars(checkpoints[0]) | change).encode())
