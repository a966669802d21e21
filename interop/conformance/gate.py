"""Compares a report with expected.txt. Usage: gate.py NAME REPORT"""

import json
import sys
from collections import Counter
from pathlib import Path

name, report = sys.argv[1], json.loads(Path(sys.argv[2]).read_text())
rows = (line.split() for line in Path(__file__).with_name("expected.txt").read_text().splitlines())
expected = {id for row in rows if row[:1] == [name] for id in row[1:]}
faulty = {"fail", "warn"} if name.startswith("tieline") else {"fail"}
found = {check["id"]: check for check in report["checks"] if check["status"] in faulty}

count = Counter(check["status"] for check in report["checks"])
is_right = set(found) == expected and not report["obstacle"] and count["pass"] > 0
totals = ", ".join(f"{count[status]} {status}" for status in ("pass", "fail", "warn", "skip"))
print("ok" if is_right else "FAILED", f"{name}: {totals} in {report['seconds']:.1f} s", report["obstacle"] or "")
for id in sorted(set(found) - expected):
    print(f"  unexpected {id}: {found[id]['findings'][0]['message']}")
for id in sorted(expected - set(found)):
    print(f"  missing {id}")
sys.exit(not is_right)
