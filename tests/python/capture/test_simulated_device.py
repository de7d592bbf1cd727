"""The simulated device is as unkind as a real one. stepscope has no part in these tests.

A process can register one backend, for good. So the cases run in forks of one other process.
"""

import functools
import json
import os
import sys
import threading
import time
import traceback
from pathlib import Path

import pytest
from support import execute

CASES = {}
LONG = 1000  # seconds of a kernel that no test outlasts, however busy the machine


def case(function=None, *, ranks=1):
    if function is None:
        return functools.partial(case, ranks=ranks)
    CASES[function.__name__] = function, ranks
    return function


def mark(torch):
    event = torch.Event(enable_timing=True)
    event.record()
    return event


def seconds(start, end):
    end.synchronize()
    return start.elapsed_time(end) / 1e3


@case
def the_host_runs_ahead(torch, sim):
    start = mark(torch)
    sim.launch(LONG)
    model = torch.nn.Sequential(torch.nn.Conv1d(2, 2, 1, device="sim"), torch.nn.ReLU())
    model(torch.ones(2, 2, device="sim")).sum().backward()
    torch.optim.AdamW(model.parameters()).step()
    torch.ones(2).to("sim", non_blocking=True).to("cpu", non_blocking=True)
    end = mark(torch)
    assert (start.query(), end.query()) == (True, False)
    assert sim.counts()["synchronisations"] == 0
    with pytest.raises(RuntimeError, match=r"completed|not ready"):
        start.elapsed_time(end)


@case
def reading_a_value_waits(torch, sim):
    x = torch.ones(1, device="sim")
    waits = x.item, x.cpu, x.nonzero, lambda: x.copy_(torch.ones(1)), torch.accelerator.synchronize
    for count, wait in enumerate(waits, 1):
        sim.launch(0.05)
        end = mark(torch)
        wait()
        assert end.query()
        assert sim.counts()["synchronisations"] == count


@case
def a_full_queue_blocks(torch, sim):
    sim.configure(queue_depth=5)
    start = time.monotonic()
    for _ in range(15):
        sim.launch(0.02)
    assert time.monotonic() - start >= 0.2
    assert sim.counts()["synchronisations"] == 0


@case
def streams_and_devices_run_side_by_side(torch, sim):
    main, side = torch.sim.current_stream(), torch.sim.Stream()
    with torch.sim.stream(side):
        sim.launch(LONG)
    assert mark(torch).query()
    main.wait_stream(side)
    assert not mark(torch).query()
    torch.accelerator.set_device_index(1)
    assert mark(torch).query()


@case
def backward_runs_on_autograds_thread_and_the_forwards_stream(torch, sim):
    x, threads = torch.ones(1, device="sim", requires_grad=True), []
    x.register_hook(lambda _: threads.append(threading.get_ident()))
    with torch.sim.stream(side := torch.sim.Stream()):
        y = sim.timed(x, 0, LONG)
    y.backward()
    assert threads[0] != threading.get_ident()
    assert not side.query()


@case
def a_capture_queues_nothing_and_a_replay_all(torch, sim):
    graphs = [torch.sim.SimGraph()]
    if hasattr(torch.accelerator, "Graph"):
        graphs.append(torch.accelerator.Graph())
    for graph in graphs:
        with torch.sim.stream(stream := torch.sim.Stream()):
            graph.capture_begin()
            sim.timed(torch.ones(1, device="sim", requires_grad=True), 0, LONG).backward()
            assert torch.sim.is_current_stream_capturing()
            graph.capture_end()
            assert stream.query()
            graph.replay()
            assert not stream.query()
    assert sim.counts()["events_touched_in_capture"] == 0


@case
def events_spoil_a_capture(torch, sim):
    before = mark(torch)
    sim.begin_raw_capture()
    inside = mark(torch)
    with pytest.raises(RuntimeError, match="capturing"):
        before.query()
    with pytest.raises(RuntimeError, match="previous error"):
        sim.end_raw_capture()
    with pytest.raises(RuntimeError, match="capturing"):
        inside.query()
    assert sim.counts()["events_touched_in_capture"] == 2


