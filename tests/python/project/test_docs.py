"""The docs' links lead somewhere, and the examples of extensions compile."""

import re
from pathlib import Path

import pytest
from pages import PAGES, ROOT, blocks
from support import execute


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), (path, anchor)


def test_the_examples_of_extensions_compile():
    files = {text.split()[1]: text for text in blocks("extending", "cpp")}
    assert len(files) == 5
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path("all.cpp").write_text("".join(f'#include "{name}"\n' for name in files))
    folders = (f"-I{folder}" for folder in ("src", ROOT / "src", ROOT / "include"))
    execute("g++", "-std=c++20", "-fsyntax-only", "-Wall", "-Werror", *folders, "all.cpp")
