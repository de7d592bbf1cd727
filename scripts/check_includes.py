"""Holds the direction of includes to the table of folders in docs/architecture.md.

A folder may include from those in its column "Uses", from what those use, and from the public
headers. Those include only each other.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROW = re.compile(r"^\| `src/(\w+)/` \|.*\|([^|]*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^">]+)')
PUBLIC = "stepscope"
# Libraries that only one folder may know.
KEPT_TO = dict.fromkeys(["ATen", "c10", "torch"], "bridge") | dict.fromkeys(
    ["nanobind", "Python.h"], "bindings"
)


def read_table(text: str) -> dict[str, set[str]]:
    """What each folder uses directly: a list of names, or "all but" one."""
    rows = dict(ROW.findall(text))
    uses = {}
    for folder, cell in rows.items():
        words = set(re.findall(r"\w+", cell)) - {"all", "but", "and"}
        if unknown := words - rows.keys():
            sys.exit(f"docs/architecture.md: src/{folder}/ uses {sorted(unknown)}: no such folders")
        uses[folder] = rows.keys() - words - {folder} if "all but" in cell else words
    return uses


def reachable(folder: str, uses: dict[str, set[str]]) -> set[str]:
    found: set[str] = set()
    while new := set().union(*(uses[each] for each in {folder, *found})) - found:
        found |= new
    return found


def wrong_includes(path: Path, folder: str, allowed: set[str], known: set[str]) -> Iterator[str]:
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            bracket, header = match.groups()
            first, slash, _ = header.partition("/")
            is_ours = slash and (bracket == '"' or first in known)
            if (is_ours and first not in allowed) or KEPT_TO.get(first, folder) != folder:
                yield f"{path}:{number}: {folder} may not include {header}"


def problems() -> Iterator[str]:
    uses = read_table(Path("docs/architecture.md").read_text())
    folders = {path.name for path in Path("src").iterdir() if path.is_dir()}
    for folder in sorted(folders ^ uses.keys()):
        yield f"src/{folder}/ is {'missing' if folder in uses else 'not in the table'}"
    places = {PUBLIC: (Path("include", PUBLIC), set[str]())}
    places |= {folder: (Path("src", folder), reachable(folder, uses)) for folder in uses}
    for folder, (place, below) in places.items():
        if folder in below:
            yield f"{place}/ uses itself, through other folders"
        for path in sorted(place.rglob("*")):
            if path.suffix in {".cpp", ".hpp", ".h"}:
                yield from wrong_includes(path, folder, below | {folder, PUBLIC}, folders)


if __name__ == "__main__":
    if found := list(problems()):
        sys.exit("\n".join([*found, "Move the code, or change the table in docs/architecture.md."]))
