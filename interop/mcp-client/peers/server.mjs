// A server on the official TypeScript SDK, in both eras. Usage: server.mjs [PORT]
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { McpServer, acceptedContent, createMcpHandler, inputRequired } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const text = (text) => ({ content: [{ type: "text", text }] });

function build() {
  const server = new McpServer({ name: "typescript", version: "1.0.0" });
  const terms = z.object({ a: z.number(), b: z.number() });
  server.registerTool("add", { inputSchema: terms, outputSchema: z.object({ sum: z.number() }) }, ({ a, b }) => ({
    ...text(`${a + b}`),
    structuredContent: { sum: a + b },
  }));
  const region = z.string().meta({ "x-mcp-header": "Region" });
  server.registerTool("locate", { inputSchema: z.object({ region }) }, ({ region }) => text(region));
  server.registerTool("fail", {}, () => ({ ...text("out of order"), isError: true }));
  server.registerTool("count", {}, async ({ mcpReq }) => {
    for (const progress of [1, 2, 3]) {
      const params = { progressToken: mcpReq._meta.progressToken, progress, total: 3 };
      await mcpReq.notify({ method: "notifications/progress", params });
    }
    return text("counted");
  });
  server.registerTool("greet", {}, ({ mcpReq }) => {
    const requestedSchema = z.object({ name: z.string() });
    const answer = acceptedContent(mcpReq.inputResponses, "who", requestedSchema);
    const who = inputRequired.elicit({ message: "Who are you?", requestedSchema });
    return answer ? text(`Hello, ${answer.name}`) : inputRequired({ inputRequests: { who } });
  });
  server.registerResource("note", "notes://first", {}, (uri) => ({ contents: [{ uri: uri.href, text: "héllo" }] }));
  server.registerPrompt("review", { argsSchema: z.object({ topic: z.string() }) }, ({ topic }) => ({
    messages: [{ role: "user", content: { type: "text", text: `Review ${topic}` } }],
  }));
  return server;
}

const port = process.argv[2];
if (port === undefined) {
  serveStdio(build);
} else {
  const handler = createMcpHandler(build);
  createServer(async (incoming, outgoing) => {
    const { method, headers, url } = incoming;
    const body = method === "POST" ? Readable.toWeb(incoming) : undefined;
    const request = new Request(`http://${headers.host}${url}`, { method, headers, body, duplex: "half" });
    const response = await handler.fetch(request);
    outgoing.writeHead(response.status, Object.fromEntries(response.headers));
    for await (const chunk of response.body ?? []) outgoing.write(chunk);
    outgoing.end();
  }).listen(port, "127.0.0.1");
}
