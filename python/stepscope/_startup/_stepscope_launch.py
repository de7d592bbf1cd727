"""Loads stepscope into a process under ``stepscope run``, but only if it imports torch."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing typing would slow down every process's start.
if TYPE_CHECKING:
    from collections.abc import Callable


def leave_note(kind: str, text: str = "") -> None:
    """Tell the launcher how far we came, so that it can say why nothing was recorded."""
    if not os.environ.get("STEPSCOPE_LAUNCH"):
        return
    try:
        with open(os.path.join(os.environ["STEPSCOPE_LAUNCH"], kind), "xb") as note:
            note.write(text.encode(errors="replace"))
    except OSError:
        pass  # Another process has said so already, or the launcher is gone.


def arm(after_import: Callable[[str, Callable[[object], None]], object]) -> None:
    leave_note("python")
    after_import("torch", _load_or_tell)


def load_package() -> None:
    """Import this interpreter's own stepscope, or else the launcher's."""
    import importlib.util  # noqa: PLC0415

    found = importlib.util.find_spec("stepscope")
    if found is not None and found.origin is not None:  # not just some folder of that name
        importlib.import_module("stepscope")
        return
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    spec = importlib.util.spec_from_file_location("stepscope", os.path.join(package, "__init__.py"))
    if spec is None or spec.loader is None:
        raise ImportError(f"no package in {package}")
    sys.modules["stepscope"] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        for name in [name for name in sys.modules if name.partition(".")[0] == "stepscope"]:
            del sys.modules[name]
        raise ImportError("the launcher's copy is built for another version of Python") from error


def _load_or_tell(_torch: object) -> None:
    try:
        load_package()
    except Exception as error:
        leave_note("unusable", f"{sys.executable} (Python {sys.version.split()[0]}): {error}")
