"""On whatever accelerator is there. scripts/gpu-check runs these with only torch and pytest."""

import pytest
import torch
from models import sgd, update
from support import only_rank, report, steps
from torch import nn

import stepscope as ss

KIND = torch._C._get_accelerator().type
DEVICE = getattr(torch, KIND)
MIB = 2**20

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(KIND == "cpu" or not DEVICE.is_available(), reason="needs an accelerator"),
]


def milliseconds_of(work):
    start, end = (DEVICE.Event(enable_timing=True) for _ in range(2))
    start.record()
    work()
    end.record()
    end.synchronize()
    return start.elapsed_time(end)


@pytest.fixture(scope="module")
def job():
    """A model whose forward pass takes the device several milliseconds."""
    for size in (64 << doublings for doublings in range(9)):
        model, batch = nn.Linear(size, size).to(KIND), torch.ones(size, size, device=KIND)
        if min(milliseconds_of(lambda m=model, x=batch: m(x)) for _ in range(3)) > 3:
            break
    optimizer = sgd(model)
    update(model, optimizer, batch)
    return model, optimizer, batch


@pytest.fixture
def _no_synchronisation():
    """CUDA can tell. On other backends, `stepscope doctor --device` looks for it."""
    forbid = getattr(DEVICE, "set_sync_debug_mode", lambda _: None)
    forbid("error")
    yield
    forbid("default")


def wait_for_device():
    event = DEVICE.Event()
    event.record()
    while not event.query():
        pass


@pytest.mark.usefixtures("job", "_no_synchronisation")
def test_steps_sum_to_the_devices_time(job):
    start, end = (DEVICE.Event(enable_timing=True) for _ in range(2))
    with ss.Run("run", step_on="optimizer", strict=True):
        update(*job)
        start.record()
        for _ in range(30):
            update(*job)
        end.record()
        wait_for_device()
    timed = [step["device_phases"] for step in steps()[1:]]
    assert all(phases["forward"] > 0 and phases["backward"] > 0 for phases in timed)
    total = sum(sum(phases.values()) for phases in timed)
    assert total == pytest.approx(1e6 * start.elapsed_time(end), rel=0.02)
    assert only_rank()["step_time"]["clock"] == "device"
    assert report()["warnings"] == []


@pytest.mark.parametrize("generic", [False, True])
def test_a_replayed_graph_is_a_step(job, generic):
    classes = vars(getattr(torch, "accelerator", pytest) if generic else DEVICE)
    kinds = [
        each
        for name, each in classes.items()
        if name.endswith("Graph") and hasattr(each, "capture_begin")
    ]
    if not kinds:
        pytest.skip("this torch has no such class of graph")
    with ss.Run("run", step_on="optimizer", strict=True):
        DEVICE.synchronize()
        with DEVICE.stream(DEVICE.Stream()):
            for _ in range(3):
                update(*job)
            DEVICE.synchronize()
            graph = kinds[0]()
            graph.capture_begin()
            update(*job)
            graph.capture_end()
        for _ in range(5):
            graph.replay()
        DEVICE.synchronize()
    job[1].zero_grad()
    assert ["replay" in step["phases"] for step in steps()] == [False] * 3 + [True] * 5
    assert all(step["device_phases"]["replay"] > 3e6 for step in steps()[4:])


@pytest.mark.usefixtures("_no_synchronisation")
def test_logging_never_synchronises():
    infos = []

    class Witness(ss.Observer):
        def on_step_end(self, info):
            infos.append(info.metrics)

    loss = torch.zeros((), device=KIND)
    with ss.Run("run", observers=[Witness(), ss.DeviceMemoryObserver()], strict=True) as run:
        for _ in range(20):
            run.log({"loss": loss.add_(1)})
            run.step()
    assert [metrics["loss"] for metrics in infos] == list(range(1, 21))
    assert all(metrics[f"memory/{KIND}:0/allocated"] > 0 for metrics in infos)
    if KIND == "cuda":
        assert infos[-1]["memory/cuda:0/used"] > 0


def test_a_peak_inside_a_step_and_running_out_of_memory_are_seen():
    def train():
        with ss.Run("run", observers=[ss.DeviceMemoryObserver()]) as run:
            torch.empty(400 * MIB, dtype=torch.uint8, device=KIND)
            run.step()
            torch.empty(4 << 40, dtype=torch.uint8, device=KIND)

    with pytest.raises(torch.cuda.OutOfMemoryError):
        train()
    assert steps()[0]["metrics"][f"memory/{KIND}:0/peak"] >= 400 * MIB
    assert only_rank()["attempts"][0]["failure"]["out_of_memory"]["requested_bytes"] == 4 << 40


@pytest.mark.skipif(KIND != "cuda", reason="needs a backend whose kernels torch.profiler records")
def test_a_window_holds_kernels(job):
    observer = ss.ProfilerObserver(schedule=ss.schedule(wait=1, warmup=1, active=3, repeat=1))
    with ss.Run("run", step_on="optimizer", observers=[observer], strict=True):
        for _ in range(8):
            update(*job)
    assert only_rank()["windows"][0]["engine"] == "torch"
    assert only_rank()["device"]["kernel_calls"] >= 9
    assert only_rank()["attempts"][0]["devices"][0].startswith("GPU-")
