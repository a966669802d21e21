"""An agent on the official Python SDK, with a signed card, on all three bindings and in 0.3.

Usage: server.py HTTP_PORT GRPC_PORT
"""

import asyncio
import sys
from pathlib import Path

import grpc
import httpx
import uvicorn
from a2a import types as t
from a2a.helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import (
    BasePushNotificationSender,
    InMemoryPushNotificationConfigStore,
    InMemoryTaskStore,
    TaskUpdater,
)
from a2a.types.a2a_pb2_grpc import add_A2AServiceServicer_to_server
from a2a.utils.signing import create_agent_card_signer
from google.protobuf.json_format import ParseDict
from starlette.applications import Starlette

HTTP_PORT, GRPC_PORT = map(int, sys.argv[1:])


class Script(AgentExecutor):
    async def execute(self, context, event_queue):
        text = context.get_user_input()
        if text == "reply":
            return await event_queue.enqueue_event(new_text_message("a direct answer"))
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        match text.split():
            case ["ask"]:
                return await task.requires_input(task.new_agent_message([new_text_part("What is your answer?")]))
            case ["sleep", millis]:
                await asyncio.sleep(int(millis) / 1000)
            case ["chunks", count]:
                for index in range(int(count)):
                    await task.add_artifact([new_text_part(f"{index} ")], "chunks", append=index > 0)
            case _:
                await task.add_artifact(list(context.message.parts))
        await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def signed_card():
    url = f"http://127.0.0.1:{HTTP_PORT}"
    interfaces = [
        (f"{url}/rpc", "JSONRPC", "1.0"),
        (f"{url}/rest", "HTTP+JSON", "1.0"),
        (f"127.0.0.1:{GRPC_PORT}", "GRPC", "1.0"),
        (f"{url}/rpc", "JSONRPC", "0.3"),
    ]
    extension = {"uri": "urn:example", "required": False, "params": {"ratio": 1.5, "count": 2}}
    card = {
        "name": "Prüfer ✓",
        "description": "",
        "version": "1.0.0",
        "supportedInterfaces": [dict(zip(["url", "protocolBinding", "protocolVersion"], it)) for it in interfaces],
        "capabilities": {"streaming": True, "pushNotifications": True, "extendedAgentCard": True, "extensions": [extension]},
        "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"bearer": {}}}],
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{"id": "script", "name": "Script", "description": "Obeys", "tags": ["test"]}],
    }
    header = {"kid": "fixture", "alg": "ES256", "typ": "JOSE"}
    return create_agent_card_signer(Path("key.pem").read_bytes(), header)(ParseDict(card, t.AgentCard()))


async def main():
    card, webhooks = signed_card(), InMemoryPushNotificationConfigStore()
    handler = DefaultRequestHandler(
        Script(),
        InMemoryTaskStore(),
        card,
        push_config_store=webhooks,
        push_sender=BasePushNotificationSender(httpx.AsyncClient(), webhooks),
        extended_agent_card=card,
    )
    server = grpc.aio.server()
    add_A2AServiceServicer_to_server(GrpcHandler(handler), server)
    server.add_insecure_port(f"127.0.0.1:{GRPC_PORT}")
    await server.start()
    routes = [
        *create_agent_card_routes(card),
        *create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=True),
        *create_rest_routes(handler, path_prefix="/rest"),
    ]
    await uvicorn.Server(uvicorn.Config(Starlette(routes=routes), port=HTTP_PORT, timeout_graceful_shutdown=1)).serve()


asyncio.run(main())
