"""An agent on the official Python A2A SDK, which answers in capitals. Usage: server.py PORT"""

import sys

import uvicorn
from a2a import types as t
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette

PORT = int(sys.argv[1])


class Shout(AgentExecutor):
    async def execute(self, context, event_queue):
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        if context.get_user_input() == "ask":
            return await task.requires_input(task.new_agent_message([new_text_part("What shall I shout?")]))
        prefix = "answered: " if context.current_task else ""
        await task.add_artifact([new_text_part(prefix + context.get_user_input().upper())])
        await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


interface = t.AgentInterface(url=f"http://127.0.0.1:{PORT}/", protocol_binding="JSONRPC", protocol_version="1.0")
card = t.AgentCard(
    name="shout",
    description="Shouts",
    version="1.0.0",
    supported_interfaces=[interface],
    capabilities=t.AgentCapabilities(streaming=True),
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[t.AgentSkill(id="shout", name="Shout", description="Repeats in capitals", tags=["test"])],
)
handler = DefaultRequestHandler(Shout(), InMemoryTaskStore(), card)
routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")]
uvicorn.run(Starlette(routes=routes), port=PORT, log_level="error", timeout_graceful_shutdown=1)
