import jsonschema

from mcpolly.handlers.table import OPERATIONS
from tests.support.models import Call
from tests.support.talk import Talk


async def test_every_route_is_described_and_replies_match(api, client, model):
    agent = await api.register()
    await api.post("/errors", agent_id=agent, message="boom")
    await api.post("/tool-calls", agent_id=agent, tool_name="grep")
    await api.post(f"/agents/{agent}/stop")
    [group] = await api.get("/errors/groups")
    rule = await api.rule("http://127.0.0.1:1/")
    alert = await api.post(f"/alerts/{rule['id']}/test")
    ids = {
        "agent_id": agent,
        "group_id": group["id"],
        "rule_id": rule["id"],
        "alert_id": alert["id"],
    }
    ids["name"] = (await api.skill())["name"]
    ids["document_id"] = (await api.index("a.md", "b"))["document_id"]
    model.plan([Call("list_agents")], ["One."])
    talk = await Talk(api).answered("Who is there?")
    ids |= {"conversation_id": talk.id, "answer": talk.turn["answers"][0]["position"], "call": 0}
    document = await (await client.get("/openapi.json", headers=api.headers)).json()

    described = {it["operationId"] for path in document["paths"].values() for it in path.values()}
    assert described == {it.name for it in OPERATIONS if it.route}
    checked = 0
    for path, methods in document["paths"].items():
        content = methods.get("get", {}).get("responses", {}).get("200", {}).get("content", {})
        if "application/json" in content:
            url = path.format(**ids)
            names = {parameter["name"] for parameter in methods["get"].get("parameters", ())}
            query = {"q": "b"} if "q" in names else {}
            reply = await client.get(url, params=query, headers=api.headers)
            schema = content["application/json"]["schema"] | {"components": document["components"]}
            jsonschema.validate(await reply.json(), schema)
            checked += 1
    assert checked >= 10


async def test_arguments_are_where_the_route_takes_them(api, client):
    paths = (await (await client.get("/openapi.json", headers=api.headers)).json())["paths"]
    operation = paths["/api/v1/agents/{agent_id}/status"]["put"]

    assert [(it["name"], it["in"]) for it in operation["parameters"]] == [("agent_id", "path")]
    assert operation["requestBody"]["content"]["application/json"]["schema"]["required"] == [
        "state"
    ]
