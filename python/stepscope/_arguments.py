"""Checks of arguments, with errors that name them."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable
from typing import Literal

PathLike = str | os.PathLike[str]
Ranks = Literal["all"] | int | Iterable[int]


def integer(argument: str, value: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{argument} must be an integer, not {type(value).__name__}") from None
    if abs(number) >= 2**62:
        raise ValueError(f"{argument} must be between -2**62 and 2**62, not {number}")
    return number


def step_number(argument: str, value: int) -> int:
    number = integer(argument, value)
    if number < 0:
        raise ValueError(f"{argument} must be a step number, 0 or more, not {number}")
    return number


def path(argument: str, value: PathLike) -> str:
    if not isinstance(value, (str, os.PathLike)):
        raise TypeError(f"{argument} must be a path, not {type(value).__name__}")
    if not os.fspath(value):
        raise ValueError(f"{argument} must not be empty")
    return os.fspath(value)


def optional_path(argument: str, value: PathLike | None) -> str | None:
    return None if value is None else path(argument, value)


def ranks(value: Ranks) -> list[int] | None:
    """``None`` for all."""
    if isinstance(value, str):
        if value != "all":
            raise ValueError(
                f'ranks must be "all" or a list of ranks such as [0, 3], not {value!r}'
            )
        return None
    numbers = [
        integer("ranks", rank) for rank in (value if isinstance(value, Iterable) else [value])
    ]
    if any(abs(rank) >= 2**31 for rank in numbers):
        raise ValueError(f"ranks holds a number that is no rank: {numbers}")
    return numbers


def callable_or_none(argument: str, value: object) -> None:
    if value is not None and not callable(value):
        raise TypeError(f"{argument} must be callable, not {type(value).__name__}")
