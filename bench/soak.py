"""Misuses four servers for a long time, and checks that none of them grows.

Usage: soak.py FOLDER_OF_PROGRAMS [MINUTES]

The load comes in rounds of 30 s. After each, the servers are left alone for a
moment and measured. The last round must look like the one a quarter in.
"""

import http.client
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROUND, REST, PAUSE = 25, 5, 0.02
MODERN, LEGACY = "2026-07-28", "2025-11-25"
LONG = "x" * 500_000
ids = itertools.count(1)


def request(method, **params):
    return {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


def tool(name, **arguments):
    meta = {"protocolVersion": MODERN, "clientCapabilities": {}}
    meta = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
    return request("tools/call", name=name, arguments=arguments, _meta=meta)


class Server:
    def __init__(self, *command):
        # The symbols that a backtrace loads would hide a small leak.
        pipe, env = subprocess.PIPE, os.environ | {"RUST_BACKTRACE": "0"}
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=env)

    def send(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def reply_to(self, message):
        lines = map(json.loads, self.process.stdout)
        return next(line for line in lines if line.get("id") == message["id"])

    def call(self, message):
        self.send(message)
        return self.reply_to(message)

    def measure(self):
        """Resident MiB, descriptors and children."""
        folder = Path(f"/proc/{self.process.pid}")
        pages = int((folder / "statm").read_text().split()[1])
        children = sum(len(path.read_text().split()) for path in folder.glob("task/*/children"))
        return round(pages * os.sysconf("SC_PAGE_SIZE") / 2**20, 1), len(os.listdir(folder / "fd")), children


def post(port, path, message, headers, method="POST"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    usual = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    connection.request(method, path, message and json.dumps(message), usual | headers)
    return connection


def mcp_stdio(server, pick):
    sleep = tool("sleep", ms=3_600_000)
    server.send(sleep)
    server.send("not a request")
    assert "error" in server.call(tool("boom"))
    server.send(notification("notifications/cancelled", requestId=sleep["id"]))
    echo = tool("echo", text=pick(["short", LONG]))
    server.send(echo)
    time.sleep(pick([0, 0.1]))
    assert server.reply_to(echo)["result"]["content"][0]["text"] == echo["params"]["arguments"]["text"]


def mcp_http(_, pick):
    def call(name, **arguments):
        headers = {"mcp-protocol-version": MODERN, "mcp-method": "tools/call", "mcp-name": name}
        return post(8001, "/mcp", tool(name, **arguments), headers)

    abandoned, slow = call("sleep", ms=3_600_000), call("echo", text=LONG)
    assert "error" in json.load(call("boom").getresponse())
    time.sleep(pick([0, 0.1]))
    assert len(slow.getresponse().read(pick([10, len(LONG)]))) >= 10
    abandoned.close()
    slow.close()

    hello = request("initialize", protocolVersion=LEGACY, capabilities={}, clientInfo={"name": "soak", "version": "1"})
    session = {"mcp-session-id": post(8001, "/mcp", hello, {}).getresponse().headers["mcp-session-id"]}
    listening = post(8001, "/mcp", None, session, "GET")
    running = post(8001, "/mcp", request("tools/call", name="sleep", arguments={"ms": 3_600_000}), session)
    assert listening.getresponse().status == 200
    assert post(8001, "/mcp", None, session, "DELETE").getresponse().status < 300
    running.close()


def acp(server, pick):
    session = server.call(request("session/new", cwd="/", mcpServers=[]))["result"]["sessionId"]

    def prompt(text):
        return request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": text}])

    assert "error" in server.call(prompt("boom"))
    if pick(range(20)) == 0:
        endless = prompt("1000000000")
        server.send(endless)
        time.sleep(0.2)
        server.send(notification("session/cancel", sessionId=session))
        assert server.reply_to(endless)["result"]["stopReason"] == "cancelled"
    assert "result" in server.call(request("session/close", sessionId=session))


def gateway(_, pick):
    def call(method, **params):
        return post(8002, "/a2a", request(method, **params), {"a2a-version": "1.0"})

    def message(text):
        return {"messageId": str(next(ids)), "role": "ROLE_USER", "parts": [{"text": text}]}

    text, state = pick([("hello", "COMPLETED"), ("boom", "FAILED")])
    task = json.load(call("SendMessage", message=message(text)).getresponse())["result"]["task"]
    assert task["status"]["state"].endswith(state)

    stream = call("SendStreamingMessage", message=message("200"))
    first = next(line for line in stream.getresponse() if line.startswith(b"data:"))
    stream.close()
    call("CancelTask", id=json.loads(first[5:])["result"]["task"]["id"]).getresponse().read()
    time.sleep(0.2)


def play(misuse, server, pick):
    end, count = time.monotonic() + ROUND, 0
    while time.monotonic() < end:
        misuse(server, pick)
        count += 1
        time.sleep(PAUSE)
    return count


def soak(servers, rounds):
    """The number of plays, and the measures after each round, of each server."""
    plays, measures = dict.fromkeys(servers, 0), {misuse: [] for misuse in servers}
    picks = {misuse: random.Random(2027).choice for misuse in servers}
    with ThreadPoolExecutor(len(servers)) as pool:
        for _ in range(rounds):
            counts = list(pool.map(play, servers, servers.values(), picks.values()))
            time.sleep(REST)
            for (misuse, server), count in zip(servers.items(), counts):
                plays[misuse] += count
                measures[misuse].append(server.measure())
    return plays, measures


def main(folder, minutes="20"):
    echo, rounds = f"{folder}/echo-service", int(minutes) * 60 // (ROUND + REST)
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--listen", "8002", "--store", f"sqlite:{scratch}/soak.db", "--idle-timeout", "1"]
        servers = {
            mcp_stdio: Server(echo, "mcp", "stdio"),
            mcp_http: Server(echo, "mcp", "http", "127.0.0.1:8001"),
            acp: Server(echo, "acp"),
            gateway: Server(f"{folder}/tieline-gateway", *options, "--acp", "--", echo, "acp"),
        }
        try:
            servers[acp].call(request("initialize", protocolVersion=1))
            time.sleep(REST)
            plays, measures = soak(servers, rounds)
        finally:
            for server in servers.values():
                server.process.terminate()

    print("| Server | Plays | MiB | Descriptors | Children | Verdict |\n|---|---|---|---|---|---|")
    have_grown = False
    for misuse, series in measures.items():
        early, last = series[rounds // 4], series[-1]
        has_grown = last[0] > early[0] * 1.1 + 4 or last[1] > early[1] or last[2] > early[2]
        have_grown |= has_grown
        figures = " | ".join(f"{before} → {after}" for before, after in zip(early, last))
        print(f"| {misuse.__name__} | {plays[misuse]} | {figures} | {'grew' if has_grown else 'flat'} |")
    return have_grown


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
