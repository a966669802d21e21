// An agent on the official JavaScript SDK, on JSON-RPC and HTTP+JSON. Usage: a2a-agent.mjs PORT
import { AgentCard, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { UserBuilder, agentCardHandler, jsonRpcHandler, restHandler } from "@a2a-js/sdk/server/express";
import express from "express";

const port = process.argv[2];
const url = `http://127.0.0.1:${port}`;
const card = AgentCard.fromJSON({
  name: "javascript",
  description: "Echoes a message",
  version: "1.0.0",
  supportedInterfaces: [
    { url: `${url}/rpc`, protocolBinding: "JSONRPC", protocolVersion: "1.0" },
    { url: `${url}/rest`, protocolBinding: "HTTP+JSON", protocolVersion: "1.0" },
  ],
  capabilities: { streaming: true, pushNotifications: true },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [{ id: "echo", name: "Echo", description: "Returns the text", tags: ["test"] }],
});

const running = new Map();
const status = (state) => ({ state: `TASK_STATE_${state}`, timestamp: new Date().toISOString() });
const report = (bus, ids, state) =>
  bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ ...ids, status: status(state) })));

const executor = {
  async execute({ taskId, contextId, task, userMessage }, bus) {
    const ids = { taskId, contextId };
    const text = userMessage.parts[0]?.content?.value ?? "";
    const fresh = { ...Task.fromJSON({ id: taskId, contextId, status: status("SUBMITTED") }), history: [userMessage] };
    bus.publish(AgentEvent.task(task ?? fresh));
    report(bus, ids, "WORKING");
    if (text === "ask") {
      report(bus, ids, "INPUT_REQUIRED");
    } else if (text.startsWith("sleep")) {
      await new Promise((stop) => running.set(taskId, { contextId, stop }));
    } else {
      const artifact = { artifactId: "echo", parts: [{ text }] };
      bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ ...ids, artifact })));
      report(bus, ids, "COMPLETED");
    }
  },
  async cancelTask(taskId, bus) {
    const { contextId, stop } = running.get(taskId) ?? {};
    report(bus, { taskId, contextId }, "CANCELED");
    stop?.();
  },
};

const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
const options = { requestHandler, userBuilder: UserBuilder.noAuthentication };
express()
  .use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }))
  .use("/rpc", jsonRpcHandler(options))
  .use("/rest", restHandler(options))
  .listen(port, "127.0.0.1");
