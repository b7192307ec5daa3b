// An agent's day through the TypeScript SDK. Prints what it read back, as JSON.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, key] = process.argv.slice(2);
const transport = new StreamableHTTPClientTransport(new URL(url), {
  requestInit: { headers: { Authorization: `Bearer ${key}` } },
});
const client = new Client({ name: "report", version: "1" });
const faults = [];
client.onerror = (error) => faults.push(String(error));

async function call(name, given) {
  const result = await client.callTool({ name, arguments: given });
  if (result.isError) throw new Error(result.content[0].text);
  return JSON.parse(result.content[0].text);
}

await client.connect(transport);
const { tools } = await client.listTools();
const { id: agent_id } = await call("register_agent", { name: "builder" });
// JavaScript cuts strings by code unit, which leaves half of the emoji.
await call("post_status", { agent_id, state: "running", message: "Compiling 🙂".slice(0, -1) });
await call("post_error", { agent_id, message: "The linker failed" });
const agents = await call("list_agents");
const activity = await call("get_agent_activity", { agent_id });
console.log(JSON.stringify({ tools: tools.map((it) => it.name), agents, activity, faults }));
await client.close();
