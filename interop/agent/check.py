"""Scenarios for the agent's entries other than its terminal UI."""

import json
import os
import re
import shlex
import signal
import subprocess
import threading
import time
from collections import Counter

import anthropic
import openai
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from bench import MAIN, NODE_MODULES, REVIEWER_PORT, await_port, eventually, expect
from model import KEY, Fault, Say, Use

BOTH, ONE = ["openai", "anthropic"], ["openai"]


def the_official_sdk_reads_the_model(bench):
    """Shows that the scripted model speaks the real API."""
    sdk, url = {"openai": openai, "anthropic": anthropic}[bench.provider], bench.environment[f"{bench.provider.upper()}_BASE_URL"]
    request = {"model": "scripted", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}

    def ask():
        if sdk is openai:
            with openai.OpenAI(base_url=url, api_key=KEY, max_retries=0).chat.completions.stream(**request) as stream:
                message = stream.get_final_completion().choices[0].message
                return message.content or json.loads(message.tool_calls[0].function.arguments)
        with anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0).messages.stream(**request) as stream:
            block = stream.get_final_message().content[0]
            return block.text if block.type == "text" else block.input

    for reply, expected in [(Say("Hello there"), "Hello there"), (Use("tool", {"some": "arguments"}), {"some": "arguments"})]:
        bench.play(reply)
        assert ask() == expected
    for fault, kind in [(Fault(429), sdk.RateLimitError), (Fault(500), sdk.InternalServerError), (Fault("event"), sdk.APIError)]:
        bench.play(fault)
        try:
            ask()
        except kind:
            continue
        raise AssertionError(f"{fault} raised nothing")


def chain(bench):
    """Each step uses the result of the one before, so the file can be right only if all were real."""
    bench.play(
        Use("code__references", {"symbol": "greet"}),
        lambda found: Use("everything__get-sum", {"a": int(found.split()[0]), "b": 40}),
        lambda sum: Use("delegate", {"agent": "reviewer", "message": sum}),
        lambda review: Use("edit_file", {"path": "main.py", "old": "# NOTE\n", "new": f"# {review}\n"}),
        Use("run_command", {"command": "grep Reviewed main.py"}),
        lambda line: Say(f"The file says {line}"),
    )
    return "# Reviewed: The sum of 2 and 40 is 42."


def acpx_drives_every_protocol(bench):
    def acpx(*arguments):
        agent = shlex.join([*bench.command, "--mcp", str(bench.home / "mcp.json"), "acp"])
        options = ["--agent", agent, "--approve-all", "--format", "json", "--ttl", "1", "--timeout", "150"]
        output, _ = bench.execute(NODE_MODULES / ".bin/acpx", *options, *arguments)
        return [json.loads(line) for line in output.splitlines()]

    def updates(frames, kind):
        found = [frame["params"]["update"] for frame in frames if frame.get("method") == "session/update"]
        return [update for update in found if update["sessionUpdate"] == kind]

    def said(frames, kind="agent_message_chunk"):
        return "".join(update["content"]["text"] for update in updates(frames, kind))

    note = chain(bench)
    bench.model.faults = [Fault(429), Fault(500), Fault("cut"), Fault("event")]
    acpx("sessions", "new")
    frames = acpx("Note how often greet is used")
    expect(said(frames), f"The file says {note}")
    assert said(frames, "agent_thought_chunk").count("Trying again") == 4
    assert (bench.root / "main.py").read_bytes() == MAIN.replace("# NOTE", note).encode()
    asked = [frame["params"]["toolCall"] for frame in frames if frame.get("method") == "session/request_permission"]
    assert [call["kind"] for call in asked] == ["other", "edit", "execute"], asked
    expect(asked[1]["content"][0]["newText"], note)
    assert {"fs/write_text_file", "terminal/create"} <= {frame.get("method") for frame in frames}

    eventually(lambda: not bench.processes(), "acpx, the agent and its servers to exit")
    bench.model.script = lambda talk: Say(f"You said {talk.prompts[0]!r}, and I used {' '.join(talk.calls)}.")
    frames = acpx("What happened?")
    assert {"session/load", "session/resume"} & {frame.get("method") for frame in frames}
    expect(said(frames), "'Note how often greet is used'", "code__references everything__get-sum delegate edit_file run_command.")
    acpx("sessions", "close")


def a_turn_is_one_trace(bench):
    note = chain(bench)
    output, _ = bench.run("Go", "--yes", "--mcp", bench.home / "mcp.json", OTEL_EXPORTER_OTLP_ENDPOINT=bench.model.url)
    expect(output, note)
    batches = [ExportTraceServiceRequest.FromString(body) for body in bench.model.traces]
    spans = [span for batch in batches for group in batch.resource_spans for scope in group.scope_spans for span in scope.spans]
    (turn,) = [span for span in spans if span.name == "invoke_agent"]
    names = [span.name for span in spans if span.trace_id == turn.trace_id]
    for name in ["session/prompt", "session/request_permission", "tools/call", "textDocument/references", "execute_tool"]:
        assert name in names, f"{name} is not among {names}"
    expect(bench.reviews.read_text().splitlines()[-1], turn.trace_id.hex())
    assert not any(secret in body for body in bench.model.traces for secret in [KEY.encode(), b"Reviewed"])


