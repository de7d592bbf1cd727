"""scripts/check_includes.py, on a small tree of its own."""

import sys
from pathlib import Path

import pytest
from support import EXAMPLES, execute

CHECK = [sys.executable, EXAMPLES.parent / "scripts/check_includes.py"]
USES = {"base": "", "run": "base", "cli": "run", "bindings": "run", "run/inner": "cli"}


@pytest.mark.parametrize(
    ("file", "header", "uses", "complaint"),
    [
        pytest.param("src/cli", '"base/a.hpp"', {}, "", id="through-another-folder"),
        pytest.param("src/base", "<stepscope/a.hpp>", {}, "", id="public"),
        pytest.param("src/base", '"run/a.hpp"', {}, "a.hpp:1: base may not", id="upwards"),
        pytest.param("src/base", "<run/a.hpp>", {}, "base may not", id="in-brackets"),
        pytest.param("src/base", '"../run/a.hpp"', {}, "base may not", id="relative"),
        pytest.param("src/bindings", '"cli/a.hpp"', {}, "bindings may not", id="sideways"),
        pytest.param("src/run/own", '"base/a.hpp"', {}, "", id="below-a-row"),
        pytest.param("src/cli", '"run/inner/a.hpp"', {}, "cli may not", id="row-below-a-row"),
        pytest.param("src/run", "<ATen/a.h>", {}, "run may not", id="torch"),
        pytest.param("include/stepscope", '"base/a.hpp"', {}, "stepscope may not", id="private"),
        pytest.param("src/new", "<map>", {}, "src/new/ is not in the table", id="new-folder"),
        pytest.param("src/base", "<map>", {"base": "cli"}, "uses itself", id="cycle"),
    ],
)
def test_it_holds_includes_to_the_table(script, file, header, uses, complaint):
    rows = [f"| `src/{folder}/` | its job | {cell} |" for folder, cell in (USES | uses).items()]
    script(*rows, name="docs/architecture.md")
    for folder in USES:
        Path("src", folder).mkdir(parents=True, exist_ok=True)
    script(f"#include {header}", name=f"{file}/a.hpp")
    assert complaint in execute(*CHECK, status=1 if complaint else 0).stderr
