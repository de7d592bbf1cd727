"""Device times: against a fake, and on a real GPU where there is one."""

import time

import pytest
import torch
from fake_cuda import FakeCuda
from models import sgd, update
from support import only_rank, steps
from torch import nn

import stepscope as ss

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture
def cuda(monkeypatch):
    device = FakeCuda(monkeypatch)
    yield device
    assert device.violations == []


def loop(cuda, count, data_seconds, kernel_seconds):
    with ss.Run("run", strict=True) as run:
        for _ in range(count):
            with run.phase("data"):
                time.sleep(data_seconds)
            with run.phase("forward"):
                cuda.launch(kernel_seconds)
            run.step()
        cuda.drain()
    return ss.load("run").to_dict()


def test_a_wait_that_the_device_hides_is_no_finding(cuda):
    report = loop(cuda, 8, data_seconds=0.01, kernel_seconds=0.1)
    rank = only_rank()
    assert rank["phases"]["data"] > 0.8 * rank["duration_ns"]
    assert rank["steps"][0]["device_phases"] is None
    for step in rank["steps"][1:]:
        assert step["device_phases"]["forward"] == pytest.approx(100e6, abs=1e3)
        assert step["device_phases"]["data"] == 0
    assert report["findings"] == []
    assert rank["attempts"][0]["devices"] == ["GPU-id1"]


def test_a_starved_device_is_costed_by_its_own_wait(cuda):
    (finding,) = loop(cuda, 8, data_seconds=0.04, kernel_seconds=0.03)["findings"]
    device = only_rank()["steady"]["device_phases"]
    assert finding["cost_fraction"] == pytest.approx(device["data"] / sum(device.values()))
    assert 0.2 < finding["cost_fraction"] < 0.6  # The host waits nearly all the time.
    assert finding["message"].startswith("The device waits")


def test_events_are_reused(cuda):
    loop(cuda, 200, 0, 0)
    assert cuda.events_made < 20


def test_a_device_that_never_answers_costs_bounded_memory(cuda):
    cuda.frozen = True
    report = loop(cuda, 8000, 0, 0)
    assert cuda.events_made < 17000
    assert report["ranks"][0]["device_phases"] is None
    assert "no device times" in report["warnings"][0]


def test_a_replayed_graph_is_a_step_and_its_capture_is_none(cuda):
    model = nn.Linear(3, 1)
    optimizer = sgd(model)
    with ss.Run("run", step_on="optimizer", strict=True):
        for _ in range(2):
            update(model, optimizer)
        whole_step, forward_only = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        whole_step.capture_begin()
        update(model, optimizer)
        whole_step.capture_end()
        forward_only.capture_begin()
        model(torch.ones(3))
        forward_only.capture_end()
        for _ in range(4):
            forward_only.replay()
            whole_step.replay()
        cuda.drain()
    assert ["replay" in step["phases"] for step in steps()] == [False] * 2 + [True] * 4
    assert steps()[2]["device_phases"] is None
    assert steps()[3]["device_phases"]["replay"] >= 3.99e6


def test_a_failing_driver_is_one_warning(cuda, monkeypatch, capfd):
    with ss.Run("run") as run:
        run.step()
        monkeypatch.setattr(torch.cuda, "current_stream", lambda _: 1 / 0)
        for _ in range(5):
            with run.phase("forward"):
                run.step()
    assert capfd.readouterr().err.count("warning") == 1
    assert len(steps()) == 6
    assert "ZeroDivisionError" in ss.load("run").to_dict()["warnings"][0]


def test_ctrl_c_inside_our_call_reaches_the_script(cuda, monkeypatch):
    stream = torch.cuda.current_stream

    def interrupted(_index):
        monkeypatch.setattr(torch.cuda, "current_stream", stream)
        raise KeyboardInterrupt

    def train():
        with ss.Run("run", strict=True) as run:
            monkeypatch.setattr(torch.cuda, "current_stream", interrupted)
            for _ in range(1000):
                run.step()

    with pytest.raises(KeyboardInterrupt):
        train()
    assert len(steps()) == 1


def test_a_device_tensor_is_not_read(capfd):
    with ss.Run("run") as run:
        for _ in range(2):
            run.log({"loss": torch.ones((), device="meta"), "rate": 1})
            run.step()
    assert [step["metrics"] for step in steps()] == [{"rate": 1}] * 2
    assert capfd.readouterr().err.count('"loss" is a tensor on an accelerator') == 1


@needs_gpu
def test_real_device_times_without_a_synchronisation():
    model = nn.Linear(4096, 4096).cuda()
    optimizer, batch = sgd(model), torch.ones(4096, 4096, device="cuda")
    with ss.Run("run", step_on="optimizer", strict=True):
        torch.cuda.set_sync_debug_mode("error")
        try:
            for _ in range(10):
                update(model, optimizer, batch)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        torch.cuda.synchronize()
    assert all(step["device_phases"]["forward"] > 0 for step in steps()[1:])
    assert only_rank()["attempts"][0]["devices"][0].startswith("GPU-")


@needs_gpu
def test_real_graph_replay():
    model = nn.Linear(3, 3).cuda()
    optimizer, batch = sgd(model), torch.ones(2, 3, device="cuda")
    with ss.Run("run", step_on="optimizer", strict=True):
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                update(model, optimizer, batch)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            update(model, optimizer, batch)
        for _ in range(5):
            graph.replay()
    assert ["replay" in step["phases"] for step in steps()] == [False] * 3 + [True] * 5
