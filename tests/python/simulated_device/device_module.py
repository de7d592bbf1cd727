"""`torch.sim`: what torch.cuda and torch.npu have in common, with wrappers like theirs."""

import contextlib
import types

import torch

from .libraries import RawGraph, settings, timeline

_initialized = False


def _lazy_init():
    global _initialized  # noqa: PLW0603
    _initialized = True


init = _lazy_init


def is_initialized():
    return _initialized


def is_available():
    return True


def device_count():
    return 2


def _index(device):
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        device = device.index
    return current_device() if device is None else device


def current_device():
    _lazy_init()
    return torch._C._accelerator_getDeviceIndex()


def set_device(device):
    torch._C._accelerator_setDeviceIndex(_index(device))


@contextlib.contextmanager
def device(device):
    previous = current_device()
    set_device(device)
    try:
        yield
    finally:
        set_device(previous)


def get_device_name(device=None):
    return get_device_properties(device).name


def get_device_properties(device=None):
    _lazy_init()
    return types.SimpleNamespace(name="Simulated accelerator", total_memory=settings.capacity)


def synchronize(device=None):
    torch._C._accelerator_synchronizeDevice(_index(device))


class Stream(torch.Stream):
    def __new__(cls, device=None, priority=0, **identity):
        _lazy_init()
        if identity:
            return super().__new__(cls, **identity)
        return super().__new__(cls, torch.device("sim", _index(device)), priority=priority)

    def wait_event(self, event):
        event.wait(self)

    def wait_stream(self, stream):
        self.wait_event(stream.record_event())

    def record_event(self, event=None):
        event = Event() if event is None else event
        event.record(self)
        return event


class Event:
    """No subclass of torch.Event, whose `elapsed_time` takes only that very class."""

    def __init__(self, enable_timing=False, blocking=False, interprocess=False):
        self._event = torch.Event("sim", enable_timing=enable_timing)

    def record(self, stream=None):
        self._event.record(current_stream() if stream is None else stream)

    def wait(self, stream=None):
        self._event.wait(current_stream() if stream is None else stream)

    def query(self):
        return self._event.query()

    def elapsed_time(self, end_event):
        return self._event.elapsed_time(end_event._event)

    def synchronize(self):
        self._event.synchronize()


def current_stream(device=None):
    _lazy_init()
    found = torch._C._accelerator_getStream(_index(device))
    return Stream(
        stream_id=found.stream_id, device_index=found.device_index, device_type=found.device_type
    )


def default_stream(device=None):
    found = current_stream(device)
    return Stream(stream_id=0, device_index=found.device_index, device_type=found.device_type)


def set_stream(stream):
    torch._C._accelerator_setStream(stream)


@contextlib.contextmanager
def stream(stream):
    if stream is None:
        yield
        return
    here, there = current_stream(), current_stream(stream.device)
    set_stream(stream)
    try:
        yield
    finally:
        set_stream(there)
        set_stream(here)


def is_current_stream_capturing():
    return timeline.sim_is_capturing()


class SimGraph:
    """Like torch.cuda.CUDAGraph. A replay takes the captured time, but computes no values."""

    def __init__(self):
        self._graph = RawGraph()

    def capture_begin(self, pool=None, capture_error_mode="global"):
        if current_stream().stream_id == 0:
            raise RuntimeError("Graphs must be captured on a non-default stream.")
        self._graph.begin()

    def capture_end(self):
        self._graph.end()

    def replay(self):
        self._graph.replay()


@contextlib.contextmanager
def graph(sim_graph, pool=None, stream=None):
    synchronize()
    with stream or Stream():
        sim_graph.capture_begin()
        try:
            yield
        finally:
            sim_graph.capture_end()


def memory_stats(device=None):
    return torch.accelerator.memory_stats(_index(device)) if _initialized else {}


def memory_stats_as_nested_dict(device=None):
    return torch._C._accelerator_getDeviceStats(_index(device)) if _initialized else {}


def memory_allocated(device=None):
    return memory_stats(device).get("allocated_bytes.all.current", 0)


def max_memory_allocated(device=None):
    return memory_stats(device).get("allocated_bytes.all.peak", 0)


def memory_reserved(device=None):
    return memory_stats(device).get("reserved_bytes.all.current", 0)


def max_memory_reserved(device=None):
    return memory_stats(device).get("reserved_bytes.all.peak", 0)


def reset_peak_memory_stats(device=None):
    torch.accelerator.reset_peak_memory_stats(_index(device))


def empty_cache():
    torch.accelerator.empty_cache()


def mem_get_info(device=None):
    _lazy_init()
    return torch.accelerator.get_memory_info(_index(device))


# The CPU computes all values, so its generator is the device's.
def manual_seed(seed):
    torch.default_generator.manual_seed(seed)


manual_seed_all = manual_seed


def get_rng_state(device=None):
    return torch.get_rng_state()


def set_rng_state(new_state, device=None):
    torch.set_rng_state(new_state)


def _is_in_bad_fork():
    return False


def get_amp_supported_dtype():
    return [torch.float16, torch.bfloat16]
