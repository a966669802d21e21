// An agent on the official ACP SDK. It knows `edit`, `slow`, `cancels` and `history`, and echoes the rest.
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";

const sessions = new Map();

async function prompt({ params: { sessionId, prompt }, client }) {
  const session = sessions.get(sessionId);
  if (!session) throw acp.RequestError.resourceNotFound(sessionId);
  const update = (update) => client.notify("session/update", { sessionId, update });
  const say = (text) => update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
  const text = prompt[0].text ?? "";
  session.history.push(text);

  if (text === "slow") {
    const cancelled = new Promise((resolve) => (session.cancel = resolve));
    await say("waiting");
    await cancelled;
    session.cancels++;
    return { stopReason: "cancelled" };
  } else if (text === "edit") {
    await update({ sessionUpdate: "tool_call", toolCallId: "t", title: "Edit notes.txt" });
    const options = [
      { optionId: "go", name: "Go ahead", kind: "allow_once" },
      { optionId: "stop", name: "Stop", kind: "reject_once" },
    ];
    const { outcome } = await client.request("session/request_permission", { sessionId, options, toolCall: { toolCallId: "t" } });
    if (outcome.outcome === "cancelled") return { stopReason: "cancelled" };
    await say(`chose ${outcome.optionId}`);
  } else if (text === "cancels") {
    await say(`${session.cancels}`);
  } else if (text === "history") {
    await say(session.history.join(","));
  } else if (text === "token") {
    await say(process.env.TIELINE_GATEWAY_TOKEN ?? "none");
  } else {
    for (const word of text.split(/(?<= )/)) await say(word);
  }
  return { stopReason: "end_turn" };
}

acp
  .agent({ name: "notes" })
  .onRequest("initialize", () => ({ protocolVersion: 1, agentInfo: { name: "notes", version: "1.0.0" } }))
  .onRequest("session/new", () => {
    const sessionId = crypto.randomUUID();
    sessions.set(sessionId, { history: [], cancels: 0 });
    return { sessionId };
  })
  .onRequest("session/prompt", prompt)
  .onNotification("session/cancel", ({ params }) => sessions.get(params.sessionId)?.cancel?.())
  .connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
