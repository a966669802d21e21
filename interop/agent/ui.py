"""Scenarios for the terminal UI, in tmux. With VERBOSE set, each screen is printed."""

import os
import shlex
import signal
import threading
from contextlib import contextmanager
from pathlib import Path

from bench import AGENT, NODE_MODULES, eventually
from model import Say, Use


class Terminal:
    def __init__(self, bench):
        self.bench = bench

    def tmux(self, *arguments):
        return self.bench.execute("tmux", "-u", "-S", self.bench.home / "tmux", *arguments)[0]

    def enter(self, text):
        self.tmux("send-keys", "-l", text)
        self.press("Enter")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, *parts, without=()):
        def check():
            screen = self.tmux("capture-pane", "-p")
            return all(part in screen for part in parts) and not any(part in screen for part in without) and screen

        screen = eventually(check, lambda: f"{parts} in:\n{self.tmux('capture-pane', '-p')}")
        if os.environ.get("VERBOSE"):
            print(screen)
        return screen

    def program(self):
        """The shell's child."""
        return child(int(self.tmux("display", "-p", "#{pane_pid}")))

    def is_restored(self):
        eventually(lambda: self.tmux("display", "-p", "#{alternate_on}#{cursor_flag}") == "01\n", "the main screen")
        self.enter("stty -a | grep -o ' icanon\\| echo ' | tr -d '\\n'; echo end")
        self.shows(" icanon echo end")


def child(pid):
    return int("".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()[0])


@contextmanager
def opened(bench, *command):
    terminal = Terminal(bench)
    terminal.tmux("-f", "/dev/null", "new-session", "-d", "-x", "90", "-y", "30", "sh")
    try:
        terminal.enter(shlex.join(map(str, command)))
        terminal.shows("Enter sends")
        yield terminal
    finally:
        terminal.tmux("kill-server")


def the_ui_holds_a_conversation(bench):
    with opened(bench, *bench.command) as terminal:
        gate = threading.Event()
        bench.play(Say("Words arrive one \x1b[2J by one, 漢字 too, and here comes the last", gate=gate))
        terminal.enter("Stream")
        terminal.shows("› Stream", "here comes the", "Working", without=["last"])
        gate.set()
        terminal.shows("one �[2J by one, 漢字 too, and here comes the last", "Enter sends")

        edit = Use("edit_file", {"path": "words.py", "old": "...", "new": "return 1"})
        for keys, outcome, content in [(["Down", "Down"], "did not allow", "..."), (["Down"], "Saved.", "return 1")]:
            bench.play(edit, lambda result: Say(f"Result: {result}"))
            terminal.enter("Edit")
            terminal.shows("Permission", "-def greet(): ...", "+def greet(): return 1", "Always allow")
            terminal.press("Enter", *keys, "Enter")
            terminal.shows(outcome, "Enter sends")
            assert (bench.root / "words.py").read_text() == f"def greet(): {content}\n"

        bench.play(Use("run_command", {"command": "touch ran"}))
        terminal.enter("Run")
        terminal.shows("Permission", "Run touch ran")
        terminal.press("Escape")
        terminal.shows("Stopped: cancelled", "Enter sends", without=["Permission"])
        assert not (bench.root / "ran").exists()

        bench.play(Say("This answer is long enough to be wrapped on a narrow screen, and never ends", gate=threading.Event()))
        terminal.enter("Hang")
        terminal.shows("narrow screen, and never")
        terminal.tmux("resize-window", "-x", "40", "-y", "12")
        terminal.shows("long enough to be wrapped\non a narrow", "─" * 38 + "┘")
        terminal.tmux("resize-window", "-x", "90", "-y", "30")
        terminal.shows("wrapped on a narrow", "─" * 88 + "┘")
        terminal.press("C-c")
        terminal.shows("never\n\nStopped: cancelled", "Enter sends")
        terminal.press(*["PageUp"] * 9)
        terminal.shows("› Stream")
        terminal.press("C-c")
        terminal.is_restored()

        terminal.enter(shlex.join([*bench.command, "--continue"]))
        terminal.shows("› Hang", "Enter sends")
        os.kill(terminal.program(), signal.SIGTERM)
        terminal.is_restored()


def the_ui_drives_another_agent_and_outlives_its_crash(bench):
    examples = next(NODE_MODULES.glob("**/@agentclientprotocol/sdk/dist/examples"))
    with opened(bench, AGENT, "--", "node", examples / "agent.js") as terminal:
        terminal.enter("Hello")
        terminal.shows("Permission")
        terminal.press("Down", "Enter")
        terminal.shows("Enter sends", "✓")
        os.kill(child(terminal.program()), signal.SIGKILL)
        terminal.shows("tieline-agent:", "signal")
        terminal.is_restored()


SCENARIOS = [(the_ui_holds_a_conversation, ["openai"]), (the_ui_drives_another_agent_and_outlives_its_crash, ["openai"])]
