"""The Agent Communication Protocol's Python client against the fixture agent."""

import asyncio
import json
import sys
import uuid

from acp_sdk.client import Client
from acp_sdk.models import ACPError, CitationMetadata, Message, MessageAwaitResume, MessagePart

AGENT = {"agent": "fixture"}


async def refused(code, call):
    try:
        await call
    except ACPError as error:
        assert error.error.code == code, error.error
    else:
        raise AssertionError(f"expected {code}")


async def runs(client):
    parts = [
        MessagePart(content="hello", metadata=CitationMetadata(url="https://example.com")),
        MessagePart(name="a.png", content="AP8=", content_type="image/png", content_encoding="base64"),
        MessagePart(content_url="https://example.com/a.png", content_type="image/png"),
    ]
    run = await client.run_sync(parts, **AGENT)
    assert (run.status, run.output[0].role, run.output[0].parts) == ("completed", "agent/fixture", parts)
    assert await client.run_status(run_id=run.run_id) == run and run.created_at <= run.finished_at
    assert str((await client.run_sync("reply", **AGENT)).output[0]) == "a direct answer"
    assert (await client.run_sync("boom", **AGENT)).error.code == "server_error"
    typed = MessagePart(content='{"a": 40, "b": 2}', content_type="application/vnd.add.v1.0.0.input+json")
    assert json.loads((await client.run_sync(typed, **AGENT)).output[0].parts[0].content) == 42

    events = [event async for event in client.run_stream("chunks 2", **AGENT)]
    message = ["message.created", "message.part", "message.part", "message.completed"]
    assert [event.type for event in events] == ["run.created", "run.in-progress", *message, "run.completed"]
    assert str(events[-1].run.output[0]) == "0 1 "
    assert [event async for event in client.run_events(run_id=events[0].run.run_id)] == events

    held = await client.run_async("sleep 600000", **AGENT)
    assert (await client.run_cancel(run_id=held.run_id)).status == "cancelled"
    await refused("invalid_input", client.run_cancel(run_id=held.run_id))
    await refused("not_found", client.run_status(run_id=uuid.uuid4()))
    await refused("not_found", client.run_sync("hello", agent="other"))


async def questions(client):
    answer = MessageAwaitResume(message=Message(parts=[MessagePart(content="yes")]))
    first, second, third = [await client.run_sync("ask", **AGENT) for _ in range(3)]
    assert (first.status, str(first.await_request.message)) == ("awaiting", "What is your answer?")
    assert str((await client.run_resume_sync(answer, run_id=first.run_id)).output[0]) == "yes"
    await refused("invalid_input", client.run_resume_sync(answer, run_id=first.run_id))
    events = [event.type async for event in client.run_resume_stream(answer, run_id=second.run_id)]
    assert (events[0], events[-1]) == ("run.in-progress", "run.completed")
    assert (await client.run_resume_async(answer, run_id=third.run_id)).status == "in-progress"


async def main():
    async with Client(base_url=sys.argv[1], timeout=60) as client:
        await client.ping()
        assert [agent async for agent in client.agents()] == [await client.agent(name="fixture")]
        await runs(client)
        await questions(client)
        async with client.session() as session:
            for text in ["one", "two"]:
                await session.run_sync(text, **AGENT)
            history = [(it.role, str(it)) async for it in (await session.refresh_session()).load_history()]
            assert history == [(role, text) for text in ["one", "two"] for role in ["user", "agent/fixture"]]
    print("ok: the Python client of the Agent Communication Protocol")


asyncio.run(main())
