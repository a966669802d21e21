"""A project, a home folder and a model for one scenario."""

import json
import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from model import KEY, Model

AGENT = os.path.join(os.environ["BIN"], "tieline-agent")
NODE_MODULES = Path(os.environ["NODE_MODULES"])
REVIEWER_PORT = 38601
MAIN = "from words import greet\r\n# NOTE\r\ngreet()\r\n"


def eventually(condition, what):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.05)
    return found


def await_port(port):
    def is_open():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(is_open, f"port {port}")


def expect(text, *parts):
    assert all(part in text for part in parts), f"expected {parts} in:\n{text}"


class Bench:
    def __init__(self, folder, provider, reviews):
        self.home, self.root, self.model, self.reviews = folder, folder / "a project é", Model(), reviews
        self.provider = provider
        self.root.mkdir()
        (self.root / "words.py").write_text("def greet(): ...\n")
        (self.root / "main.py").write_bytes(MAIN.encode())
        everything = {"command": "node", "args": [str(NODE_MODULES / "@modelcontextprotocol/server-everything/dist/index.js"), "stdio"]}
        (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"everything": everything}}))
        (folder / "lsp.toml").write_text("request_timeout = 120\n[servers.ty]\n")
        self.command = [AGENT, "--lsp", str(folder / "lsp.toml"), "--agent", f"reviewer=http://127.0.0.1:{REVIEWER_PORT}"]
        self.environment = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(folder),
            "TIELINE_MODEL": f"{provider}:scripted",
            f"{provider.upper()}_API_KEY": KEY,
            f"{provider.upper()}_BASE_URL": self.model.url + "/v1" * (provider == "openai"),
        }

    def execute(self, *command, status=0, **variables):
        """Gives standard output and standard error."""
        environment = {**self.environment, **variables}
        done = subprocess.run(command, cwd=self.root, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=180)
        assert done.returncode == status, f"{command} exited with {done.returncode}:\n{done.stdout}\n{done.stderr}"
        return done.stdout, done.stderr

    def run(self, *arguments, **options):
        return self.execute(*self.command, "run", *arguments, **options)

    def processes(self):
        """Those that live in this bench's home folder."""
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                found += [path.parent.name] * (f"HOME={self.home}".encode() in path.read_bytes().split(b"\0"))
        return found

    def play(self, *steps):
        """Has the model take one step for each tool result of the turn. A function gets the last result."""

        def script(talk):
            step = steps[len(talk.results)]
            return step(talk.results[-1]) if callable(step) else step

        self.model.script = script
