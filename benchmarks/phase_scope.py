"""Runs the program built from phase_scope.cpp, and prints its medians as ratios."""

import json
import os
import subprocess
import sys
import tempfile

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
    row["run_name"]: row["real_time"]
    for row in json.loads(output)["benchmarks"]
    if row.get("aggregate_name") == "median"
}
for name, ns in sorted(medians.items()):
    print(f"{name:22} {ns:5.1f} ns, {ns / medians['two_clock_reads']:.2f} times two clock reads")
