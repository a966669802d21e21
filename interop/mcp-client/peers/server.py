"""A server on the official Python SDK, in both eras. Usage: server.py [streamable-http|sse PORT]"""

import sys
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

server = MCPServer("python", log_level="CRITICAL")


class Total(BaseModel):
    sum: float


class Person(BaseModel):
    name: str


@server.tool()
def add(a: float, b: float) -> Total:
    return Total(sum=a + b)


@server.tool()
def locate(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return region


@server.tool()
def fail() -> str:
    raise ToolError("out of order")


@server.tool()
async def count(context: Context) -> str:
    for step in (1, 2, 3):
        await context.report_progress(step, 3)
    return "counted"


def who() -> Elicit[Person]:
    return Elicit("Who are you?", Person)


@server.tool()
def greet(person: Annotated[Person, Resolve(who)]) -> str:
    return f"Hello, {person.name}"


@server.resource("notes://first")
def note() -> str:
    return "héllo"


@server.prompt()
def review(topic: str) -> str:
    return f"Review {topic}"


if len(sys.argv) > 1:
    server.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
