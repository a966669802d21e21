"""Times a warm query on 50,000 files, through the bridge and to ty alone, in turns."""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from peers import Bridge, LanguageServer


def milliseconds(query):
    start = time.monotonic()
    query()
    return (time.monotonic() - start) * 1000


with tempfile.TemporaryDirectory() as folder:
    root, config = Path(folder) / "root", Path(folder) / "bridge.toml"
    for package in range(1000):
        (root / f"p{package}").mkdir(parents=True)
        for module in range(50):
            (root / f"p{package}/m{module}.py").write_text(f"def f{package}_{module}(): ...\n")
    config.write_text("request_timeout = 300\n[servers.ty]\n")
    with Bridge(root, "--config", config) as bridge, LanguageServer(["ty", "server"], root) as server:
        params = server.open(root / "p7/m7.py", "f7_7")

        def bridged():
            answer = bridge.call("hover", symbol="f7_7", file="p7/m7.py")
            assert "def f7_7" in answer and "State: complete" in answer, answer

        def alone():
            assert server.request("textDocument/hover", params)

        # Every open document is compared with the disk on each query, so fill their table.
        for package in range(300):
            bridge.call("outline", file=f"p{package}/m1.py")
        bridged(), alone()
        worst = 0
        for label, edits in [("unchanged tree", False), ("after an edit", True)]:
            added = []
            for turn in range(100):
                if edits:
                    (root / f"p{turn}/m2.py").write_text("x = 1\n")
                added.append(milliseconds(bridged) - milliseconds(alone))
            print(f"{label}: the bridge adds {median(added):.1f} ms (median), {quantiles(added, n=20)[-1]:.1f} ms (95th percentile)")
            worst = max(worst, median(added))
sys.exit(worst >= 50)
