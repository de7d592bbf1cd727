"""Arms stepscope in a process under ``stepscope run``, then runs the sitecustomize it hides.

Every Python, however old, must be able to run this file.
"""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
_ours = sys.modules.pop(__name__)
try:
    if sys.version_info >= (3, 7):  # noqa: UP036
        __import__("_stepscope_launch").arm(__import__("_stepscope_imports").after_import)
finally:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
    try:
        __import__("sitecustomize")
    except ImportError as _error:
        if getattr(_error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, _ours)
