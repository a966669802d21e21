"""An agent on the official Python SDK. It knows `slow`, and echoes anything else."""

import asyncio
import uuid

import acp
from acp import schema


class Agent:
    def on_connect(self, client):
        self.client, self.cancels = client, {}

    async def initialize(self, **_):
        return schema.InitializeResponse(protocol_version=1, agent_info=schema.Implementation(name="python", version="1"))

    async def new_session(self, **_):
        session_id = str(uuid.uuid4())
        self.cancels[session_id] = asyncio.Event()
        return schema.NewSessionResponse(session_id=session_id)

    async def cancel(self, session_id, **_):
        self.cancels.get(session_id, asyncio.Event()).set()

    async def prompt(self, session_id, prompt, **_):
        if session_id not in self.cancels:
            raise acp.RequestError.resource_not_found(session_id)
        if prompt[0].text == "slow":
            await self.cancels[session_id].wait()
            return schema.PromptResponse(stop_reason="cancelled")
        await self.client.session_update(session_id, schema.AgentMessageChunk(content=prompt[0]))
        return schema.PromptResponse(stop_reason="end_turn")


asyncio.run(acp.run_agent(Agent()))
