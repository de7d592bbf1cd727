"""The docs name only what exists."""

import re
import shlex
from pathlib import Path

import pytest
from test_public_names import commands, flags

import stepscope

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [text for language, text in found if language in languages]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), (path, anchor)


def test_commands_have_the_options_that_examples_use():
    known = {command: flags(command) for command in commands()}
    text = "".join(block for page in PAGES for block in blocks(page, "sh", "console"))
    lines = re.findall(r"^(?:\$ |srun [^\n]*?)?stepscope (.*)", text, re.M)
    assert len(lines) > 10
    for line in lines:
        command, *words = shlex.split(line, comments=True)
        ours = re.split(r"\b(?:python|torchrun|dp|accelerate)\b", " ".join(words))[0]
        assert {word for word in ours.split() if word.startswith("-")} <= {*known[command], "--"}


def test_python_examples_use_names_that_are_public():
    code = "\n".join(block for page in PAGES for block in blocks(page, "python"))
    used = set(re.findall(r"\b(?:ss|stepscope)\.(\w+)\(", code))
    assert len(used) > 5
    assert [name for name in used if name.startswith("_") or not hasattr(stepscope, name)] == []
