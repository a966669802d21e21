// Judges the results that the official suite wrote with `-o`. The suite's own
// exit status passes a scenario in which nothing was checked; this does not.
//
// Usage: conformance-gate.mjs DIR [--expect COUNT] [--may-skip NAME,…]
//   --expect    how many scenarios must pass
//   --may-skip  scenarios that may end without a successful check
import { readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { parseArgs } from "node:util";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { expect: { type: "string" }, "may-skip": { type: "string", default: "" } },
});
const [root] = positionals;
const maySkip = values["may-skip"].split(",");
const reports = readdirSync(root, { recursive: true }).filter((path) => basename(path) === "checks.json");

const total = { passed: 0, failed: 0, skipped: 0, checks: 0 };
for (const report of reports.sort()) {
  const scenario = dirname(report).replace(/^server-/, "").replace(/-\d{4}-\d\d-\d\dT[\d-]+Z$/, "");
  const checks = JSON.parse(readFileSync(join(root, report), "utf8"));
  const faults = checks.filter(({ status }) => status === "FAILURE" || status === "WARNING");
  const successes = checks.filter(({ id, status }) => status === "SUCCESS" && id !== "wire-schema-valid");
  total.checks += successes.length;

  if (faults.length === 0 && successes.length > 0) {
    total.passed++;
  } else if (faults.length === 0 && maySkip.includes(scenario)) {
    total.skipped++;
  } else {
    total.failed++;
    console.log(`FAILED ${scenario}${faults.length === 0 ? ": no check succeeded" : ""}`);
    for (const { status, id, errorMessage, description } of faults) {
      console.log(`  ${status} ${id}: ${errorMessage ?? description}`);
    }
  }
}

console.log(
  `${basename(root)}: ${total.passed} passed with ${total.checks} successful checks, ` +
    `${total.failed} failed, ${total.skipped} skipped`,
);
const counted = values.expect === undefined ? total.passed > 0 : total.passed === Number(values.expect);
if (!counted) console.log(`expected ${values.expect ?? "some"} scenarios to pass`);
process.exit(total.failed === 0 && counted ? 0 : 1);
