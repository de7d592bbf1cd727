"""A million steps: the recorder's resident memory and its disk use."""

import resource
import tempfile
from pathlib import Path

from table import row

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


def main():
    with tempfile.TemporaryDirectory() as folder:
        with stepscope.Run(folder, strict=True) as run:
            record(run, 100_000)
            early = resident_mib()
            most = record(run, 900_000)
        assert stepscope.load(folder).to_dict()["ranks"][0]["step_count"] == 1_000_000
        row("resident memory, from step 100,000 to 1,000,000", f"{most - early:+.1f} MiB")
        size = sum(path.stat().st_size for path in Path(folder).glob("*/*/steps.*"))
        row("disk, a step with four phases", f"{size / 1e6:.0f} bytes")


if __name__ == "__main__":
    main()
