// A client on the official TypeScript SDK, which lists and calls. Usage: mcp-client.mjs (URL | PROGRAM)
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const place = process.argv[2];
const isUrl = place.startsWith("http");
const client = new Client(
  { name: "typescript", version: "1.0.0" },
  { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: isUrl ? "auto" : "legacy" } },
);
client.setRequestHandler("elicitation/create", () => ({ action: "decline" }));
await client.connect(isUrl ? new StreamableHTTPClientTransport(new URL(place)) : new StdioClientTransport({ command: place }));
await client.listTools();
await client.callTool({ name: "echo", arguments: { text: "héllo" } });
await client.callTool({ name: "confirm", arguments: {} });
await client.getPrompt({ name: "hello" });
await client.close();
