"""Drives the bridge with one real language server, which must be on PATH.

Usage: check.py SERVER
"""

import json
import os
import signal
import sys
import tempfile
from pathlib import Path

from peers import Bridge

# In each project `greet` is declared in the first file. The second, with CRLF
# line ends, uses it after characters that every encoding counts differently.
RUST = {
    "src/words.rs": "pub fn greet(n: u32) -> u32 {\n    n + 1\n}\npub trait Pet { fn feed(&self); }\n"
    "pub struct Cat { pub age: u32 }\nimpl Pet for Cat { fn feed(&self) {} }\npub struct Dog;\nimpl Pet for Dog { fn feed(&self) {} }\n",
    "src/lib.rs": 'pub mod words;\r\nuse words::greet;\r\npub fn run() -> (&\'static str, u32) { ("é漢😀", greet(1)) }\r\n',
    "Cargo.toml": '[package]\nname = "sample"\nversion = "0.1.0"\nedition = "2021"\n',
}
PYTHON = {
    "words.py": "def greet(n: int) -> int:\n    return n + 1\nclass Cat:\n    def feed(self): ...\nclass Dog:\n    def feed(self): ...\n",
    "main.py": '\ufefffrom words import greet\r\ndef run():\r\n    return ("é漢😀", greet(1))\r\n',
}
TYPESCRIPT = {
    "words.ts": "export function greet(n: number): number {\n  return n + 1;\n}\nexport class Cat { feed() {} }\nexport class Dog { feed() {} }\n",
    "main.ts": '\ufeffimport { greet } from "./words";\r\nexport function run() {\r\n  return ["é漢😀", greet(1)];\r\n}\r\n',
    "extra.ts": "export {};\n",
    "tsconfig.json": '{ "compilerOptions": { "strict": true } }',
}
GO = {
    "words.go": "package sample\n\nfunc greet(n int) int {\n\treturn n + 1\n}\n\ntype Cat struct{}\ntype Dog struct{}\n\n"
    "func (c *Cat) feed() {}\nfunc (d Dog) feed() {}\n",
    "main.go": 'package sample\r\nvar F = greet\r\nfunc run() (string, int) { return "é漢😀", greet(1) }\r\n',
    "go.mod": "module sample\n\ngo 1.22\n",
}
CPP = {
    "words.h": "inline int greet(int n) {\n  return n + 1;\n}\nstruct Cat { void feed() {} };\nstruct Dog { void feed() {} };\n",
    "main.cpp": '#include "words.h"\r\nauto f = greet;\r\nint run() { return sizeof("é漢😀") + greet(1); }\r\n',
}
PROJECTS = {
    "rust-analyzer": RUST, "pyright": PYTHON, "ty": PYTHON, "tsc": TYPESCRIPT,
    "typescript-language-server": TYPESCRIPT, "gopls": GO, "clangd": CPP,
}


def expect(answer, *parts):
    if os.environ.get("VERBOSE"):
        print(answer, end="\n\n", flush=True)
    assert all(part in answer for part in parts), f"expected {parts} in:\n{answer}"


def descendants(pid):
    for task in Path(f"/proc/{pid}/task").iterdir():
        for child in (task / "children").read_text().split():
            yield int(child)
            yield from descendants(child)


def check(server, root, bridge):
    files, complete = PROJECTS[server], "State: complete"
    words, main = list(files)[:2]
    uses = ("2 uses in 1 file", f"declared at {words}", main, "é漢😀", complete)

    expect(bridge.call("references", symbol="greet"), *uses)
    expect(bridge.call("status"), server, "ready")
    expect(bridge.call("definition", symbol="greet", file=main, line=3), "1 definition\n", words, "n + 1", complete)
    expect(bridge.call("outline", file=words), "function greet", "feed", complete)
    expect(bridge.call("find_symbol", query="gree"), words, "greet", complete)
    expect(bridge.call("hover", symbol="greet"), "greet(", complete)
    expect(bridge.call("calls", symbol="greet"), "Called by", f"run  {main}:3")
    expect(bridge.call("rename", symbol="feed", new_name="eat", apply=True), "ambiguous", "Cat::feed", "Dog::feed")
    expect(bridge.call("references", symbol="Dog.feed"), "declared at", complete)
    if server == "rust-analyzer":
        expect(bridge.call("implementations", symbol="Pet"), "2 implementations", complete)
        expect(bridge.call("hover", symbol="Cat::age"), "age: u32", complete)

    # Its pushes carry no version, so it can never confirm that a file is clean.
    clean = "unconfirmed" if server == "typescript-language-server" else complete
    for content, expected in [
        (files[main].replace("greet(1)", 'greet("one")'), ("3: error", complete)),
        (files[main], (clean,)),
    ]:
        (root / main).write_bytes(content.encode())
        answer = bridge.call("diagnostics", file=main)
        expect(answer, *expected)
        assert (": error" in answer) == (content != files[main]), answer

    if server == "typescript-language-server":
        workers = [pid for pid in descendants(bridge.process.pid) if b"tsserver.js" in Path(f"/proc/{pid}/cmdline").read_bytes()]
        assert workers
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
        expect(bridge.call("references", symbol="greet"), *uses)

    # The rename follows an edit at once.
    files = {**files, words: "\n\n" + files[words]}
    (root / words).write_bytes(files[words].encode())
    expect(bridge.call("rename", symbol="greet", new_name="welcome"), "Would change 2 files", complete)
    expect(bridge.call("rename", symbol="greet", new_name="welcome", file=main, line=3, apply=True), "Changed 2 files")
    for name, content in files.items():
        assert (root / name).read_bytes() == content.replace("greet", "welcome").encode(), name
    expect(bridge.call("references", symbol="welcome"), *uses)

    if server == "tsc":
        (root / "extra.ts").write_text("export const two = welcome(1);\n")
        title = 'Add import from "./words"'
        expect(bridge.call("code_actions", file="extra.ts", line=1), title)
        expect(bridge.call("code_actions", file="extra.ts", line=1, apply=title), "Changed 1 file")
        expect(bridge.call("diagnostics"), "0 problems", complete)


with tempfile.TemporaryDirectory() as folder:
    server = sys.argv[1]
    root, config = Path(folder) / "a [é] b", Path(folder) / "bridge.toml"
    for name, content in PROJECTS[server].items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode())
    if server == "clangd":
        commands = [{"directory": str(root), "file": "main.cpp", "arguments": ["c++", "-c", "main.cpp"]}]
        (root / "compile_commands.json").write_text(json.dumps(commands))
    # The pinned rust-analyzer is older than the toolchain, and rightly warns that it cannot expand macros.
    options = "initialization_options.procMacro.enable = false" * (server == "rust-analyzer")
    config.write_text(f"index_timeout = 180\nrequest_timeout = 120\n[servers.{server}]\n{options}")
    with Bridge(root, "--config", config) as bridge:
        check(server, root, bridge)
    print(f"{server}: ok")
