"""A client of the JSON API that checks each status as it goes."""

import json


class Api:
    """`client` is an aiohttp session or test client that knows the server's address."""

    def __init__(self, client, key):
        self.client = client
        self.key = key
        self.headers = {"Authorization": f"Bearer {key}"}

    async def request(self, method, path, expect=200, headers=None, **options):
        headers = self.headers | (headers or {})
        async with self.client.request(
            method, f"/api/v1{path}", headers=headers, **options
        ) as reply:
            text = await reply.text()
            assert reply.status == expect, text
            return json.loads(text) if reply.content_type == "application/json" else text

    def get(self, path, expect=200, **query):
        return self.request("GET", path, expect, params=query)

    def post(self, path, expect=200, **body):
        return self.request("POST", path, expect, json=body)

    def put(self, path, expect=200, **body):
        return self.request("PUT", path, expect, json=body)

    def delete(self, path, expect=200):
        return self.request("DELETE", path, expect)

    async def register(self, name="builder", **more):
        return (await self.post("/agents/register", 201, name=name, **more))["id"]

    def status(self, agent_id, state="running", **more):
        return self.post("/status", agent_id=agent_id, state=state, **more)

    def error(self, agent_id, message="boom", **more):
        return self.post("/errors", agent_id=agent_id, message=message, **more)

    def rule(self, url, condition="agent_error", expect=201, **more):
        rule = {"name": "watch", "condition": condition, "webhook_url": url} | more
        return self.post("/alerts", expect, **rule)

    def index(self, name, content, source_type="prd", expect=200, **more):
        document = {"source_type": source_type, "source_name": name, "content": content}
        return self.post("/embeddings/index", expect, **document | more)

    async def find(self, question, field="source_name", **more):
        return [it[field] for it in await self.get("/embeddings/search", q=question, **more)]

    def skill(self, name="deploy", expect=201, **more):
        skill = {"name": name, "description": f"About {name}", "content": "Steps"} | more
        return self.post("/skills", expect, **skill)

    async def head(self):
        return (await self.get("/server/info"))["head"]

    async def as_role(self, role, **more):
        issued = await self.post("/keys", 201, **{"label": role, "role": role} | more)
        return Api(self.client, issued["key"])

    async def get_owner(self):
        return (await self.get("/whoami"))["owner"]

    def hook(self, payload, client="claude-code", expect=200, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.request("POST", f"/hooks/{client}", expect, headers, json=payload)

    async def export(self, signal, body):
        async with self.client.post(f"/v1/{signal}", json=body, headers=self.headers) as reply:
            assert reply.status == 200, await reply.text()
            return await reply.json()

    async def named(self):
        return {it["name"]: it for it in await self.get("/agents")}

    async def calls(self, agent):
        """Oldest first."""
        return (await self.get(f"/agents/{agent['id']}/tool-calls", limit=1000))[::-1]
