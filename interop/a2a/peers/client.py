"""The official Python client against the fixture agent, on each binding."""

import asyncio
import logging
import sys
from pathlib import Path

import grpc
import httpx
from a2a import types as t
from a2a.client import ClientCallContext, ClientConfig, create_client
from a2a.helpers import get_artifact_text, new_data_part, new_message, new_raw_part, new_text_message
from a2a.utils import errors
from a2a.utils.signing import InvalidSignaturesError, create_signature_verifier

logging.disable(logging.WARNING)
OPEN, SECURED = sys.argv[1:]
INTENTS = "urn:tieline:a2a:intents:v1"
verify = create_signature_verifier(lambda kid, jku: Path("public.pem").read_bytes(), ["ES256"])


def connect(url, binding, streaming=False, **options):
    config = ClientConfig(
        streaming=streaming,
        httpx_client=httpx.AsyncClient(timeout=60),
        supported_protocol_bindings=[binding],
        grpc_channel_factory=grpc.aio.insecure_channel,
    )
    return create_client(url, client_config=config, **options)


def say(text, **ids):
    return new_text_message(text, role=t.Role.ROLE_USER, **ids)


async def send(client, message, **configuration):
    request = t.SendMessageRequest(message=message, configuration=t.SendMessageConfiguration(**configuration))
    return [event async for event in client.send_message(request)]


async def refused(kind, call):
    try:
        await call
    except kind as error:
        return str(error)
    raise AssertionError(f"expected {kind.__name__}")


async def tasks(client, streams, binding):
    parts = [new_raw_part(b"\0\xff", "image/png", "a.png"), new_data_part({"n": [1, None]})]
    [echo] = await send(client, new_message(parts, role=t.Role.ROLE_USER))
    assert echo.task.status.state == t.TaskState.TASK_STATE_COMPLETED
    assert list(echo.task.artifacts[0].parts) == parts
    assert await client.get_task(t.GetTaskRequest(id=echo.task.id)) == echo.task
    assert (await send(client, say("reply")))[0].message.parts[0].text == "a direct answer"

    events = await send(streams, say("chunks 3", context_id=binding))
    assert [e.WhichOneof("payload") for e in events] == ["task", *["artifact_update"] * 3, "status_update"]
    assert "".join(get_artifact_text(e.artifact_update.artifact) for e in events[1:4]) == "0 1 2 "

    [asked] = await send(client, say("ask", context_id=binding))
    assert asked.task.status.state == t.TaskState.TASK_STATE_INPUT_REQUIRED
    [done] = await send(client, say("yes", task_id=asked.task.id))
    assert get_artifact_text(done.task.artifacts[0]) == "yes" and len(done.task.history) == 3

    page = await client.list_tasks(t.ListTasksRequest(context_id=binding, page_size=1, include_artifacts=True))
    assert (page.total_size, page.tasks[0].artifacts) == (2, done.task.artifacts)
    page = await client.list_tasks(t.ListTasksRequest(context_id=binding, page_token=page.next_page_token))
    assert [task.id for task in page.tasks] == [events[0].task.id]

    [held] = await send(client, say("sleep 600000"), return_immediately=True)
    await webhooks(client, held.task.id)
    watching = streams.subscribe(t.SubscribeToTaskRequest(id=held.task.id))
    assert (await anext(watching)).task.id == held.task.id
    cancel = t.CancelTaskRequest(id=held.task.id)
    assert (await client.cancel_task(cancel)).status.state == t.TaskState.TASK_STATE_CANCELED
    assert [e async for e in watching][-1].status_update.status.state == t.TaskState.TASK_STATE_CANCELED
    await refused(errors.TaskNotCancelableError, client.cancel_task(cancel))
    await refused(errors.TaskNotFoundError, client.get_task(t.GetTaskRequest(id="nope")))


async def webhooks(client, task_id):
    wanted = t.TaskPushNotificationConfig(task_id=task_id, id="hook", url="http://localhost:9/", token="t")
    assert await client.create_task_push_notification_config(wanted) == wanted
    name = {"task_id": task_id, "id": "hook"}
    assert await client.get_task_push_notification_config(t.GetTaskPushNotificationConfigRequest(**name)) == wanted
    listing = t.ListTaskPushNotificationConfigsRequest(task_id=task_id)
    assert list((await client.list_task_push_notification_configs(listing)).configs) == [wanted]
    await client.delete_task_push_notification_config(t.DeleteTaskPushNotificationConfigRequest(**name))
    assert not (await client.list_task_push_notification_configs(listing)).configs


async def intents(client):
    def wish(accept):
        message = new_message([new_data_part({"a": 40, "b": 2})], role=t.Role.ROLE_USER)
        message.metadata[INTENTS] = {"intent": "add", "accept": accept}
        return send(client, message)

    [added] = await wish("^1")
    assert added.task.artifacts[0].parts[0].data.number_value == 42
    assert added.task.metadata[INTENTS]["version"] == "1.2.0"
    assert "add@2.0.0" in await refused(errors.InvalidParamsError, wish("^3"))


async def signed_cards(binding):
    client = await connect(SECURED, binding, signature_verifier=verify)
    context = ClientCallContext(service_parameters={"authorization": "Bearer secret"})
    card = await client.get_extended_agent_card(t.GetExtendedAgentCardRequest(), context=context)
    assert "extra" in [skill.id for skill in card.skills]
    verify(card)
    card.supported_interfaces[0].url += "x"
    await refused(InvalidSignaturesError, asyncio.to_thread(verify, card))


async def main():
    for binding in ["JSONRPC", "HTTP+JSON", "GRPC"]:
        client = await connect(OPEN, binding)
        await tasks(client, await connect(OPEN, binding, streaming=True), binding)
        await intents(client)
        await signed_cards(binding)
        print(f"ok: the Python client on {binding}")


asyncio.run(main())
