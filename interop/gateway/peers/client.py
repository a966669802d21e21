"""The official Python A2A client talks to agent.mjs through the gateway. Usage: client.py URL TOKEN"""

import asyncio
import sys

import httpx
from a2a import types as t
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_text_message

URL, TOKEN = sys.argv[1:]


def request(text, **ids):
    return t.SendMessageRequest(message=new_text_message(text, role=t.Role.ROLE_USER, **ids))


def text(parts):
    return "".join(part.text for part in parts)


def connect(binding, streaming):
    http = httpx.AsyncClient(timeout=60, headers={"authorization": f"Bearer {TOKEN}"})
    config = ClientConfig(streaming=streaming, httpx_client=http, supported_protocol_bindings=[binding])
    return create_client(URL, client_config=config)


async def converse(binding):
    client, streams = await connect(binding, False), await connect(binding, True)

    async def say(words, **ids):
        [event] = [event async for event in client.send_message(request(words, **ids))]
        return event.task

    async def answer(words, **ids):
        task = await say(words, **ids)
        assert task.status.state == t.TaskState.TASK_STATE_COMPLETED, task
        return text(task.artifacts[0].parts)

    first = await say("hello there")
    context = first.context_id
    assert text(first.artifacts[0].parts) == "hello there"

    for reply, option in [("Go ahead", "go"), ("decline", "stop")]:
        asked = await say("edit", context_id=context)
        assert asked.status.state == t.TaskState.TASK_STATE_INPUT_REQUIRED
        assert "Edit notes.txt" in text(asked.status.message.parts)
        assert await answer(reply, task_id=asked.id) == f"chose {option}"

    async for event in streams.send_message(request("slow", context_id=context)):
        if event.HasField("artifact_update"):
            assert text(event.artifact_update.artifact.parts) == "waiting"
            await client.cancel_task(t.CancelTaskRequest(id=event.artifact_update.task_id))
    assert event.status_update.status.state == t.TaskState.TASK_STATE_CANCELED
    assert await answer("cancels", context_id=context) == "1"
    assert await answer("history", context_id=context) == "hello there,edit,edit,slow,cancels,history"
    assert await answer("history") == "history"
    assert await answer("token") == "none"
    print(f"ok: the Python A2A client on {binding}")


for binding in ["JSONRPC", "HTTP+JSON"]:
    asyncio.run(converse(binding))
