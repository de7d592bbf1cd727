"""A run that any release has recorded opens, whole."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import cli, report, spans, status

import stepscope as ss

RUNS = Path(__file__).parents[2] / "runs"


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


def test_evidence_stalls_and_fetches_are_still_read():
    shutil.copytree(RUNS / "format1_live", "run")
    (incident,) = report()["incidents"]
    assert (incident["step"], incident["cause"]) == (9, "naïve phase")
    assert incident["evidence"]["stack"] == ["/opt/job/train.py:18 in <module>"]
    shutil.rmtree("run/rank0/attempt1")
    assert "  /opt/job/train.py:22 in <module>" in status()["ranks"][0]["stack"]


def test_a_run_from_before_the_pulse_has_a_status():
    shutil.copytree(RUNS / "format1", "run")
    assert [rank["state"] for rank in status()["ranks"]] == ["finished", "finished"]
