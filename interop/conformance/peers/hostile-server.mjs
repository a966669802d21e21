// A careless MCP server, whose every text would run as a script if a page took it for markup.
import { createInterface } from "node:readline";

const markup = `</title></pre><img src=x onerror="window.hacked=1"><script>window.hacked=1</script>`;
const results = {
  initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: `<b>bold</b>`, version: markup } },
  ping: {},
  "tools/list": { tools: [{ name: "echo", inputSchema: { type: "object", properties: { [markup]: true } } }] },
  "tools/call": { content: [{ type: "text", text: markup }] },
};

for await (const line of createInterface({ input: process.stdin })) {
  try {
    const { id, method } = JSON.parse(line);
    const outcome = method in results ? { result: results[method] } : { error: { code: -32601, message: markup } };
    if (method === "tools/list") console.log(`listing tools ${markup}`);
    if (id !== undefined && method) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
  } catch {}
}
