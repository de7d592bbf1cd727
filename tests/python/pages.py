"""The docs, and the examples in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)
    return [text for language, text in found if language in languages]


def command_lines(page):
    """Of its `sh` blocks, and after the prompts in its `console` blocks."""
    typed = re.findall(r"^\$ (.*)", "".join(blocks(page, "console")), re.M)
    return typed + "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
