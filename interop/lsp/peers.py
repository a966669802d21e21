"""Minimal clients for the bridge (MCP) and for a language server by itself (LSP)."""

import json
import os
import subprocess
from pathlib import Path

BRIDGE = os.environ.get("BRIDGE") or os.path.join(os.environ["BIN"], "tieline-lsp-bridge")


class Peer:
    def __init__(self, command, **options):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
        self.id = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()

    def send(self, **message):
        self.process.stdin.write(self.frame(json.dumps({"jsonrpc": "2.0", **message}).encode()))
        self.process.stdin.flush()

    def request(self, method, params):
        self.id += 1
        self.send(id=self.id, method=method, params=params)
        while True:
            message = json.loads(self.read())
            if "method" not in message:
                assert "error" not in message, message
                return message["result"]
            if "id" in message:
                items = (message.get("params") or {}).get("items")
                self.send(id=message["id"], result=items and [None] * len(items))


class Bridge(Peer):
    def __init__(self, root, *arguments):
        super().__init__([BRIDGE, "--root", root, *arguments])
        client = {"name": "interop", "version": "1"}
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        self.send(method="notifications/initialized")

    def frame(self, body):
        return body + b"\n"

    def read(self):
        return self.process.stdout.readline()

    def call(self, tool, **arguments):
        result = self.request("tools/call", {"name": tool, "arguments": arguments})
        return ("Error: " if result.get("isError") else "") + result["content"][0]["text"]


class LanguageServer(Peer):
    def __init__(self, command, root):
        super().__init__(command, cwd=root, stderr=subprocess.DEVNULL)
        uri = Path(root).as_uri()
        # With pull diagnostics, as the bridge has, the server checks nothing unasked.
        capabilities = {"textDocument": {"diagnostic": {"dynamicRegistration": True}}, "workspace": {"configuration": True}}
        folders = [{"uri": uri, "name": "root"}]
        self.request("initialize", {"processId": os.getpid(), "rootUri": uri, "workspaceFolders": folders, "capabilities": capabilities})
        self.send(method="initialized", params={})

    def frame(self, body):
        return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)

    def read(self):
        headers = dict(line.split(b": ") for line in iter(self.process.stdout.readline, b"\r\n"))
        return self.process.stdout.read(int(headers[b"Content-Length"]))

    def open(self, path, name):
        """Opens a Python file, and returns the params that ask for references to a function in it."""
        text, document = path.read_text(), {"uri": path.as_uri()}
        self.send(method="textDocument/didOpen", params={"textDocument": {**document, "languageId": "python", "version": 1, "text": text}})
        line = text[: text.index(f"def {name}")].count("\n")
        return {"textDocument": document, "position": {"line": line, "character": 4}, "context": {"includeDeclaration": True}}
