// The official TypeScript MCP client talks to agent.mjs and to server-everything through the gateway.
// Usage: client.mjs URL TOKEN COMMAND…   (the command serves the same on stdio)
import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [url, token, command, ...args] = process.argv.slice(2);
const transports = {
  HTTP: () => new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { authorization: `Bearer ${token}` } } }),
  stdio: () => new StdioClientTransport({ command, args }),
};

async function converse(client) {
  let conversation;
  const say = async (message, options) => {
    const result = await client.callTool({ name: "notes", arguments: { message, conversation } }, options);
    conversation = result.structuredContent.conversation;
    return result.structuredContent.answer;
  };
  assert.equal(await say("hello there"), "hello there");

  for (const [answer, option] of [[{ action: "accept", content: { decision: "go" } }, "go"], [{ action: "decline" }, "stop"]]) {
    client.setRequestHandler("elicitation/create", async ({ params }) => {
      assert.match(params.message, /Edit notes\.txt/);
      return answer;
    });
    assert.equal(await say("edit"), `chose ${option}`);
  }

  const abort = new AbortController();
  const onprogress = ({ message }) => message === "waiting" && abort.abort();
  await assert.rejects(say("slow", { signal: abort.signal, onprogress }));
  assert.equal(await say("cancels"), "1");
  assert.equal(await say("history"), "hello there,edit,edit,slow,cancels,history");
}

async function useEverything(client) {
  const text = async (name, args, options) =>
    (await client.callTool({ name: `everything__${name}`, arguments: args }, options)).content.map((it) => it.text).join();
  assert.match(await text("echo", { message: "héllo" }), /héllo/);
  const reports = [];
  await text("trigger-long-running-operation", { duration: 0.6, steps: 3 }, { onprogress: (it) => reports.push(it.progress) });
  assert.deepEqual(reports.slice(0, 2), [1, 2]);
  client.setRequestHandler("elicitation/create", async () => ({ action: "accept", content: { name: "Ada" } }));
  assert.match(await text("trigger-elicitation-request", {}), /Ada/);
  client.setRequestHandler("sampling/createMessage", async () => ({ role: "assistant", model: "m", content: { type: "text", text: "Lisbon" } }));
  assert.match(await text("trigger-sampling-request", { prompt: "Where?" }), /Lisbon/);

  const [{ uri }] = (await client.listResources()).resources;
  assert.equal((await client.readResource({ uri })).contents[0].uri, uri);
  const prompt = await client.getPrompt({ name: "everything__args-prompt", arguments: { city: "Oslo" } });
  assert.match(prompt.messages[0].content.text, /Oslo/);
  const ref = { type: "ref/prompt", name: "everything__completable-prompt" };
  assert.deepEqual((await client.complete({ ref, argument: { name: "department", value: "E" } })).completion.values, ["Engineering"]);
}

for (const [name, transport] of Object.entries(transports)) {
  for (const [mode, revision] of [["auto", "2026-07-28"], ["legacy", "2025-11-25"]]) {
    const capabilities = { elicitation: { form: {} }, sampling: {} };
    const client = new Client({ name: "typescript", version: "1" }, { capabilities, versionNegotiation: { mode } });
    await client.connect(transport());
    assert.equal(client.getNegotiatedProtocolVersion(), revision);
    await converse(client);
    await useEverything(client);
    await client.close();
    console.log(`ok: the TypeScript MCP client on ${name} in ${revision}`);
  }
}
