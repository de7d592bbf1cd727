"""How the engines reach the run that is recording, if there is one."""

from __future__ import annotations

from . import _core

_told: set[str] = set()


def inform(topic: str, message: str) -> None:
    """Warns once, and leaves a line in the run's report."""
    if session := _core.active_session():
        session.inform(topic, message)
    elif topic not in _told:
        _told.add(topic)
        _core.warn(message)


def has_trained() -> bool:
    session = _core.active_session()
    return session is not None and session.steps_ended > 0
