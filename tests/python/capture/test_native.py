"""The native engine beside torch.profiler."""

import ctypes
import threading
from collections import Counter
from pathlib import Path

import pytest
import torch
import workloads
from support import calls, only_rank, spans, trace

import stepscope as ss

HOST = ("cpu_op", "user_annotation")


def profile_of(profiler, step, path, **options):
    schedule = profiler.schedule(wait=0, warmup=1, active=2, repeat=1)
    with profiler.profile(
        activities=[ss.ProfilerActivity.CPU], schedule=schedule, record_shapes=True, **options
    ) as prof:
        for _ in range(3):
            step()
            prof.step()
    prof.export_chrome_trace(path)
    return prof


def links(path):
    """The names at both ends of each arrow from forward to backward."""
    name_at = {(span["tid"], span["ts"]): span["name"] for span in spans(path, *HOST)}
    ends = {}
    for event in trace(path)["traceEvents"]:
        if event.get("cat") == "fwdbwd":
            ends.setdefault(event["id"], {})[event["ph"]] = name_at[event["tid"], event["ts"]]
    return Counter((end["s"], end["f"]) for end in ends.values())


@pytest.mark.parametrize("build", [workloads.mlp, workloads.convnet, workloads.transformer])
def test_it_sees_what_torch_profiler_sees(build):
    step = build()
    theirs = profile_of(torch.profiler, step, "theirs.json")
    ours = profile_of(ss, step, "ours.json", engine="native")
    assert not spans("ours.json", "Trace"), "the torch engine has taken over"

    def described(path):
        keys = ("Input Dims", "Input type") if torch.__version__ >= "2.5" else ()
        return Counter(
            (span["cat"], span["name"], *(str(span["args"].get(key, [])) for key in keys))
            for span in spans(path, *HOST)
        )

    assert described("ours.json") == described("theirs.json")
    assert links("ours.json") == links("theirs.json")
    assert links("ours.json")["aten::addmm", "AddmmBackward0"] > 0
    for by_shape in (False, True):
        counts = [
            {
                (row.key, str(row.input_shapes or [])): row.count
                for row in prof.key_averages(by_shape)
            }
            for prof in (ours, theirs)
        ]
        assert counts[0] == counts[1]


def test_its_times_are_those_of_the_wall_clock():
    import time

    with ss.profile(engine="native") as prof:
        before = time.time_ns()
        with ss.record_function("nap"):
            inside = time.time_ns()
            time.sleep(0.05)
            still_inside = time.time_ns()
        after = time.time_ns()
    prof.export_chrome_trace("t.json")
    (nap,) = spans("t.json", *HOST)
    start = trace("t.json")["baseTimeNanoseconds"] + round(nap["ts"] * 1000)
    slack = 100_000
    assert before - slack <= start <= inside + slack
    assert still_inside - slack <= start + nap["dur"] * 1000 <= after + slack


def test_each_thread_has_its_track():
    x = torch.ones(2)
    begun, go = threading.Barrier(3), threading.Event()

    def work(operator):
        begun.wait()
        go.wait()
        for _ in range(6000):
            operator(x, x)

    threads = [threading.Thread(target=work, args=[op]) for op in (torch.add, torch.mul)]
    for thread in threads:
        thread.start()
    begun.wait()
    with ss.profile(engine="native") as prof:
        go.set()
        for thread in threads:
            thread.join()
    prof.export_chrome_trace("t.json")
    seen = Counter((span["name"], span["tid"]) for span in spans("t.json", *HOST))
    assert seen == {
        ("aten::add", threads[0].native_id): 6000,
        ("aten::mul", threads[1].native_id): 6000,
    }


def test_windows_open_and_close_beside_busy_threads_and_ranges_that_outlive_them():
    done = threading.Event()

    def work():
        while not done.is_set():
            with ss.record_function("long"):
                for _ in range(50):
                    torch.ones(2).neg()

    threads = [threading.Thread(target=work) for _ in range(3)]
    outliving = []
    with ss.Run(
        "run", observers=[ss.ProfilerObserver(ss.schedule(wait=0, warmup=0, active=1))]
    ) as run:
        for thread in threads:
            thread.start()
        for _ in range(100):
            outliving.append(ss.record_function("outlives").__enter__())
            torch.ones(1).abs()
            run.step()
        done.set()
        for thread in threads:
            thread.join()
    for each in outliving:
        each.__exit__(None, None, None)
    assert len(only_rank()["windows"]) == 100
    assert calls()["aten::neg"] > 0


def has_callback():
    library = ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"))
    library._ZN2at18hasGlobalCallbacksEv.restype = ctypes.c_bool
    return library._ZN2at18hasGlobalCallbacksEv()


def test_a_loader_that_forks_inside_a_window_adds_nothing_to_it_and_drops_the_callback():
    class Data(torch.utils.data.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return torch.ones(1).cos(), has_callback()

    loader = torch.utils.data.DataLoader(Data(), num_workers=1, multiprocessing_context="fork")
    with ss.Run("run", observers=[ss.ProfilerObserver(ss.step_range(0, 4))]) as run:
        for batch, in_worker in loader:
            assert (has_callback(), in_worker.item()) == (True, False)
            batch.neg()
            run.step()
    assert (calls()["aten::neg"], "aten::cos" in calls()) == (4, False)


def test_no_callback_is_installed_outside_a_window():
    seen = []
    with ss.Run("run", observers=[ss.ProfilerObserver(engine="native")]) as run:
        for _ in range(7):
            seen.append(has_callback())
            run.step()
    assert seen == [False, False, True, True, True, False, False]
