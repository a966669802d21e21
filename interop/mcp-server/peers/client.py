"""The official Python client uses the fixture server, on every transport and in both eras.

Usage: client.py SERVER_PROGRAM URL
"""

import sys
import warnings

import anyio
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client

# Sampling, roots and the legacy transports are deprecated, and still have to work.
warnings.simplefilter("ignore")


async def elicit(_context, _params):
    return types.ElicitResult(action="accept", content={"name": "Ada", "color": "green"})


async def sample(_context, _params):
    return types.CreateMessageResult(role="assistant", model="m", content=types.TextContent(type="text", text="Hi"))


async def roots(_context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///work")])


async def check(label, era, server):
    changed = anyio.Event()
    reports = []

    async def on_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async def on_progress(progress, _total, _message):
        reports.append(progress)

    async with Client(
        server,
        mode="auto" if era == "modern" else "legacy",
        elicitation_callback=elicit,
        sampling_callback=sample,
        list_roots_callback=roots,
        message_handler=on_message,
    ) as client:

        async def text(name, arguments=None):
            return (await client.call_tool(name, arguments)).content[0].text

        assert client.protocol_version == ("2026-07-28" if era == "modern" else "2025-11-25")
        assert "add" in [tool.name for tool in (await client.list_tools()).tools]
        assert (await client.call_tool("add", {"a": 1, "b": 2})).structured_content == {"sum": 3}
        assert "`b`" in await text("add", {"a": 1, "b": "two"})
        assert await text("test_custom_header", {"region": "Zürich"}) == "Zürich"
        assert await text("test_input_required_result_multi_round") == "Ada likes green"
        assert await text("test_input_required_result_multiple_inputs") == "Hi Ada. Roots: file:///work"
        assert await text("test_reconnection") == "Reconnected"

        await client.call_tool("test_tool_with_progress", progress_callback=on_progress)
        assert reports == [0, 50, 100], reports

        assert "ID: 7" in (await client.read_resource("test://template/7/data")).contents[0].text
        try:
            await client.read_resource("test://absent")
        except MCPError as error:
            assert error.code == (-32602 if era == "modern" else -32002)
        else:
            raise AssertionError("an absent resource was read")
        prompt = await client.get_prompt("test_prompt_with_arguments", {"arg1": "a", "arg2": "b"})
        assert "arg2='b'" in prompt.messages[0].content.text

        if era == "modern":
            async with client.listen(tools_list_changed=True) as changes:
                await text("test_trigger_tool_change")
                await anext(aiter(changes))
        else:
            await text("test_trigger_tool_change")
            await changed.wait()
    print(f"ok Python {era} {label}")


async def main(program, url):
    with anyio.fail_after(120):
        for era in ["modern", "legacy"]:
            await check("stdio", era, StdioServerParameters(command=program, args=["stdio"]))
            await check("HTTP", era, url)
        await check("HTTP+SSE", "legacy", sse_client(url))


anyio.run(main, *sys.argv[1:])
