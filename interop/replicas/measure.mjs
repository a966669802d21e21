// Prints one Markdown row for each workload on each back end. Callers go straight to one replica.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { a2a, kill, mcp, message, only, pool, shell, start } from "./callers.mjs";

const { values } = parseArgs({ options: { tasks: { type: "string", default: "5000" } } });
const [TASKS, WIDTH, RUNS] = [+values.tasks, 32, 3];
const { POSTGRES_URL, POSTGRES_DIR, SCRATCH } = process.env;

const WORKLOADS = {
  "A2A, one artifact": async () => {
    const { task } = await only(a2a("SendMessage", message("A sentence of about the usual length."), 1));
    assert.equal(task.status.state, "TASK_STATE_COMPLETED");
  },
  "A2A, 10 chunks 20 ms apart": async () => {
    const { statusUpdate } = await only(a2a("SendStreamingMessage", message("chunks 10 20"), 1));
    assert.equal(statusUpdate.status.state, "TASK_STATE_COMPLETED");
  },
  "MCP, with its polls": async () => {
    let task = await mcp("tools/call", { name: "slow_compute", arguments: { seconds: 0, label: "x" } }, 1);
    do task = await mcp("tasks/get", { taskId: task.taskId }, 1);
    while (task.status === "working");
    assert.equal(task.status, "completed");
  },
};

/** In µs, with the children that have ended. */
function cpuOf(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  return fields.slice(11, 15).reduce((sum, ticks) => sum + ticks * 10_000, 0);
}

function databaseCpu() {
  const pid = readFileSync(`${POSTGRES_DIR}/data/postmaster.pid`, "utf8").split("\n")[0];
  const family = [pid, ...readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean)];
  try {
    return family.reduce((sum, it) => sum + cpuOf(it), 0);
  } catch {
    return databaseCpu(); // One of them has just ended.
  }
}

/** Statements, bytes of WAL and bytes of tables so far. */
async function databaseCounts() {
  const row = await shell("sql", `select (select sum(calls) from pg_stat_statements where toplevel),
    pg_current_wal_lsn() - '0/0', pg_database_size(current_database())`);
  return row.split("|").map(Number);
}

console.log("| Task | Back end | Tasks/s | Replica CPU, µs | Database CPU, µs | Statements | WAL, bytes | Tables, bytes |");
console.log("|---|---|---|---|---|---|---|---|");
for (const [name, task] of Object.entries(WORKLOADS)) {
  const protocol = name.slice(0, 3).toLowerCase();
  // Tasks that wait need more callers to keep a server busy.
  const [tasks, width] = name.includes("chunks") ? [TASKS / 5, 8 * WIDTH] : [TASKS, WIDTH];
  for (const store of ["memory", `sqlite:${SCRATCH}/${protocol}.db`, POSTGRES_URL]) {
    const child = await start(protocol, 1, store);
    await pool(tasks / 5, width, task);
    const readings = async () => [cpuOf(child.pid), ...(store === POSTGRES_URL ? [databaseCpu(), ...(await databaseCounts())] : [])];
    const [before, rates] = [await readings(), []];
    for (let run = 0; run < RUNS; run++) {
      const began = performance.now();
      await pool(tasks, width, task);
      rates.push((tasks * 1000) / (performance.now() - began));
    }
    const costs = (await readings()).map((after, at) => (after - before[at]) / (RUNS * tasks));
    const cells = [Math.max(...rates), ...costs].map((it) => +it.toPrecision(3));
    console.log(`| ${[name, store.split(":")[0], ...cells, "", "", "", ""].slice(0, 8).join(" | ")} |`);
    await kill(child);
  }
}
process.exit(0);
