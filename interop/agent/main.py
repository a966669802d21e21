"""Runs the scenarios that are named, or all, each with the model APIs that it lists."""

import subprocess
import sys
import tempfile
from pathlib import Path

import check
import ui
from bench import REVIEWER_PORT, Bench, await_port

with tempfile.NamedTemporaryFile() as reviews:
    reviewer = subprocess.Popen([sys.executable, Path(__file__).with_name("reviewer.py"), str(REVIEWER_PORT)], stdout=reviews)
    try:
        await_port(REVIEWER_PORT)
        scenarios = [it for it in check.SCENARIOS + ui.SCENARIOS if it[0].__name__ in sys.argv[1:] or not sys.argv[1:]]
        assert scenarios, "no scenario has that name"
        for scenario, providers in scenarios:
            for provider in providers:
                with tempfile.TemporaryDirectory() as folder:
                    scenario(Bench(Path(folder), provider, Path(reviews.name)))
                print(f"{scenario.__name__} ({provider}): ok", flush=True)
    finally:
        reviewer.kill()
