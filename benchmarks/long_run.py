"""A million steps: the recorder's resident memory, its disk use, and the time to report on them."""

import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import stepscope


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def record(run, count):
    """Returns the most memory that was resident at any ten-thousandth step."""
    most = 0
    for step in range(count):
        for name in ("data", "forward", "backward", "optimizer"):
            with run.phase(name):
                pass
        run.step({"samples": 32})
        if step % 10_000 == 0:
            most = max(most, resident_mib())
    return most


def median_seconds(*command):
    times = []
    for _ in range(7):
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main():
    with tempfile.TemporaryDirectory() as folder:
        with stepscope.Run(folder, strict=True) as run:
            record(run, 100_000)
            early = resident_mib()
            most = record(run, 900_000)
        assert stepscope.load(folder).to_dict()["ranks"][0]["step_count"] == 1_000_000
        print(f"resident   {early:.1f} MiB at step 100,000; at most {most - early:+.1f} MiB after")

        segments = sorted(Path(folder).glob("*/*/steps.*"))
        print(f"disk       {sum(path.stat().st_size for path in segments) / 1e6:.0f} bytes a step")

        report = median_seconds("stepscope", "report", folder)
        floor = median_seconds("md5sum", *segments)
        print(f"report     {report:.2f} s, {report / floor:.1f} times md5sum of the same files")


if __name__ == "__main__":
    main()
