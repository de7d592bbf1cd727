"""What a check says."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Result:
    status: Literal["passed", "failed", "skipped"]
    message: str
    figures: dict[str, Any]


def passed(message: str, **figures: Any) -> Result:
    return Result("passed", message, figures)


def failed(message: str, **figures: Any) -> Result:
    return Result("failed", message, figures)


def skipped(reason: str, **figures: Any) -> Result:
    return Result("skipped", reason, figures)


def judged(faults: list[str], success: str, **figures: Any) -> Result:
    return failed(" ".join(faults), **figures) if faults else passed(success, **figures)


def milliseconds(ns: float) -> str:
    return f"{ns / 1e6:.2f} ms"


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"
