// Opens the report and the sequence diagram in Chromium. Usage: pages.mjs BROWSER PAGES SCREENSHOTS
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [executablePath, pages, screenshots] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });

async function open(name, check) {
  const page = await browser.newPage({ viewport: { width: 1200, height: 900 } });
  const requests = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(`file://${pages}/${name}.html`);
  await check(page);
  assert.equal(requests.length, 1, "the page is one file");
  assert.equal(await page.evaluate(() => window.hacked), undefined);
  assert.equal(await page.locator("img, script").count(), 0, "a peer's text stays text");
  await page.screenshot({ path: `${screenshots}/${name}.png` });
  await page.setViewportSize({ width: 400, height: 800 });
  await page.emulateMedia({ colorScheme: "dark" });
  await page.screenshot({ path: `${screenshots}/${name}-narrow.png` });
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "it fits a narrow screen");
  console.log(`ok ${name}.html`);
}

await open("report", async (page) => {
  assert.match(await page.title(), /^MCP: <b>bold<\/b>/);
  assert.equal(await page.locator(".verdict").innerText(), "Failed");
  const noise = page.locator('[id="jsonrpc.frame.json"]');
  assert.match(await noise.innerText(), /listing tools <\/title><\/pre><img/);
  assert.match(await noise.locator("a").getAttribute("href"), /^https:/);

  const warning = page.locator('[id="mcp.schema.boolean"]');
  assert.equal(await warning.getByText("Fix:").isVisible(), false);
  await warning.locator("summary").click();
  assert.ok(await warning.getByText("Fix:").isVisible());

  assert.equal(await page.locator(".check.skip:visible").count(), 0);
  await page.check("#show-skip");
  assert.ok((await page.locator(".check.skip:visible").count()) > 0);
  await page.uncheck("#show-pass");
  assert.equal(await page.locator(".check.pass:visible").count(), 0);
  await page.evaluate(() => scrollTo(0, 0));
});

await open("trace", async (page) => {
  const lanes = page.locator(".lanes b");
  assert.deepEqual(await lanes.allInnerTexts(), ["tieline", "<b>bold</b>", "echo-service"]);

  // An arrow runs from the middle of one lane to the middle of the other.
  const middle = async (index) => lanes.nth(index).boundingBox().then(({ x, width }) => x + width / 2);
  const prompt = page.locator(".arrow.right", { hasText: "session/prompt" });
  const { x, width } = await prompt.boundingBox();
  assert.ok(Math.abs(x - (await middle(0))) < 3 && Math.abs(x + width - (await middle(2))) < 3);

  assert.match(await page.locator(".arrow.left", { hasText: "result of tools/call" }).innerText(), /\d ms/);
  assert.match(await page.locator(".arrow", { hasText: "agent_message_chunk" }).innerText(), /× 3/);
  await page.check("#only-faults");
  assert.equal(await prompt.isVisible(), false);
  assert.match(await page.locator(".fault.fail").first().innerText(), /jsonrpc\.frame\.json/);
  await page.uncheck("#only-faults");
  await prompt.click();
  assert.match(await page.locator("details[open] pre").innerText(), /"method":"session\/prompt"/);
});

await browser.close();
