// Waits, on one connection, for a skill to appear. Prints what the skill says.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";

const [url, key] = process.argv.slice(2);
const client = new Client({ name: "waiter", version: "1" });
const changed = new Promise((done) => client.setNotificationHandler(ToolListChangedNotificationSchema, done));
await client.connect(
  new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${key}` } } }),
);

await changed;
const { name } = (await client.listTools()).tools.at(-1);
console.log((await client.callTool({ name, arguments: {} })).content[0].text);
await client.close();
