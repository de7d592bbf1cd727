"""What the adapters share."""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping
from typing import Any


def missing(framework: str, extra: str) -> ImportError:
    return ImportError(
        f"stepscope.integrations.{extra} needs {framework}, which is not installed. "
        f"Install it with: pip install 'stepscope[{extra}]'"
    )


def run_dir_under(folder: object) -> str | None:
    """Beside the framework's own output, unless the environment names one or that is remote."""
    if not folder or os.environ.get("STEPSCOPE_DIR") or "://" in str(folder):
        return None
    return os.path.join(str(folder), "stepscope")


def scalars(prefix: str, figures: Mapping[Any, Any] | None) -> dict[str, Any]:
    """The numbers and one-element tensors among a framework's figures. None is read."""
    found = {}
    for name, value in (figures or {}).items():
        if isinstance(value, Mapping):
            found.update(scalars(f"{prefix}{name}/", value))
        elif isinstance(value, numbers.Real) or _size_of(value) == 1:
            found[f"{prefix}{name}"] = value
    return found


def _size_of(value: Any) -> object:
    if hasattr(value, "numel"):
        return value.numel()
    return 1 if getattr(value, "shape", None) == () else None
