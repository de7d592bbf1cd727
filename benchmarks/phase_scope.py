"""Runs the program built from phase_scope.cpp, and prints its medians as ratios."""

import json
import os
import subprocess
import sys
import tempfile

from table import row

with tempfile.TemporaryDirectory() as folder:
    output = subprocess.check_output(
        [
            sys.argv[1],
            "--benchmark_format=json",
            "--benchmark_repetitions=15",
            "--benchmark_min_time=0.2",
            "--benchmark_enable_random_interleaving",
        ],
        env={**os.environ, "STEPSCOPE_DIR": folder},
    )
medians = {
    each["run_name"]: each["real_time"]
    for each in json.loads(output)["benchmarks"]
    if each.get("aggregate_name") == "median"
}
clocks = medians.pop("two_clock_reads")
for name, ns in sorted(medians.items()):
    ratio = f"{ns / clocks:.2f}"
    row(f"C++ {name.replace('_', ' ')}", f"{ns:.0f} ns", f"two clock reads {clocks:.0f} ns", ratio)
