// An agent on the TypeScript SDK, for both versions. It knows `edit`, `slow` and, on v1, `work`.
import { Readable, Writable } from "node:stream";
import * as v1 from "@agentclientprotocol/sdk";
import * as v2 from "@agentclientprotocol/sdk/experimental/v2";

const sessionId = "only";
const history = [];
let cwd, cancel;

const notify = (client, update) => client.notify("session/update", { sessionId, update });
const record = (client, update) => (history.push(update), notify(client, update));
const block = (text) => ({ type: "text", text });

async function work(client, text, isV2) {
  const messageId = crypto.randomUUID();
  const say = (text) => record(client, { sessionUpdate: "agent_message_chunk", messageId, content: block(text) });
  if (text === "slow") {
    const cancelled = new Promise((resolve) => (cancel = resolve));
    await say("waiting");
    await cancelled;
    return "cancelled";
  }
  if (text === "edit") {
    const toolCall = { toolCallId: "t", title: "Edit" };
    await record(client, { sessionUpdate: isV2 ? "tool_call_update" : "tool_call", ...toolCall });
    const about = isV2 ? { title: "Edit?", subject: { type: "tool_call", toolCall } } : { toolCall };
    const options = [{ optionId: "yes", name: "Yes", kind: "allow_once" }];
    const { outcome } = await client.request("session/request_permission", { sessionId, options, ...about });
    await record(client, { sessionUpdate: "tool_call_update", toolCallId: "t", status: "completed" });
    text = outcome.optionId;
  } else if (text === "work") {
    await client.request("fs/write_text_file", { sessionId, path: `${cwd}/a.txt`, content: "a" });
    const { content } = await client.request("fs/read_text_file", { sessionId, path: `${cwd}/a.txt` });
    const terminal = { sessionId, ...(await client.request("terminal/create", { sessionId, command: "cat", args: ["a.txt"] })) };
    const { exitCode } = await client.request("terminal/wait_for_exit", terminal);
    const { output } = await client.request("terminal/output", terminal);
    await client.request("terminal/release", terminal);
    text = `${content} ${output} ${exitCode}`;
  }
  for (const letter of text) await say(letter);
  return "end_turn";
}

async function replay(client) {
  for (const update of history) await notify(client, update);
}

const shared = (acp) =>
  acp
    .agent({ name: "typescript" })
    .onRequest("session/new", ({ params }) => ((cwd = params.cwd), { sessionId }))
    .onRequest("session/close", () => ({}))
    .onNotification("session/cancel", () => cancel?.());

const first = shared(v1)
  .onRequest("initialize", () => ({ protocolVersion: 1, agentCapabilities: { loadSession: true } }))
  .onRequest("session/load", async ({ client }) => (await replay(client), {}))
  .onRequest("session/prompt", async ({ params: { prompt: [content] }, client }) => {
    history.push({ sessionUpdate: "user_message_chunk", content });
    return { stopReason: await work(client, content.text, false) };
  });

const state = (client, state, more) => notify(client, { sessionUpdate: "state_update", state, ...more });
const second = shared(v2)
  .onRequest("initialize", () => ({
    protocolVersion: 2,
    info: { name: "typescript", version: "1" },
    capabilities: { session: {} },
  }))
  .onRequest("session/list", () => ({ sessions: [] }))
  .onRequest("session/resume", async ({ client }) => {
    await replay(client);
    await notify(client, { sessionUpdate: "replay_complete" });
    await state(client, "idle");
    return {};
  })
  .onRequest("session/prompt", ({ params: { prompt }, client }) => {
    const messageId = crypto.randomUUID();
    setTimeout(async () => {
      await record(client, { sessionUpdate: "user_message", messageId, content: prompt });
      await state(client, "running");
      await state(client, "idle", { stopReason: await work(client, prompt[0].text, true) });
    });
    return { messageId };
  });

const stream = v1.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin));
v2.agentProtocolRouter().withV1(first).withV2(second).connect(stream);
