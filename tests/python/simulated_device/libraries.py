"""Compiles this folder's C++ against the installed torch, once, and loads it."""

import ctypes
import fcntl
import hashlib
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import torch

HERE = Path(__file__).parent
TORCH = Path(torch.__file__).parent


def build(name):
    source = HERE / f"{name}.cpp"
    flags = ["-std=c++20", "-shared", "-fPIC"]
    if name == "timeline":
        flags += ["-O1"]
        libraries = []
    else:
        flags += [f"-isystem{TORCH}/include", f"-isystem{TORCH}/include/torch/csrc/api/include"]
        flags += [f"-isystem{sysconfig.get_path('include')}"]
        libraries = [f"-L{TORCH}/lib", "-lc10", "-ltorch_cpu", "-ltorch_python"]
    digest = hashlib.sha256(f"{torch.__version__} {sys.version}".encode())
    for file in [source, *sorted(HERE.glob("*.hpp"))]:
        digest.update(file.read_bytes())
    cache = Path(os.environ.get("STEPSCOPE_CACHE") or HERE.parents[2] / "build/bridges")
    library = cache / "simulated_device" / f"{name}-{digest.hexdigest()[:16]}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with library.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                unfinished = library.with_suffix(".new")
                subprocess.run(["g++", *flags, source, "-o", unfinished, *libraries], check=True)
                unfinished.replace(library)
    return library


def load(name, kind=ctypes.CDLL):
    """Later libraries use the symbols of earlier ones."""
    return kind(str(build(name)), mode=ctypes.RTLD_GLOBAL)


def declare(function, result, *arguments):
    function.restype, function.argtypes = result, arguments


timeline = load("timeline")
declare(timeline.sim_launch, None, ctypes.c_double)
declare(timeline.sim_await_ranks, None, ctypes.c_double)
declare(timeline.sim_is_capturing, ctypes.c_bool)
declare(timeline.sim_new_graph, ctypes.c_void_p)
declare(timeline.sim_delete_graph, None, ctypes.c_void_p)
declare(timeline.sim_replay, None, ctypes.c_void_p)
declare(timeline.sim_begin_capture, ctypes.c_char_p)
declare(timeline.sim_end_capture, ctypes.c_char_p, ctypes.c_void_p)


class Settings(ctypes.Structure):
    _fields_ = (
        ("queue_depth", ctypes.c_int64),
        ("capacity", ctypes.c_int64),
        ("elapsed_time_delay", ctypes.c_double),
        ("flops_per_second", ctypes.c_double),
        ("collective_time", ctypes.c_double),
        ("returns_work", ctypes.c_bool),
        ("frozen", ctypes.c_bool),
        ("failing_events", ctypes.c_bool),
    )


class Counts(ctypes.Structure):
    _fields_ = (
        ("synchronisations", ctypes.c_int64),
        ("events_touched_in_capture", ctypes.c_int64),
        ("records", ctypes.c_int64),
        ("queries", ctypes.c_int64),
        ("elapsed_times", ctypes.c_int64),
        ("events_made", ctypes.c_int64),
    )


settings = Settings.in_dll(timeline, "sim_settings")
counters = Counts.in_dll(timeline, "sim_counts")


class RawGraph:
    """A capture as a C++ library makes it: torch's classes know nothing of it."""

    def __init__(self):
        self._handle = timeline.sim_new_graph()

    def __del__(self, delete=timeline.sim_delete_graph):
        delete(self._handle)

    def begin(self):
        if error := timeline.sim_begin_capture():
            raise RuntimeError(error.decode())

    def end(self):
        if error := timeline.sim_end_capture(self._handle):
            raise RuntimeError(error.decode())

    def replay(self):
        timeline.sim_replay(self._handle)
