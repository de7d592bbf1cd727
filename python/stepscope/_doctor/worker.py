"""The process that runs the checks. With each result it says whether it can go on."""

from __future__ import annotations

import faulthandler
import importlib
import os
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from .result import describe, failed, skipped


def main(descriptor: str, program: str, folder: str, *names: str) -> None:
    faulthandler.enable()
    os.set_inheritable(int(descriptor), False)
    results = Connection(int(descriptor), readable=False)
    try:
        importlib.import_module("torch")
    except Exception as error:
        remedy = "Activate the environment that you train in."
        results.send((failed(f"{sys.executable} cannot import torch: {error}. {remedy}"), False))
        return

    from . import checks  # noqa: PLC0415
    from .accelerator import Accelerator, find_kind  # noqa: PLC0415

    # An error can leave a device in a capture, or unusable, so this process ends at the first.
    try:
        if (kind := find_kind()) is None:
            results.send((checks.no_accelerator(), False))
            return
        bench = checks.Bench(Accelerator(kind), program, Path(folder))
        results.send((checks.accelerator(bench), True))
        for name in names:
            results.send((getattr(checks, name)(bench), True))
    except checks.UnsupportedError as error:
        reason = f"torch cannot run this job here even without stepscope ({error})."
        results.send((skipped(reason, traceback=traceback.format_exc()), False))
    except Exception as error:
        results.send((failed(describe(error), traceback=traceback.format_exc()), False))
