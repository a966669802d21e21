// The TypeScript SDK as a client of the fixture agent.
// Usage: client.mjs VERSION (ws://… | COMMAND…)
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";
import * as v1 from "@agentclientprotocol/sdk";
import * as v2 from "@agentclientprotocol/sdk/experimental/v2";
import { createWebSocketStream } from "@agentclientprotocol/sdk/experimental/ws-client";
import { WebSocket } from "ws";

const [version, target, ...args] = process.argv.slice(2);
const isV2 = version === "2";
const acp = isV2 ? v2 : v1;

// The SDK only logs a notification that it cannot read.
console.error = (...complaint) => {
  console.log("the SDK complains:", ...complaint);
  process.exit(1);
};

function connect() {
  if (target.startsWith("ws:")) return createWebSocketStream(target, { WebSocket });
  const child = spawn(target, args, { stdio: ["pipe", "pipe", "inherit"] });
  return acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
}

let updates = [];
let onUpdate = () => {};
const textOf = (kind) =>
  updates.filter((it) => it.sessionUpdate === kind).flatMap((it) => it.content).map((it) => it.text ?? "").join("");

await acp
  .client({ name: "typescript" })
  .onRequest("session/request_permission", ({ params }) => {
    const call = isV2 ? params.subject.toolCall : params.toolCall;
    assert.equal(call.content[0].type, "diff");
    const { optionId } = params.options.find((option) => option.kind === "allow_once");
    return { outcome: { outcome: "selected", optionId } };
  })
  .onRequest("elicitation/create", () => ({ action: "accept", content: { name: "Ada" } }))
  .onNotification("session/update", ({ params }) => {
    updates.push(params.update);
    onUpdate(params.update);
  })
  .connectWith(connect(), async (agent) => {
    const elicitation = { form: {} };
    const session = { notices: {}, compaction: {}, configOptions: { boolean: {} } };
    const hello = isV2
      ? { info: { name: "typescript", version: "1" }, capabilities: { elicitation } }
      : { clientCapabilities: { elicitation, session, plan: {}, subagents: {} } };
    const { protocolVersion } = await agent.request("initialize", { protocolVersion: +version, ...hello });
    assert.equal(protocolVersion, +version);
    const setup = { cwd: process.cwd(), mcpServers: [] };
    const { sessionId, configOptions } = await agent.request("session/new", setup);
    assert.equal(configOptions.length, isV2 ? 3 : 2);

    async function turn(text) {
      updates = [];
      const idle = new Promise((resolve) => {
        onUpdate = (update) => {
          if (update.content?.text === "waiting") agent.notify("session/cancel", { sessionId });
          const isHelpers = updates.findLast((it) => it.sessionUpdate === "subagent_update")?.state.state === "running";
          if (update.state === "idle" && !isHelpers) resolve(update);
        };
      });
      const response = await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
      return [(isV2 ? await idle : response).stopReason, textOf("agent_message_chunk")];
    }

    assert.deepEqual(await turn("chunks 500"), ["end_turn", "token ".repeat(500)]);
    assert.deepEqual(await turn("edit"), ["end_turn", "allowed"]);
    assert.deepEqual(await turn("form"), ["end_turn", '["accept",{"name":"Ada"}]']);
    assert.deepEqual(await turn("slow"), ["cancelled", "waiting"]);
    await agent.request("session/set_config_option", { sessionId, configId: "fast", type: "boolean", value: true });
    assert.deepEqual(await turn("settings"), ["end_turn", '["ask","small",true]']);
    await turn("tour");
    assert.equal(new Set(updates.map((it) => it.sessionUpdate)).size, isV2 ? 23 : 19);

    await agent.request("session/close", { sessionId });
    const { sessions } = await agent.request("session/list", {});
    assert.equal(sessions.find((it) => it.sessionId === sessionId).title, "A tour");
    updates = [];
    await (isV2
      ? agent.request("session/resume", { ...setup, sessionId, replayFrom: { type: "start" } })
      : agent.request("session/load", { ...setup, sessionId }));
    assert.ok(textOf("agent_message_chunk").startsWith("token ".repeat(500) + "allowed"));
    assert.ok(textOf(isV2 ? "user_message" : "user_message_chunk").startsWith("chunks 500edit"));
    await agent.request("session/delete", { sessionId });
  });
process.exit(0);