@case
def events_can_misbehave(torch, sim):
    event, untimed = mark(torch), torch.sim.current_stream().record_event()
    with pytest.raises((RuntimeError, ValueError), match="timing"):
        untimed.elapsed_time(untimed)
    sim.configure(elapsed_time_delay=0.1)
    sim.launch(0)
    start = time.monotonic()
    event.elapsed_time(event)
    assert time.monotonic() - start >= 0.1
    sim.configure(frozen=True)
    assert not event.query()
    sim.configure(failing_events=True)
    with pytest.raises(RuntimeError, match="launch failure"):
        mark(torch)


@case
def products_take_time_by_their_size(torch, sim):
    sim.configure(flops_per_second=1e4)
    x = torch.ones(10, 10, device="sim")
    sim.launch(1)  # Otherwise the host's pace would show.
    start = mark(torch)
    product = x @ x
    assert seconds(start, mark(torch)) == pytest.approx(0.2)
    assert product.sum().item() == 1000


@case
def memory_is_counted_and_runs_out(torch, sim):
    assert not torch.sim.is_initialized()
    sim.configure(capacity=10_240)
    held = torch.empty(2000, device="sim:1")
    assert [torch.accelerator.memory_allocated(index) for index in (0, 1)] == [0, 8192]
    with pytest.raises(torch.OutOfMemoryError, match="Tried to allocate"):
        held.clone()
    del held
    assert (torch.sim.memory_allocated(1), torch.sim.max_memory_allocated(1)) == (0, 8192)


@case(ranks=2)
def a_collective_holds_the_stream_and_not_the_host(torch, sim):
    group, x = torch.distributed, torch.ones(1, device="sim")
    options = group.AllreduceOptions()
    options.asyncOp = False
    assert group.group.WORLD.allreduce([x], options) is None
    sim.configure(returns_work=True)
    assert group.group.WORLD.allreduce([x], options) is not None
    sim.drain()
    if group.get_rank() == 1:
        sim.launch(LONG)
    work = group.all_reduce(x, async_op=True)
    time.sleep(0.1)
    assert mark(torch).query() == (group.get_rank() == 0)
    work.wait()
    group.all_reduce(x)
    time.sleep(0.1)
    assert not mark(torch).query()
    assert sim.counts()["synchronisations"] == 0


@case(ranks=3)
def all_ranks_go_at_the_pace_of_the_slowest(torch, sim):
    group = torch.distributed
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2, device="sim"))
    for step in range(8):
        if step == 3:
            sim.launch(1)
            group.all_reduce(torch.ones(1, device="sim"))
            start = mark(torch)
        output = model(torch.ones(2, device="sim"))
        sim.timed(output, 0.02 * group.get_rank(), 0.01).sum().backward()
    assert seconds(start, mark(torch)) == pytest.approx(5 * 0.05, rel=0.02)
    ranks = [None] * 3
    group.all_gather_object(ranks, group.get_rank())
    assert ranks == [0, 1, 2]


def run_rank(name, rank, torch, sim):
    function, ranks = CASES[name]
    try:
        if ranks > 1:
            store = torch.distributed.FileStore(f"{name}.store", ranks)
            torch.distributed.init_process_group("simccl", store=store, rank=rank, world_size=ranks)
        function(torch, sim)
        if ranks > 1:  # No rank leaves while another may need its arrivals.
            store.set(f"done{rank}", "")
            store.wait([f"done{other}" for other in range(ranks)])
    except BaseException:
        Path(f"{name}.{rank}.error").write_text(traceback.format_exc())
        os._exit(1)
    os._exit(0)


def run_cases():
    import simulated_device as sim
    import torch
    import torch._dynamo  # Each fork with an optimizer would import it again.

    sim.libraries.build("simccl")
    statuses = {}
    for name, (_, ranks) in CASES.items():
        children = [os.fork() or run_rank(name, rank, torch, sim) for rank in range(ranks)]
        statuses[name] = [os.waitpid(child, 0)[1] for child in children]
    print(json.dumps(statuses))


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    env = {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(Path(__file__).parents[1])}
    result = execute(sys.executable, __file__, cwd=folder, env=env)
    return folder, json.loads(result.stdout)


@pytest.mark.parametrize("name", CASES)
def test_that(name, outcomes):
    folder, statuses = outcomes
    assert not any(statuses[name]), "".join(map(Path.read_text, folder.glob(f"{name}.*.error")))


if __name__ == "__main__":
    run_cases()
