"""A run that any release has recorded opens, whole."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import cli, report, spans

import stepscope as ss

RUNS = Path(__file__).parents[1] / "runs"


def as_much_as(expected, found):
    """`found` without the keys that have been added since."""
    if isinstance(expected, dict):
        return {key: as_much_as(value, found[key]) for key, value in expected.items()}
    if isinstance(expected, list):
        return [as_much_as(*pair) for pair in zip(expected, found, strict=True)]
    return found


@pytest.mark.parametrize("said", sorted(RUNS.glob("format*.json")), ids=lambda path: path.stem)
def test_it_says_what_it_said(said):
    shutil.copytree(said.with_suffix(""), "run")
    expected, found = json.loads(said.read_text()), report()
    assert as_much_as(expected, found["ranks"]) == expected
    assert found["warnings"] == []
    cli("export", "run", "-o", "trace.json")
    assert "naïve phase" in {
        span["name"] for span in spans("trace.json", "user_annotation", "phase")
    }


def test_todays_format_has_its_run():
    ss.Run("run").close()
    version = re.search(r"\d+", Path("run/stepscope-run").read_text())[0]
    assert (RUNS / f"format{version}.json").exists()
