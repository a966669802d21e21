"""A scripted model behind the streaming APIs of OpenAI and Anthropic, and an OTLP collector.

A script is a function from the conversation to a `Say`, a `Use` or a `Fault`.
Requests that the real services would refuse are refused here too.
"""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-scripted-0123456789abcdef"


@dataclass
class Say:
    text: str
    stop: str = "end"
    # Holds back the last word until this is set.
    gate: threading.Event | None = None


@dataclass
class Use:
    tool: str
    arguments: dict


@dataclass
class Fault:
    """An HTTP status, or "cut" or "event" for a stream that breaks halfway."""

    kind: int | str
    message: str = "scripted"


@dataclass
class Conversation:
    system: str = ""
    prompts: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    # Those since the last prompt.
    results: list = field(default_factory=list)
    tools: list = field(default_factory=list)
    unanswered: set = field(default_factory=set)

    def add(self, role, kind, text, id=None):
        if kind == "result":
            assert id in self.unanswered, "a result answers no call"
            self.unanswered.remove(id)
            self.results.append(text)
        elif kind == "call":
            assert re.fullmatch(r"[\w-]{1,40}", id), "a call's id is malformed"
            self.unanswered.add(id)
            self.calls.append(text)
        elif role == "system":
            self.system += text
        elif role == "user":
            assert not self.unanswered, "a call has no result"
            self.prompts.append(text)
            self.results = []


def text_of(content):
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content or [])


def read_openai(body):
    talk = Conversation(tools=[tool["function"]["name"] for tool in body.get("tools", [])])
    for message in body["messages"]:
        kind = "result" if message["role"] == "tool" else "text"
        talk.add(message["role"], kind, text_of(message.get("content")), message.get("tool_call_id"))
        for call in message.get("tool_calls") or []:
            talk.add("assistant", "call", call["function"]["name"], call["id"])
    return talk


def read_anthropic(body):
    assert body["max_tokens"] > 0 and body["messages"][0]["role"] == "user"
    talk = Conversation(text_of(body.get("system")), tools=[tool["name"] for tool in body.get("tools", [])])
    for message in body["messages"]:
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "tool_use":
                talk.add("assistant", "call", block["name"], block["id"])
            elif block["type"] == "tool_result":
                talk.add("user", "result", text_of(block["content"]), block["tool_use_id"])
            elif block["type"] == "text":
                assert block["text"].strip(), "a text block is empty"
                talk.add(message["role"], "text", block["text"])
    return talk


def pieces(reply):
    if isinstance(reply, Use):
        yield from re.findall(r".{1,9}", json.dumps(reply.arguments))
        return
    *words, last = re.findall(r"\s*\S+\s*", reply.text)
    yield from words
    if reply.gate:
        reply.gate.wait()
    yield last


def write_openai(reply):
    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return None, {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "scripted", "choices": [choice]}

    yield chunk({"role": "assistant", "content": ""})
    uses = isinstance(reply, Use)
    if uses:
        yield chunk({"tool_calls": [{"index": 0, "id": "call_0", "type": "function", "function": {"name": reply.tool, "arguments": ""}}]})
    for piece in pieces(reply):
        yield chunk({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} if uses else {"content": piece})
    yield chunk({}, "tool_calls" if uses else {"end": "stop", "length": "length", "refusal": "content_filter"}[reply.stop])
    yield None, "[DONE]"


def write_anthropic(reply, serial):
    def event(name, **fields):
        return name, {"type": name, **fields}

    uses, usage = isinstance(reply, Use), {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    yield event("message_start", message={**message, "stop_reason": None, "stop_sequence": None, "usage": usage})
    block = {"type": "tool_use", "id": f"toolu_{serial}", "name": reply.tool, "input": {}} if uses else {"type": "text", "text": ""}
    yield event("content_block_start", index=0, content_block=block)
    yield event("ping")
    for piece in pieces(reply):
        delta = {"type": "input_json_delta", "partial_json": piece} if uses else {"type": "text_delta", "text": piece}
        yield event("content_block_delta", index=0, delta=delta)
    yield event("content_block_stop", index=0)
    stop = "tool_use" if uses else {"end": "end_turn", "length": "max_tokens", "refusal": "refusal"}[reply.stop]
    yield event("message_delta", delta={"stop_reason": stop, "stop_sequence": None}, usage=usage)
    yield event("message_stop")


def error(is_openai, status, message):
    if is_openai:
        kind = {429: "rate_limit_exceeded", 401: "invalid_api_key", 400: "invalid_request_error"}.get(status, "server_error")
        return {"error": {"message": message, "type": kind, "param": None, "code": kind}}
    kinds = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
    return {"type": "error", "error": {"type": kinds.get(status, "api_error"), "message": message}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/traces":
            self.server.traces.append(body)
            return self.head(200, "application/x-protobuf")
        is_openai = {"/v1/chat/completions": True, "/v1/messages": False}[self.path]
        reply = self.decide(is_openai, json.loads(body))
        if isinstance(reply, Fault) and isinstance(reply.kind, int):
            self.head(reply.kind, "application/json", **({"retry-after": "1"} if reply.kind == 429 else {}))
            return self.wfile.write(json.dumps(error(is_openai, reply.kind, reply.message)).encode())
        sent = Use("edit_file", {"path": "half of a call that must not run"}) if isinstance(reply, Fault) else reply
        events = write_openai(sent) if is_openai else write_anthropic(sent, self.server.requests)
        if isinstance(reply, Fault):
            failure = (None if is_openai else "error", error(is_openai, 529, reply.message))
            events = list(events)[:4] + [failure] * (reply.kind == "event")
        self.head(200, "text/event-stream")
        try:
            for name, data in events:
                data = data if isinstance(data, str) else json.dumps(data)
                self.wfile.write((f"event: {name}\n" * bool(name) + f"data: {data}\n\n").encode())
        except ConnectionError:
            pass

    def decide(self, is_openai, body):
        self.server.requests += 1
        given = self.headers.get("Authorization", "").removeprefix("Bearer ") or not is_openai and self.headers["x-api-key"]
        if given != KEY:
            return Fault(401, f"Incorrect API key provided: {given}")
        try:
            assert body["stream"] and (is_openai or self.headers["anthropic-version"])
            talk = (read_openai if is_openai else read_anthropic)(body)
            assert not talk.unanswered, "a call has no result"
            assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in talk.tools), "a tool's name is malformed"
            return self.server.faults.pop(0) if self.server.faults else self.server.script(talk)
        except AssertionError as refusal:
            return Fault(400, repr(refusal))

    def head(self, status, content_type, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": content_type, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.faults, self.requests, self.traces = None, [], 0, []
        threading.Thread(target=self.serve_forever, daemon=True).start()
