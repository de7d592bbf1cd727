"""Reports, status and pages of generated runs: a million steps, and 1,024 ranks of 10,000.

python large_runs.py MAKE_RUN
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from browser import chromium
from table import part, row


def timed(*command):
    """The median of five runs' seconds, and the lines of its output."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        output = subprocess.run(command, capture_output=True, check=True).stdout
        times.append(time.perf_counter() - start)
    return statistics.median(times), output.splitlines()


def seconds_until_usable(browser, path):
    """From asking for the page until a click on it has been answered."""
    page = browser.new_page()
    start = time.perf_counter()
    page.goto(path.as_uri())
    page.evaluate("document.querySelector('#incidents a').click()")
    page.wait_for_selector("#step-detail h3")
    seconds = time.perf_counter() - start
    page.close()
    return seconds


def measure(make_run, browser, ranks, steps):
    part(f"{ranks:,} {'ranks' if ranks > 1 else 'rank'} of {steps:,} steps")
    with tempfile.TemporaryDirectory() as folder:
        run, page = Path(folder, "run"), Path(folder, "page.html")
        subprocess.run([make_run, run, str(ranks), str(steps)], check=True)
        os.sync()  # Writing it back would take a core.
        floor, _ = timed("md5sum", *run.glob("*/*/steps.*"))
        for command, aim in ("status", "1 s"), ("report", "5 s"):
            seconds, lines = timed("stepscope", command, run)
            ours, beside = f"{seconds:.2f} s, {len(lines)} lines", f"`md5sum` {floor:.2f} s"
            row(f"`{command}`", ours, beside, f"{seconds / floor:.2f}", aim * (ranks > 1))
        subprocess.run(
            ["stepscope", "report", run, "--html", page], capture_output=True, check=True
        )
        seconds = statistics.median(seconds_until_usable(browser, page) for _ in range(5))
        ours = f"{page.stat().st_size / 1e6:.1f} MB, usable in {seconds:.2f} s"
        row("the page", ours, aim="5 MB, 2 s")


if __name__ == "__main__":
    with chromium() as launched:
        measure(sys.argv[1], launched, 1, 1_000_000)
        measure(sys.argv[1], launched, 1024, 10_000)
