"""Makes the backend of a process group. Its ranks meet in a file that they all map."""

import atexit
import ctypes
import os
import tempfile

from .libraries import declare, load, timeline


def new_backend(store, rank, size, timeout):
    create = load("simccl", ctypes.PyDLL).sim_new_backend
    declare(create, ctypes.py_object, ctypes.py_object, ctypes.c_int, ctypes.c_int, ctypes.c_int)
    if rank == 0:
        board, path = tempfile.mkstemp(prefix="simccl-")
        store.set("board", path)
    else:
        path = store.get("board")
        board = os.open(path, os.O_RDWR)
    if store.add("opened", 1) == size:
        os.unlink(path)
    # A host that ran ahead can end before its device has told the others of its arrivals.
    atexit.unregister(timeline.sim_await_ranks)
    atexit.register(timeline.sim_await_ranks, 10)
    try:
        return create(store, rank, size, board)
    finally:
        os.close(board)
