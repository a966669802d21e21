"""The Python SDK as a client of the fixture agent. Usage: client.py COMMAND…"""

import asyncio
import logging
import os
import sys

import acp
from acp import schema


class Fatal(logging.Handler):
    """The SDK only logs a notification that it cannot read."""

    def emit(self, record):
        print("the SDK complains:", self.format(record), flush=True)
        os._exit(1)


class Editor:
    def __init__(self):
        self.updates = []
        self.waiting = asyncio.Event()

    def text(self, kind="agent_message_chunk"):
        chunks = (it.content for it in self.updates if it.session_update == kind)
        return "".join(it.text for it in chunks if it.type == "text")

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)
        if self.text() == "waiting":
            self.waiting.set()

    async def request_permission(self, session_id, tool_call, options, **_):
        assert tool_call.content[0].new_text == "new\n"
        outcome = schema.AllowedOutcome(outcome="selected", option_id=options[0].option_id)
        return schema.RequestPermissionResponse(outcome=outcome)

    async def read_text_file(self, session_id, path, **_):
        return schema.ReadTextFileResponse(content=f"unsaved {os.path.basename(path)}")


async def main():
    logging.getLogger().addHandler(Fatal(logging.WARNING))
    editor = Editor()
    async with acp.spawn_agent_process(editor, *sys.argv[1:]) as (agent, _):
        capabilities = schema.ClientCapabilities.model_validate({"fs": {"readTextFile": True}})
        await agent.initialize(protocol_version=1, client_capabilities=capabilities)
        session = (await agent.new_session(cwd=os.getcwd(), mcp_servers=[])).session_id

        async def turn(text):
            editor.updates.clear()
            response = await agent.prompt(session_id=session, prompt=[schema.TextContentBlock(type="text", text=text)])
            return response.stop_reason, editor.text()

        assert await turn("chunks 200") == ("end_turn", "token " * 200)
        assert await turn("edit") == ("end_turn", "allowed")
        assert await turn("read a.txt") == ("end_turn", "unsaved a.txt")
        await agent.set_session_mode(session_id=session, mode_id="code")
        assert await turn("settings") == ("end_turn", '["code","small",false]')
        assert (await turn("tour"))[0] == "end_turn"
        slow = asyncio.create_task(turn("slow"))
        await editor.waiting.wait()
        await agent.cancel(session_id=session)
        assert await slow == ("cancelled", "waiting")

        await agent.close_session(session_id=session)
        editor.updates.clear()
        await agent.load_session(cwd=os.getcwd(), session_id=session, mcp_servers=[])
        assert editor.text().startswith("token " * 200 + "allowed")
        assert editor.text("user_message_chunk").startswith("chunks 200edit")


asyncio.run(main())
