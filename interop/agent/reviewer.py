"""An agent on the official Python A2A SDK. It prints what happens to it. Usage: reviewer.py PORT"""

import asyncio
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


class Reviewer(AgentExecutor):
    async def execute(self, context, event_queue):
        text = context.get_user_input()
        print("started", text, context.call_context.state["headers"].get("traceparent"), flush=True)
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work(task.new_agent_message([new_text_part("Reading it")]))
        if text == "ask":
            return await task.requires_input(task.new_agent_message([new_text_part("Which one?")]))
        if text == "linger":
            await asyncio.sleep(600)
        await task.add_artifact([new_text_part(f"Reviewed: {text}")])
        await task.complete()

    async def cancel(self, context, event_queue):
        print("cancelled", flush=True)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


card = t.AgentCard(
    name="Reviewer",
    description="Reviews a text",
    version="1.0.0",
    supported_interfaces=[t.AgentInterface(url=f"http://127.0.0.1:{PORT}/", protocol_binding="JSONRPC", protocol_version="1.0")],
    capabilities=t.AgentCapabilities(streaming=True),
    skills=[t.AgentSkill(id="review", name="Review", description="Reviews a text", tags=["review"])],
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
)
routes = create_jsonrpc_routes(DefaultRequestHandler(Reviewer(), InMemoryTaskStore(), card), "/")
uvicorn.run(Starlette(routes=[*create_agent_card_routes(card), *routes]), port=PORT, log_level="error", timeout_graceful_shutdown=1)
