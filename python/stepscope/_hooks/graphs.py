"""Hooks on the classes that capture and replay graphs, such as ``torch.cuda.CUDAGraph``."""

from __future__ import annotations

from types import ModuleType

from .. import _accelerator
from .patches import Patches

_METHODS = ("capture_begin", "capture_end", "replay")


def place(patches: Patches, torch: ModuleType) -> None:
    def hook_classes(_kind: object = None) -> None:
        modules = [backend.module for backend in _accelerator.backends()]
        for module in [*modules, getattr(torch, "accelerator", None)]:
            for name, graph in list(getattr(module, "__dict__", {}).items()):
                if name.endswith("Graph") and all(hasattr(graph, each) for each in _METHODS):
                    for method in _METHODS:
                        patches.wrap_if_function(graph, method, method)

    hook_classes()
    patches.after(torch, "_register_device_module", hook_classes)
