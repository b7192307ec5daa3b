"""schemathesis makes requests from the API's own description."""

import asyncio
import random

import schemathesis
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.fuzzing.inputs import examples


def in_order(schema):
    """What removes things comes last, so that the rest have something to work on."""
    operations = [it.ok() for it in schema.get_all_operations()]
    return sorted(operations, key=lambda it: ("erasures" in it.path, it.method == "delete"))


def aim(case, known, chance):
    """Made-up ids name nothing, so most give way to real ones."""
    for part in (case.path_parameters, case.query, case.body):
        for name in part if isinstance(part, dict) else ():
            if name in known and (name == "webhook_url" or chance.random() < 0.7):
                part[name] = known[name]
    if case.path.endswith("/stream"):
        case.query = (case.query or {}) | {"wait": "false"}


async def test_no_request_made_from_the_description_breaks_the_server(api, known, faults):
    document = await (await api.client.get("/openapi.json", headers=api.headers)).json()
    schema = schemathesis.openapi.from_dict(document)
    schema.config.update(base_url=str(api.client.make_url("/")))
    schema.config.generation.update(with_security_parameters=False)
    statuses, chance = set(), random.Random(0)

    for operation in in_order(schema):
        cases = st.one_of(operation.as_strategy(generation_mode=it) for it in GenerationMode)
        for case in examples(3, cases):
            aim(case, known, chance)
            faults.sent = operation.label, case.path_parameters, case.query, case.body
            reply = await asyncio.to_thread(case.call, headers=api.headers, allow_redirects=False)
            faults.judge(reply.status_code, reply.text)
            statuses.add(reply.status_code)

    assert not faults.found, str(faults)
    assert statuses >= {200, 201, 400, 404}
    assert 401 not in statuses
