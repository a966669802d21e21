// The official TypeScript clients use the fixture server, on every transport and in both eras.
// Usage: client.mjs SERVER_PROGRAM URL
import assert from "node:assert/strict";
import { Client, SSEClientTransport, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport as OldSse } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport as OldStdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as OldHttp } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import * as old from "@modelcontextprotocol/sdk/types.js";

const [command, address] = process.argv.slice(2);
const url = new URL(address);
const program = { command, args: ["stdio"] };
const info = { name: "typescript", version: "1" };
const capabilities = { elicitation: { form: {} }, sampling: {}, roots: {} };
const WATCHED = "test://watched-resource";

const schemas = {
  "elicitation/create": old.ElicitRequestSchema,
  "sampling/createMessage": old.CreateMessageRequestSchema,
  "roots/list": old.ListRootsRequestSchema,
  "notifications/tools/list_changed": old.ToolListChangedNotificationSchema,
  "notifications/resources/updated": old.ResourceUpdatedNotificationSchema,
};

async function check(label, era, transport) {
  const isOld = era === "1.x";
  const mode = era === "modern" ? "auto" : "legacy";
  const client = isOld ? new OldClient(info, { capabilities }) : new Client(info, { capabilities, versionNegotiation: { mode } });
  const named = (method) => (isOld ? schemas[method] : method);
  const answer = (method, result) => client.setRequestHandler(named(method), async () => result);
  const heard = (method) => new Promise((resolve) => client.setNotificationHandler(named(method), resolve));
  const call = (name, args = {}, options) =>
    isOld ? client.callTool({ name, arguments: args }, undefined, options) : client.callTool({ name, arguments: args }, options);
  const text = async (...args) => (await call(...args)).content[0].text;

  answer("elicitation/create", { action: "accept", content: { name: "Ada", color: "green" } });
  answer("sampling/createMessage", { role: "assistant", model: "m", content: { type: "text", text: "Hi" } });
  answer("roots/list", { roots: [{ uri: "file:///work" }] });
  await client.connect(transport);
  if (!isOld) assert.equal(client.getNegotiatedProtocolVersion(), era === "modern" ? "2026-07-28" : "2025-11-25");

  assert.ok((await client.listTools()).tools.some(({ name }) => name === "add"));
  assert.deepEqual((await call("add", { a: 1, b: 2 })).structuredContent, { sum: 3 });
  assert.match(await text("add", { a: 1, b: "two" }), /`b`/);
  assert.equal(await text("test_custom_header", { region: "Zürich" }), "Zürich");
  assert.equal(await text("test_input_required_result_multi_round"), "Ada likes green");
  assert.equal(await text("test_input_required_result_multiple_inputs"), "Hi Ada. Roots: file:///work");
  assert.equal(await text("test_reconnection"), "Reconnected");

  const reports = [];
  await call("test_tool_with_progress", {}, { onprogress: ({ progress }) => reports.push(progress) });
  assert.deepEqual(reports, [0, 50, 100]);

  assert.match((await client.readResource({ uri: "test://template/7/data" })).contents[0].text, /ID: 7/);
  await assert.rejects(client.readResource({ uri: "test://absent" }));
  const name = "test_prompt_with_arguments";
  assert.match((await client.getPrompt({ name, arguments: { arg1: "a", arg2: "b" } })).messages[0].content.text, /arg2='b'/);
  const { completion } = await client.complete({ ref: { type: "ref/prompt", name }, argument: { name: "arg1", value: "pari" } });
  assert.deepEqual(completion.values, ["paris"]);

  const changes = [heard("notifications/tools/list_changed"), heard("notifications/resources/updated")];
  if (era === "modern") await client.listen({ toolsListChanged: true, resourceSubscriptions: [WATCHED] });
  else await client.subscribeResource({ uri: WATCHED });
  await call("test_trigger_tool_change");
  await call("test_trigger_resource_change");
  assert.equal((await Promise.all(changes))[1].params.uri, WATCHED);

  await client.close();
  console.log(`ok TypeScript ${era} ${label}`);
}

setTimeout(() => assert.fail("timed out"), 120_000).unref();
for (const era of ["modern", "legacy"]) {
  await check("stdio", era, new StdioClientTransport(program));
  await check("HTTP", era, new StreamableHTTPClientTransport(url));
}
await check("HTTP+SSE", "legacy", new SSEClientTransport(url));
await check("stdio", "1.x", new OldStdio(program));
await check("HTTP", "1.x", new OldHttp(url));
await check("HTTP+SSE", "1.x", new OldSse(url));
