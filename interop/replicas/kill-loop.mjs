// Notes all that callers are told while replicas die, and holds the servers to it.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { Retryable, a2a, kill, mcp, message, only, pool, shell, start } from "./callers.mjs";

const option = (value) => ({ type: "string", default: value });
const { values } = parseArgs({ options: { tasks: option("10000"), seed: option("1") } });
const [TASKS, WIDTH, CHUNKS, PATIENCE] = [+values.tasks, 32, 6, 120_000];

let seed = +values.seed;
const below = (bound) => (seed = (seed * 48271) % 2147483647) % bound;

const tally = {};
const count = (what) => (tally[what] = (tally[what] ?? 0) + 1);
/** The terminal state of every acknowledged task, and for A2A its chunks. */
const ends = { a2a: new Map(), mcp: new Map() };

async function retrying(work) {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof Retryable)) throw error;
      count("retried requests");
      await sleep(100);
    }
  }
}

async function inTime(what, work) {
  const timer = setTimeout(() => assert.fail(`${what} is stranded`), PATIENCE);
  await work.finally(() => clearTimeout(timer));
}

function ended(protocol, id, end) {
  const earlier = ends[protocol].get(id);
  if (earlier) assert.deepEqual(end, earlier, `task ${id} has two ends`);
  else count(`${protocol} ${end.state}`);
  ends[protocol].set(id, end);
}

const isTerminal = (state) => /COMPLETED|FAILED|CANCELED|REJECTED/.test(state);
const chunksOf = (artifacts = []) => artifacts.flatMap((it) => it.parts).map((part) => parseInt(part.text));

/** One follower of an A2A task. Each chunk is its own number. */
class Follower {
  chunks = 0;

  snapshot(task) {
    const chunks = chunksOf(task.artifacts);
    assert.deepEqual(chunks, [...chunks.keys()], `task ${task.id} has a gap or a repeat`);
    assert.ok(chunks.length >= this.chunks, `task ${task.id} has lost a chunk`);
    Object.assign(this, { id: task.id, chunks: chunks.length });
    this.status(task.status);
  }

  status({ state }) {
    if (!isTerminal(state)) return;
    if (state.endsWith("COMPLETED")) assert.equal(this.chunks, CHUNKS, `task ${this.id} is incomplete`);
    ended("a2a", this.id, { state, chunks: this.chunks });
    this.isOver = true;
  }

  async read(events, onSnapshot) {
    for await (const { task, artifactUpdate, statusUpdate } of events) {
      assert.ok(!this.isOver, `task ${this.id} goes on after its end`);
      if (task) this.snapshot(task), onSnapshot?.();
      if (statusUpdate) this.status(statusUpdate.status);
      for (const chunk of artifactUpdate ? chunksOf([artifactUpdate.artifact]) : []) {
        assert.equal(chunk, this.chunks++, `a follower of ${this.id} misses or repeats a chunk`);
        count("streamed chunks");
      }
    }
  }

  async follow(id) {
    while (!this.isOver) {
      count("subscriptions");
      await retrying(() =>
        this.read(a2a("SubscribeToTask", { id })).catch(async (error) => {
          // A task that has ended cannot be subscribed to.
          if (!error.message.includes('"code":-32004')) throw error;
          this.snapshot(await only(a2a("GetTask", { id })));
        }),
      );
    }
  }
}

async function a2aTask(number) {
  const [sender, others] = [new Follower(), []];
  const join = () => {
    if (number % 4 === 0) others.push(new Follower().follow(sender.id));
    // A cancel races the task's own end.
    if (number % 25 === 0) others.push(cancel(sender.id, below(100)));
  };
  const send = () => sender.read(a2a("SendStreamingMessage", message(`chunks ${CHUNKS} ${5 + below(20)}`)), join);
  while (!sender.id) await retrying(() => sender.id ?? send());
  await Promise.all([sender.follow(sender.id), ...others]);
}

async function cancel(id, delay) {
  await sleep(delay);
  const task = await retrying(() => only(a2a("CancelTask", { id }))).catch((error) => {
    if (!error.message.includes('"code":-32002')) throw error;
  });
  if (task) new Follower().snapshot(task);
}

async function mcpTask(number) {
  const call = { name: "slow_compute", arguments: { seconds: below(150) / 1000, label: `${number}` } };
  const { taskId } = await retrying(() => mcp("tools/call", call));
  for (;;) {
    await sleep(150);
    const { status, result } = await retrying(() => mcp("tasks/get", { taskId }));
    if (status === "working") continue;
    if (status === "completed") assert.equal(result.content[0].text, `Computed ${number}`);
    return ended("mcp", taskId, { state: status });
  }
}

/** Whichever replica finds a dead one's work decides: the first fails it, the others run it again. */
async function replica(protocol, number) {
  const options = ["--lease-ms", "2000", "--reruns", number === 1 ? "0" : "2"];
  for (;;) {
    const child = await start(protocol, number, process.env.POSTGRES_URL, ...options);
    if (child) return { protocol, number, child };
    await sleep(200);
  }
}

let isBusy = true;
const replicas = await Promise.all(["mcp", "a2a"].flatMap((it) => [1, 2, 3].map((number) => replica(it, number))));

async function killReplicas() {
  while ((await sleep(200 + below(1600)), isBusy)) {
    const at = below(replicas.length);
    const { protocol, number, child } = replicas[at];
    await kill(child);
    count("kills");
    replicas[at] = await replica(protocol, number);
  }
}

async function crashDatabase() {
  while (ends.a2a.size + ends.mcp.size < TASKS / 2) await sleep(50);
  await shell("stop_postgres");
  await sleep(3000);
  await shell("resume_postgres");
  count("database crashes");
}

const began = Date.now();
const mayhem = Promise.all([killReplicas(), crashDatabase()]);
await Promise.all([a2aTask, mcpTask].map((task) => pool(TASKS, WIDTH, (it) => inTime(`${task.name} ${it}`, task(it)))));
isBusy = false;
await mayhem;

// Tasks whose acknowledgement was lost must end as well.
const unfinished = "select count(*) from tieline_records where not finished and encode(kind, 'escape') like '%.task%'";
await inTime("a task that nobody follows", (async () => {
  while ((await shell("sql", unfinished)) !== "0") await sleep(500);
})());

const [a2aIds, mcpIds] = [[...ends.a2a.keys()], [...ends.mcp.keys()]];
assert.deepEqual([a2aIds.length, mcpIds.length], [TASKS, TASKS]);
await pool(TASKS, WIDTH, async (at) => {
  const last = new Follower();
  last.snapshot(await retrying(() => only(a2a("GetTask", { id: a2aIds[at] }))));
  assert.ok(last.isOver, `task ${last.id} has come back to life`);
  const { status } = await retrying(() => mcp("tasks/get", { taskId: mcpIds[at] }));
  ended("mcp", mcpIds[at], { state: status });
});
assert.ok(tally["a2a TASK_STATE_FAILED"] || tally["mcp failed"], "no kill met a running task");

console.log(`ok: each of ${2 * TASKS} tasks has one end, and no follower missed or repeated a chunk`);
console.log(Object.fromEntries(Object.entries(tally).sort()), `${Math.round((Date.now() - began) / 1000)} s`);
process.exit(0);
