// The official JavaScript client against the fixture agent, on each binding.
import assert from "node:assert/strict";
import { createPrivateKey, createPublicKey, randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import * as a2a from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";
import { GrpcTransportFactory } from "@a2a-js/sdk/client/grpc";

const [open, secured] = process.argv.slice(2);
const { TaskState: State } = a2a;
// Cards are signed and verified as JSON: given its own type, the SDK overlooks their security schemes.
const verify = a2a.verifyAgentCardSignature(async () => createPublicKey(readFileSync("public.pem")));

const say = (text, members = {}, configuration = {}) =>
  a2a.SendMessageRequest.fromJSON({
    message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }], ...members },
    configuration,
  });
const textOf = (artifact) => artifact.parts.map((part) => part.content.value).join("");

async function tasks(client, contextId) {
  const parts = [{ raw: "AP8=", mediaType: "image/png" }, { data: { n: [1, null] } }];
  const echo = await client.sendMessage(say("", { parts }));
  assert.equal(echo.status.state, State.TASK_STATE_COMPLETED);
  assert.deepEqual(a2a.Artifact.toJSON(echo.artifacts[0]).parts, parts);
  assert.deepEqual(await client.getTask(a2a.GetTaskRequest.fromJSON({ id: echo.id })), echo);
  assert.equal(textOf(await client.sendMessage(say("reply"))), "a direct answer");

  const events = (await Array.fromAsync(client.sendMessageStream(say("chunks 2", { contextId })))).map((it) => it.payload);
  assert.deepEqual(events.map((it) => it.$case), ["task", "artifactUpdate", "artifactUpdate", "statusUpdate"]);
  assert.equal(textOf(events[2].value.artifact), "1 ");

  const asked = await client.sendMessage(say("ask", { contextId }));
  assert.equal(asked.status.state, State.TASK_STATE_INPUT_REQUIRED);
  assert.equal(textOf((await client.sendMessage(say("yes", { taskId: asked.id }))).artifacts[0]), "yes");
  const page = await client.listTasks(a2a.ListTasksRequest.fromJSON({ contextId, pageSize: 1 }));
  assert.deepEqual([page.totalSize, page.tasks[0].id], [2, asked.id]);

  const { id } = await client.sendMessage(say("sleep 600000", {}, { returnImmediately: true }));
  await webhooks(client, id);
  const watching = client.resubscribeTask(a2a.SubscribeToTaskRequest.fromJSON({ id }));
  assert.equal((await watching.next()).value.payload.value.id, id);
  const cancel = a2a.CancelTaskRequest.fromJSON({ id });
  assert.equal((await client.cancelTask(cancel)).status.state, State.TASK_STATE_CANCELED);
  assert.equal((await Array.fromAsync(watching)).at(-1).payload.value.status.state, State.TASK_STATE_CANCELED);
  await assert.rejects(client.cancelTask(cancel), { name: "TaskNotCancelableError" });
  await assert.rejects(client.getTask(a2a.GetTaskRequest.fromJSON({ id: "nope" })), { name: "TaskNotFoundError" });
}

async function webhooks(client, taskId) {
  const wanted = a2a.TaskPushNotificationConfig.fromJSON({ taskId, id: "hook", url: "http://localhost:9/" });
  const name = { tenant: "", taskId, id: "hook" };
  const list = () => client.listTaskPushNotificationConfig(a2a.ListTaskPushNotificationConfigsRequest.fromJSON({ taskId }));
  assert.deepEqual(await client.createTaskPushNotificationConfig(wanted), wanted);
  assert.deepEqual(await client.getTaskPushNotificationConfig(name), wanted);
  assert.deepEqual((await list()).configs, [wanted]);
  await client.deleteTaskPushNotificationConfig(name);
  assert.deepEqual((await list()).configs, []);
}

for (const Transport of [JsonRpcTransportFactory, RestTransportFactory, GrpcTransportFactory]) {
  const factory = new ClientFactory({ transports: [new Transport()] });
  await tasks(await factory.createFromUrl(open), Transport.name);
  const client = await factory.createFromUrl(secured);
  const card = await client.getAgentCard({ serviceParameters: { authorization: "Bearer secret" } });
  assert.ok(card.skills.some((skill) => skill.id === "extra"));
  await verify(a2a.AgentCard.toJSON(card));
  console.log(`ok: the JavaScript client on ${new Transport().protocolName}`);
}

const response = await fetch(`${secured}/.well-known/agent-card.json`);
const card = await response.json();
await verify(card);
card.supportedInterfaces[0].url += "x";
console.debug = () => {};
await assert.rejects(verify(card));
const sign = a2a.generateAgentCardSignature(createPrivateKey(readFileSync("key.pem")), { alg: "ES256", kid: "fixture", typ: "JOSE" });
writeFileSync("signed-by-js.json", JSON.stringify(await sign({ ...card, signatures: [] })));
process.exit();
