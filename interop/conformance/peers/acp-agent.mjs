// An agent on the official TypeScript SDK, in version 1. It knows `slow`, and echoes anything else.
import { Readable, Writable } from "node:stream";
import { RequestError, agent, ndJsonStream } from "@agentclientprotocol/sdk";

const sessions = new Map();

agent({ name: "typescript" })
  .onRequest("initialize", () => ({ protocolVersion: 1, agentInfo: { name: "typescript", version: "1" } }))
  .onRequest("session/new", () => {
    const sessionId = crypto.randomUUID();
    sessions.set(sessionId, {});
    return { sessionId };
  })
  .onNotification("session/cancel", ({ params }) => sessions.get(params.sessionId)?.cancel?.())
  .onRequest("session/prompt", async ({ params: { sessionId, prompt }, client }) => {
    const session = sessions.get(sessionId);
    if (!session) throw RequestError.resourceNotFound(sessionId);
    if (prompt[0].text === "slow") return new Promise((end) => (session.cancel = () => end({ stopReason: "cancelled" })));
    await client.notify("session/update", { sessionId, update: { sessionUpdate: "agent_message_chunk", content: prompt[0] } });
    return { stopReason: "end_turn" };
  })
  .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
