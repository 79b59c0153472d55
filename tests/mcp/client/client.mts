// Calls each of Scout's tools through the official SDK. Usage: node client.mts SCOUT VERSION
// It runs in the project vox on the node laptop, which is paired with mini.

import assert from "node:assert/strict";
import process from "node:process";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

type Fields = Record<string, unknown>;

const [command, version] = process.argv.slice(2);
assert(command && version);
const mode = version < "2026-07-28" ? "legacy" : { pin: version };
const client = new Client({ name: "sdk", version: "1" }, { versionNegotiation: { mode } });
const announced = new Promise<unknown>((resolve) => {
  client.fallbackNotificationHandler = async ({ method, params }) => {
    if (method === "notifications/scout/reply") resolve(params?.["output"]);
  };
});
await client.connect(new StdioClientTransport({ command, args: ["mcp", "--notifications"] }));

const used = new Set<string>();

async function call(name: string, input: Fields = {}): Promise<Fields> {
  used.add(name);
  const { isError, content, structuredContent } = await client.callTool({ name, arguments: input });
  assert(!isError, JSON.stringify(content));
  assert(content[0]?.type === "text");
  assert.deepEqual(JSON.parse(content[0].text), structuredContent);
  return structuredContent as Fields;
}

async function gives(name: string, input: Fields, expected: Fields): Promise<void> {
  assert.partialDeepStrictEqual(await call(name, input), expected);
}

const { defaultSenderId: me } = await call("whoami");
await gives("hosts_list", {}, { hosts: [{ name: "laptop" }, { name: "mini", state: "online" }] });
await gives("agents_search", { query: "mini" }, { candidates: [{ label: "vox.node:mini" }] });
await gives("agents_resolve", { label: "vox.node:mini" }, { kind: "resolved" });
await gives("current_reply_context", {}, { active: false });

const remote = { to: "vox", on: "mini", harness: "echo" };
await gives("ask", { ...remote, body: "inline", wait: true }, { ok: true, output: "inline" });
const { flightId } = await call("ask", { ...remote, body: "later", replyMode: "notify" });
await gives("invocations_wait", { flightId }, { waitStatus: "completed", output: "later" });
assert.equal(await announced, "later");

const slow = { flightId: (await call("ask", { ...remote, harness: "gated", body: "x" }))["flightId"] };
const wait = client.callTool({ name: "invocations_wait", arguments: slow }, { timeout: 500 });
await assert.rejects(wait, /timed out/i);
await gives("invocations_get", slow, { terminal: false });
await gives("invocations_cancel", slow, { flight: { state: "cancelled" } });

const edit = { projectPath: ".", on: "mini", harness: "writer", body: "sent back", wait: true };
const edited = { flightId: ((await call("ask", edit))["ids"] as Fields)["flightId"] };
await gives("changes_diff", edited, { files: [{ path: "made" }], truncated: false });
await gives("changes_apply", edited, { paths: ["made"] });

const { messageId } = await call("messages_send", { targetLabel: "vox", body: "ping", senderId: "ci" });
await gives("messages_inbox", {}, { messages: [{ id: messageId, body: "ping", unread: true }] });
await gives("messages_reply", { replyToMessageId: messageId, body: "pong" }, { to: "ci.node:laptop" });
await call("messages_send", { channel: "ops", body: "up" });
await gives("messages_channel", { channel: "ops" }, { messages: [{ actorId: me, body: "up" }] });
const recorded = { status: "recorded", to: "operator.node:laptop" };
await gives("notify_operator", { message: "done" }, recorded);
await gives("consult_operator", { question: "Which?", defaultAction: "red" }, recorded);

const { tools } = await client.listTools();
assert.deepEqual(new Set(tools.map((tool) => tool.name)), used);
console.log(`${client.getNegotiatedProtocolVersion()}: ${tools.length} tools`);
await client.close();
