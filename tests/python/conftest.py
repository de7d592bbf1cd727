import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

# A shell ignores Ctrl-C for a job in the background, and the tests' processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

LAUNCHER_VARIABLES = ("STEPSCOPE_", "SLURM_", "OMPI_", "PMI", "TORCHELASTIC_", "MASTER_")


@pytest.fixture(autouse=True)
def _clean_surroundings(tmp_path, monkeypatch):
    """Each test has a folder of its own, and no launcher's variables."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(LAUNCHER_VARIABLES) or name in {"RANK", "WORLD_SIZE", "LOCAL_RANK"}:
            monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("STEPSCOPE_CACHE", str(Path(__file__).parents[2] / "build/bridges"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture(params=["native", "torch"])
def engine(request):
    return request.param


@pytest.fixture
def script(tmp_path):
    """Writes the pieces of a script to a file, and returns its name."""

    def write(*pieces, name="train.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("\n".join(map(textwrap.dedent, pieces)))
        return name

    return write


@pytest.fixture
def spawn():
    """Starts a process with piped output, and makes sure that it ends with the test."""
    started = []

    def start(*command, **options):
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()
        process.stderr.close()


@pytest.fixture(scope="session")
def faulty_system(tmp_path_factory):
    """The variable that preloads faulty_system.cpp."""
    library = tmp_path_factory.mktemp("preload") / "faulty_system.so"
    source = Path(__file__).with_name("faulty_system.cpp")
    subprocess.run(["g++", "-shared", "-fPIC", source, "-o", library], check=True)
    return {"LD_PRELOAD": str(library)}


@pytest.fixture
def shifted_clock(faulty_system, tmp_path):
    """Sets how far off the wall clock is, for the processes that get the variables it returns."""

    def shift(seconds):
        (tmp_path / "clock.new").write_text(str(seconds))
        (tmp_path / "clock.new").replace(tmp_path / "clock")
        return {**faulty_system, "FAULT_CLOCK": str(tmp_path / "clock")}

    return shift
