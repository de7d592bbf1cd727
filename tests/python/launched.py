"""What ``stepscope run`` does to a job, in this process: it saves importing a framework again."""

import contextlib
import os

from stepscope import _active


@contextlib.contextmanager
def as_if_launched(monkeypatch):
    os.mkdir("notes")
    with monkeypatch.context() as patch:
        patch.setenv("STEPSCOPE_LAUNCH", os.path.abspath("notes"))
        patch.setenv("STEPSCOPE_DIR", os.path.abspath("run"))
        _active.start_if_launched()
        try:
            yield
        finally:
            _active.close(_active.session, None)
