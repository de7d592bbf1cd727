"""A ``torch_npu.profiler`` that behaves as the real one's source does, on a machine without one.

``install`` writes this file out as a package, because the engine also uses it from another process.
"""

import enum
import json
import os
import shutil
import sys
import time
import types
from pathlib import Path

made = []
_handler_settings = {}


def install(monkeypatch):
    package = Path("site/torch_npu/profiler").absolute()
    package.mkdir(parents=True)
    (package.parent / "__init__.py").touch()
    (package / "__init__.py").write_text(
        "from .profiler import *\nfrom .profiler import _ExperimentalConfig\n"
    )
    shutil.copy(__file__, package / "profiler.py")
    monkeypatch.syspath_prepend(package.parents[1])
    monkeypatch.setenv("PYTHONPATH", str(package.parents[1]))
    for name in [name for name in sys.modules if name.startswith("torch_npu")]:
        del sys.modules[name]
    return __import__("torch_npu.profiler").profiler


class ProfilerActivity(enum.Enum):
    CPU = 0
    NPU = 1


class ProfilerLevel:
    Level0, Level1, Level2 = "Level0", "Level1", "Level2"


class AiCMetrics:
    PipeUtilization, Memory = "ACL_AICORE_PIPE_UTILIZATION", "ACL_AICORE_MEMORY_BANDWIDTH"


class _ExperimentalConfig:
    def __init__(
        self, profiler_level="Level0", aic_metrics=AiCMetrics.PipeUtilization, l2_cache=False
    ):
        self.settings = (profiler_level, aic_metrics, l2_cache)


def tensorboard_trace_handler(dir_name=None, worker_name=None, analyse_flag=True, async_mode=False):
    _handler_settings.update(folder=dir_name, worker=worker_name)  # for the whole process
    return lambda prof: analyse_flag and analyse(prof.path)


class profile:
    """It takes the host's events from torch.profiler."""

    def __init__(
        self,
        *,
        activities=None,
        schedule=None,
        on_trace_ready=None,
        record_shapes=False,
        profile_memory=False,
        with_stack=False,
        with_flops=False,
        with_modules=False,
        experimental_config=None,
    ):
        self.activities = {activity.name for activity in activities}
        self.config = experimental_config.settings
        self.flags = (record_shapes, profile_memory, with_stack)
        self._on_trace_ready = on_trace_ready
        self.prof_if = types.SimpleNamespace(activities=set(activities))
        self.stopped = False
        made.append(self)

    def start(self):
        from torch.profiler import profiler

        self._inner = profiler.profile(activities=[profiler.ProfilerActivity.CPU])
        self._inner.start()

    def stop(self):
        if os.environ.get("FAKE_NPU_IS_LOST") and ProfilerActivity.NPU in self.prof_if.activities:
            return  # The real one first waits for the device.
        self._inner.stop()
        self.stopped = True
        if os.environ.get("FAKE_NPU_FAILS"):
            return  # The real one swallows its exceptions.
        name = f"{_handler_settings['worker']}_{os.getpid()}_{time.time_ns()}_ascend_pt"
        self.path = Path(_handler_settings["folder"], name)
        (self.path / "FRAMEWORK").mkdir(parents=True)
        self._inner.export_chrome_trace(str(self.path / "FRAMEWORK/raw.json"))
        self._on_trace_ready(self)


def analyse(profiler_path, max_process_number=1, export_type=None):
    """A bare array, with times as strings. Each aten::neg has a kernel of 5 µs."""
    raw = json.loads(Path(profiler_path, "FRAMEWORK/raw.json").read_text())
    events = [
        {"ph": "M", "name": "process_name", "pid": 7, "tid": 0, "args": {"name": "Ascend Hardware"}}
    ]
    for event in raw["traceEvents"]:
        if event.get("cat") in {"cpu_op", "user_annotation"}:
            ts = f"{raw['baseTimeNanoseconds'] // 1000 + int(event['ts'])}.000"
            events.append({**event, "cat": "cpu_op", "ts": ts})
            if event["name"] == "aten::neg":
                events.append({"ph": "X", "name": "Neg", "pid": 7, "tid": 2, "ts": ts, "dur": 5})
    output = Path(profiler_path, "ASCEND_PROFILER_OUTPUT")
    output.mkdir()
    (output / "trace_view.json").write_text(json.dumps(events))
    (output / "analysed_by").write_text(str(os.getpid()))
