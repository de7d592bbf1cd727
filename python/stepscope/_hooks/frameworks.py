"""Where in training frameworks hooks go, for what torch's own do not show.

They are placed whether or not an adapter is used. A method that a version lacks is passed over.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType

from . import resume
from .patches import Patches

# The module, the class in it (if any), its functions, and the kind of hook around them.
_Hooked = tuple[str, str, str, str]

_LIGHTNING_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_LIGHTNING: list[_Hooked] = [
    # These run inside the optimizer's closure, and are no module's call.
    (
        "strategies.strategy",
        "Strategy",
        "training_step validation_step test_step predict_step",
        "step_method",
    ),
    ("loops.fetchers", "_DataFetcher", "__next__", "data"),
    ("loops.evaluation_loop", "_EvaluationLoop", "run", "evaluation"),
    ("trainer.trainer", "Trainer", "save_checkpoint", "checkpoint"),
]

_HOOKED: list[_Hooked] = [
    *(
        (f"{package}.{module}", owner, names, kind)
        for package in _LIGHTNING_PACKAGES
        for module, owner, names, kind in _LIGHTNING
    ),
    (
        "torch.distributed.pipelining.stage",
        "_PipelineStageBase",
        "forward_one_chunk",
        "pipeline_stage",
    ),
    ("transformers.trainer", "Trainer", "_evaluate", "evaluation"),
    ("transformers.trainer", "Trainer", "_save_checkpoint", "checkpoint"),
    ("megatron.training.training", "", "evaluate", "evaluation"),
    ("megatron.training.training", "", "save_checkpoint", "checkpoint"),
]


def _place(owner_name: str, names: str, kind: str, patches: Patches, module: ModuleType) -> None:
    owner = getattr(module, owner_name, None) if owner_name else module
    for name in names.split():
        if hasattr(owner, name):
            patches.wrap(owner, name, kind)


PLACES: list[tuple[str, str, Callable[[Patches, ModuleType], None]]] = [
    *(
        (module, names, functools.partial(_place, owner, names, kind))
        for module, owner, names, kind in _HOOKED
    ),
    *(
        (f"{package}.loops.training_epoch_loop", "a resume", resume.place_in_lightning)
        for package in _LIGHTNING_PACKAGES
    ),
    ("transformers.trainer", "a resume", resume.place_in_transformers),
    ("accelerate.data_loader", "skipped batches", resume.place_in_accelerate),
]
