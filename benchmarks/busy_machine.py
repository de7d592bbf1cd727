"""Other work for all cores, which comes and goes as it does on a shared machine."""

import contextlib
import multiprocessing
import os
import random
import time


def work_in_spells(seed):
    """Spells of up to 4 s. Processes with one seed work at the same times."""
    chance = random.Random(seed)
    until = time.monotonic()
    while True:
        until += chance.uniform(0.2, 4)
        while time.monotonic() < until:
            sum(range(10_000))
        until += chance.uniform(0.2, 4)
        time.sleep(max(until - time.monotonic(), 0))


@contextlib.contextmanager
def busy_machine(load):
    """Up to `load` busy processes for each core, in groups that start and stop together."""
    fork = multiprocessing.get_context("fork")
    processes = [
        fork.Process(target=work_in_spells, args=(group,), daemon=True)
        for group in range(load)
        for _ in os.sched_getaffinity(0)
    ]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.join()
