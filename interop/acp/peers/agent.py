"""An agent on the Python SDK, which behaves as agent.mjs does on v1."""

import asyncio

import acp
from acp import schema

SESSION = "only"


def chunk(kind, text):
    return kind(content=schema.TextContentBlock(type="text", text=text))


class Agent:
    def on_connect(self, client):
        self.client, self.history, self.cancelled = client, [], asyncio.Event()

    async def initialize(self, protocol_version, **_):
        capabilities = schema.AgentCapabilities(load_session=True)
        return schema.InitializeResponse(protocol_version=1, agent_capabilities=capabilities)

    async def new_session(self, cwd, **_):
        self.cwd = cwd
        return schema.NewSessionResponse(session_id=SESSION)

    async def load_session(self, cwd, session_id, **_):
        for update in self.history:
            await self.client.session_update(SESSION, update)

    async def cancel(self, session_id, **_):
        self.cancelled.set()

    async def record(self, update):
        self.history.append(update)
        await self.client.session_update(SESSION, update)

    async def prompt(self, session_id, prompt, **_):
        client, text = self.client, prompt[0].text
        self.history.append(chunk(schema.UserMessageChunk, text))
        if text == "slow":
            await self.record(chunk(schema.AgentMessageChunk, "waiting"))
            await self.cancelled.wait()
            return schema.PromptResponse(stop_reason="cancelled")
        if text == "edit":
            await self.record(schema.ToolCallStart(tool_call_id="t", title="Edit"))
            options = [schema.PermissionOption(option_id="yes", name="Yes", kind="allow_once")]
            call = schema.ToolCallUpdate(tool_call_id="t")
            answer = await client.request_permission(session_id=SESSION, tool_call=call, options=options)
            await self.record(schema.ToolCallProgress(tool_call_id="t", status="completed"))
            text = answer.outcome.option_id
        elif text == "work":
            path = f"{self.cwd}/a.txt"
            await client.write_text_file(session_id=SESSION, path=path, content="a")
            read = await client.read_text_file(session_id=SESSION, path=path)
            created = await client.create_terminal(session_id=SESSION, command="cat", args=["a.txt"])
            terminal = {"session_id": SESSION, "terminal_id": created.terminal_id}
            status = await client.wait_for_terminal_exit(**terminal)
            printed = await client.terminal_output(**terminal)
            await client.release_terminal(**terminal)
            text = f"{read.content} {printed.output} {status.exit_code}"
        for letter in text:
            await self.record(chunk(schema.AgentMessageChunk, letter))
        return schema.PromptResponse(stop_reason="end_turn")


asyncio.run(acp.run_agent(Agent()))
