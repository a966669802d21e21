"""An agent on the official Python SDK of version 0.3. Usage: server_0_3.py PORT"""

import asyncio
import sys

import httpx
import uvicorn
from a2a import types as t
from a2a.server.agent_execution import AgentExecutor
from a2a.server.apps import A2AStarletteApplication
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import (
    BasePushNotificationSender,
    InMemoryPushNotificationConfigStore,
    InMemoryTaskStore,
    TaskUpdater,
)
from a2a.utils import new_agent_text_message, new_task

PORT = int(sys.argv[1])


class Script(AgentExecutor):
    async def execute(self, context, event_queue):
        text = context.get_user_input()
        if text == "reply":
            return await event_queue.enqueue_event(new_agent_text_message("a direct answer"))
        if not context.current_task:
            await event_queue.enqueue_event(new_task(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        match text.split():
            case ["ask"]:
                return await task.requires_input(new_agent_text_message("What is your answer?"), final=True)
            case ["sleep", millis]:
                await asyncio.sleep(int(millis) / 1000)
            case ["chunks", count]:
                for index in range(int(count)):
                    await task.add_artifact([t.Part(t.TextPart(text=f"{index} "))], "chunks", append=index > 0)
            case _:
                await task.add_artifact(context.message.parts)
        await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


card = t.AgentCard(
    name="old",
    description="Speaks only 0.3",
    version="1.0.0",
    url=f"http://127.0.0.1:{PORT}/",
    capabilities=t.AgentCapabilities(streaming=True, push_notifications=True),
    security_schemes={"key": t.SecurityScheme(t.APIKeySecurityScheme(in_="header", name="x-key"))},
    security=[{"key": []}],
    default_input_modes=["text"],
    default_output_modes=["text"],
    skills=[t.AgentSkill(id="script", name="Script", description="Obeys", tags=["test"])],
)
webhooks = InMemoryPushNotificationConfigStore()
sender = BasePushNotificationSender(httpx.AsyncClient(), webhooks)
handler = DefaultRequestHandler(Script(), InMemoryTaskStore(), push_config_store=webhooks, push_sender=sender)
uvicorn.run(A2AStarletteApplication(card, handler).build(), port=PORT, timeout_graceful_shutdown=1)
