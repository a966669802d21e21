"""The official Python client of version 0.3 against the fixture agent."""

import asyncio
import sys

import httpx
from a2a import types as t
from a2a.client import ClientConfig, ClientFactory, create_text_message_object
from a2a.client.errors import A2AClientJSONRPCError


async def connect(**options):
    config = ClientConfig(httpx_client=httpx.AsyncClient(timeout=60), **options)
    return await ClientFactory.connect(sys.argv[1], client_config=config)


async def send(client, text, **members):
    message = create_text_message_object(content=text).model_copy(update=members)
    return [event async for event in client.send_message(message)]


async def main():
    streams, blocks, polls = await connect(), await connect(streaming=False), await connect(streaming=False, polling=True)

    task, last = (await send(streams, "chunks 3"))[-1]
    assert last.final and task.status.state == t.TaskState.completed
    assert [part.root.text for part in task.artifacts[0].parts] == ["0 ", "1 ", "2 "]
    assert (await send(blocks, "reply"))[0].parts[0].root.text == "a direct answer"

    [(asked, _)] = await send(blocks, "ask")
    assert asked.status.state == t.TaskState.input_required
    file = t.FilePart(file=t.FileWithBytes(bytes="AP8=", mime_type="image/png", name="a.png"))
    parts = [t.Part(file), t.Part(t.DataPart(data={"n": 1}))]
    [(done, _)] = await send(blocks, "", task_id=asked.id, parts=parts)
    assert done.artifacts[0].parts == parts
    assert await blocks.get_task(t.TaskQueryParams(id=asked.id)) == done

    [(held, _)] = await send(polls, "sleep 600000")
    webhook = t.PushNotificationConfig(url="http://localhost:9/", token="t")
    stored = await blocks.set_task_callback(t.TaskPushNotificationConfig(task_id=held.id, push_notification_config=webhook))
    assert await blocks.get_task_callback(t.GetTaskPushNotificationConfigParams(id=held.id)) == stored
    watching = streams.resubscribe(t.TaskIdParams(id=held.id))
    await anext(watching)
    assert (await blocks.cancel_task(t.TaskIdParams(id=held.id))).status.state == t.TaskState.canceled
    assert [event async for event in watching][-1][0].status.state == t.TaskState.canceled
    try:
        await blocks.get_task(t.TaskQueryParams(id="nope"))
        raise AssertionError("found a task that does not exist")
    except A2AClientJSONRPCError as error:
        assert error.error.code == -32001
    print("ok: the Python client of 0.3")


asyncio.run(main())
