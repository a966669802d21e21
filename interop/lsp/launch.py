"""Times launch to the first right answer, for the bridge and for pyright alone, in turns.

Usage: launch.py REQUESTS_SOURCE LAUNCHES
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from peers import Bridge, LanguageServer


def bridged(root):
    start = time.monotonic()
    with Bridge(root) as bridge:
        answer = bridge.call("references", symbol="to_native_string")
        return time.monotonic() - start, answer.startswith("13 uses in 5 files") and "State: complete" in answer


def alone(root):
    """Pyright is told where the function is, and asked until it finds the declaration and every use."""
    start = time.monotonic()
    with LanguageServer(["pyright-langserver", "--stdio"], root) as server:
        params = server.open(root / "requests/_internal_utils.py", "to_native_string")
        while len(server.request("textDocument/references", params) or []) != 14:
            assert time.monotonic() - start < 120, "pyright never found them all"
            time.sleep(0.02)
        return time.monotonic() - start


with tempfile.TemporaryDirectory() as folder:
    root, launches = Path(folder), int(sys.argv[2])
    shutil.copytree(sys.argv[1], root / "requests", ignore=shutil.ignore_patterns("__pycache__"))
    runs = [(*bridged(root), alone(root)) for _ in range(launches)]
ours, right, floor = zip(*runs)
ratio = median(a / b for a, b in zip(ours, floor))
print(f"first answer complete and right: {sum(right)} of {launches}")
print(f"median seconds: bridge {median(ours):.2f}, pyright alone {median(floor):.2f}; median ratio {ratio:.2f}")
sys.exit(not all(right) or ratio > 1.5)
