// The fixtures as processes, and callers that share no code with them.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { Agent, request } from "node:http";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

const OVERLOADED = -31000;
const PROGRAMS = { mcp: "mcp-fixture-server", a2a: "a2a-fixture-agent" };
const PORTS = { mcp: 8100, a2a: 8200 };

/** Runs one of cluster.sh's functions, and gives what it prints. */
export async function shell(...command) {
  const { stdout } = await promisify(execFile)("bash", ["-c", '"$@"', "bash", ...command]);
  return stdout.trim();
}

const children = new Set();
process.on("exit", () => children.forEach((child) => child.kill("SIGKILL")));

/** Starts replica 1, 2 or 3 of a protocol. Gives null if it exits instead of listening. */
export async function start(protocol, number, store, ...options) {
  const port = PORTS[protocol] + number;
  const program = `${process.env.BIN}/${PROGRAMS[protocol]}`;
  const child = spawn(program, [`127.0.0.1:${port}`, "--store", store, ...options], { stdio: "ignore" });
  children.add(child.on("exit", () => children.delete(child)));
  while (children.has(child)) {
    const socket = connect(port, "127.0.0.1");
    const listens = await once(socket, "connect").then(() => true, () => false);
    socket.destroy();
    if (listens) return child;
    await sleep(20);
  }
  return null;
}

export async function kill(child) {
  if (!children.has(child)) throw new Error(`${child.spawnfile} has exited by itself`);
  child.kill("SIGKILL");
  await once(child, "exit");
}

/** A failure that a caller has to expect: a lost connection, or an error that says to retry. */
export class Retryable extends Error {}

const agent = new Agent({ keepAlive: true });

/** Posts a request, and yields its result or each result of its stream. */
async function* post(port, path, headers, method, params) {
  headers = { "content-type": "application/json", accept: "application/json, text/event-stream", ...headers };
  const sent = request({ agent, host: "127.0.0.1", port, path, method: "POST", headers });
  sent.on("error", () => {}).end(JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }));
  const outcome = (text) => {
    const { result, error } = JSON.parse(text);
    if (error) throw new (error.code === OVERLOADED ? Retryable : Error)(`${method}: ${text}`);
    return result;
  };
  try {
    const [response] = await once(sent, "response");
    const isStream = response.headers["content-type"]?.startsWith("text/event-stream");
    let text = "";
    for await (const piece of response.setEncoding("utf8")) {
      text += piece;
      if (!isStream) continue;
      const lines = text.split("\n");
      text = lines.pop();
      for (const line of lines) if (line.startsWith("data:")) yield outcome(line.slice(5));
    }
    if ([502, 503].includes(response.statusCode)) throw new Retryable(`status ${response.statusCode}`);
    if (!isStream) yield outcome(text);
  } catch (error) {
    throw ["ECONNRESET", "EPIPE"].includes(error.code) ? new Retryable(error.code) : error;
  }
}

export async function only(results) {
  return (await Array.fromAsync(results)).at(-1);
}

/** Replica 0 is nginx. */
export function a2a(method, params, replica = 0) {
  return post(PORTS.a2a + replica, "/", { "a2a-version": "1.0" }, method, params);
}

export function message(text) {
  return { message: { messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [{ text }] } };
}

export function mcp(method, params, replica = 0) {
  const revision = "2026-07-28";
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": revision,
    "io.modelcontextprotocol/clientCapabilities": { extensions: { "io.modelcontextprotocol/tasks": {} } },
  };
  const headers = { "mcp-protocol-version": revision, "mcp-method": method, "mcp-name": params.name ?? params.taskId };
  return only(post(PORTS.mcp + replica, "/mcp", headers, method, { ...params, _meta }));
}

/** Runs `work` on each number below `count`, `width` at a time. */
export async function pool(count, width, work) {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: width }, worker));
}