def failures_of_the_model_are_reported(bench):
    wrong = "sk-wrong-0123456789abcdef"
    _, errors = bench.run("Hi", status=1, **{f"{bench.provider.upper()}_API_KEY": wrong})
    expect(errors, "401", "Incorrect API key")
    assert wrong not in errors and bench.model.requests == 1, errors
    bench.play(Fault(429))
    start = time.monotonic()
    expect(bench.run("Hi", status=1)[1], "429")
    assert bench.model.requests == 6 and time.monotonic() - start >= 4
    for stop, reason in [("length", "max_tokens"), ("refusal", "refusal")]:
        bench.play(Say("Well", stop))
        expect(bench.run("Hi", status=1)[1], reason)
    bench.model.script = lambda _: Use("find_files", {})
    _, errors = bench.run("Hi", "--max-steps", "3", status=1)
    assert "max_turn_requests" in errors and errors.count("List files") == 3, errors


def tools_stay_within_bounds(bench):
    def result(tool, *options, **arguments):
        bench.play(Use(tool, arguments), Say)
        return bench.run("Go", *options)[0]

    expect(result("write_file", path="new.txt", content="x"), "did not allow")
    assert not (bench.root / "new.txt").exists()
    expect(result("read_file", path="../mcp.json"), "Error", "allowed directories")
    expect(result("no_such_tool"), "there is no tool")
    expect(result("read_file", file="main.py"), "missing field `path`")
    expect(result("run_command", "--yes", command="echo $OPENAI_API_KEY; exit 3"), "exited with 3", "[API key]")
    expect(result("run_command", "--yes", command="echo begun; sleep 600", timeout_seconds=1), "stopped after 1s")
    (bench.root / "long.txt").write_text("line\n" * 100_000)
    cut = result("read_file", path="long.txt")
    assert len(cut) < 41_000 and "read_more" in cut


def a_delegate_can_ask_and_be_cancelled(bench):
    answer = lambda question: Use("delegate", {"agent": "reviewer", "message": "that", "task_id": re.findall('"(.*)"', question)[0]})
    bench.play(Use("delegate", {"agent": "reviewer", "message": "ask"}), answer, Say)
    expect(bench.run("Go", "--yes")[0], "Reviewed: that")

    bench.play(Use("delegate", {"agent": "reviewer", "message": "linger"}))
    with subprocess.Popen([*bench.command, "run", "Go", "--yes"], cwd=bench.root, env=bench.environment, stderr=subprocess.PIPE) as agent:
        eventually(lambda: "linger" in bench.reviews.read_text(), "the task to start")
        agent.send_signal(signal.SIGINT)
        expect(agent.communicate(timeout=90)[1].decode(), "cancelled")
    eventually(lambda: "cancelled" in bench.reviews.read_text(), "the task's cancel")
    bench.model.script = lambda talk: Say(f"I had begun: {talk.calls}")
    expect(bench.run("Go on", "--continue")[0], "['delegate']")


def every_entry_passes_tieline_check(bench):
    scripts = {"Hello": Say("Hello to you"), "Hang": Say("Still going", gate=threading.Event())}
    write = Use("write_file", {"path": "new.txt", "content": ""})
    bench.model.script = lambda talk: Say("Done") if talk.results else scripts.get(talk.prompts[-1], write)
    prompts = [f"--allow-prompt={prompt}" for prompt in ["Hello", "Hang", "Write"]]

    def check(protocol, *arguments):
        report = json.loads(bench.execute(os.path.join(os.environ["BIN"], "tieline"), "check", protocol, "--format=json", *arguments)[0])
        print(f"  {protocol}:", dict(Counter(it["status"] for it in report["checks"])))
        assert not (faults := [it for it in report["checks"] if it["status"] in ("fail", "warn")]), json.dumps(faults, indent=1)

    check("acp", *prompts, "--", *bench.command, "acp")
    port, token = REVIEWER_PORT + 1, "--header=Authorization: Bearer secret"
    environment = {**bench.environment, "TIELINE_TOKEN": "secret", "RUST_LOG": "warn,tieline_jsonrpc=error"}
    with subprocess.Popen([*bench.command, "serve", f"127.0.0.1:{port}"], cwd=bench.root, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            await_port(port)
            check("a2a", *prompts, token, f"http://127.0.0.1:{port}")
            # The token is a fixed one, so there is no OAuth server to point to.
            check("mcp", '--allow-tool=tieline-agent={"message": "Hello"}', "--skip=mcp.auth.metadata", token, f"http://127.0.0.1:{port}/mcp")
        finally:
            server.terminate()
        log = server.communicate(timeout=90)[1]
    assert server.returncode == 0 and len(log.splitlines()) == 1, log


def the_demonstration_shows_four_protocols(bench):
    output, _ = bench.execute(os.path.join(os.environ["BIN"], "demo"))
    expect(output, "session/request_permission", "tools/call", "SendStreamingMessage", "textDocument/references")
    expect(output.split("The answer:")[1], "1 use in 1 file", "5", "5 words")


SCENARIOS = [
    (the_official_sdk_reads_the_model, BOTH),
    (acpx_drives_every_protocol, BOTH),
    (a_turn_is_one_trace, ONE),
    (failures_of_the_model_are_reported, BOTH),
    (tools_stay_within_bounds, ONE),
    (a_delegate_can_ask_and_be_cancelled, ["anthropic"]),
    (every_entry_passes_tieline_check, ONE),
    (the_demonstration_shows_four_protocols, ONE),
]
