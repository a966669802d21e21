// Stands in for a model's provider: one answer in the Responses API, and 404 for the rest.
// Usage: model.mjs PORT
import { createServer } from "node:http";

const text = "Hello from the stub.";
const item = { type: "message", id: "message", role: "assistant", content: [] };
const events = [
  { type: "response.created", response: { id: "response" } },
  { type: "response.output_item.added", output_index: 0, item },
  { type: "response.output_text.delta", item_id: item.id, output_index: 0, content_index: 0, delta: text },
  { type: "response.output_item.done", output_index: 0, item: { ...item, content: [{ type: "output_text", text }] } },
  { type: "response.completed", response: { id: "response", usage: { input_tokens: 1, output_tokens: 1, total_tokens: 2 } } },
];

createServer((request, response) => {
  request.resume().on("end", () => {
    if (!request.url.endsWith("/v1/responses")) return response.writeHead(404).end();
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""));
  });
}).listen(process.argv[2], "127.0.0.1");
