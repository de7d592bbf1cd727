"""Holds the direction of includes to the table of folders in docs/architecture.md.

A folder may include from those in its column "Uses", from what those use, and from the public
headers. Those include only each other. A file belongs to the row of the nearest folder above it.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

ROW = re.compile(r"^\| `src/([\w/]+)/` \|.*\|([^|]*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^">]+)')
PUBLIC = "stepscope"
MOST_FILES_IN_A_FOLDER = 40
# Libraries that only one folder may know.
KEPT_TO = dict.fromkeys(["ATen", "c10", "torch"], "bridge") | dict.fromkeys(
    ["nanobind", "Python.h"], "bindings"
)


def read_table(text: str) -> dict[str, set[str]]:
    """What each folder uses directly."""
    uses = {folder: set(re.findall(r"[\w/]+", cell)) for folder, cell in ROW.findall(text)}
    for folder, used in uses.items():
        if unknown := used - uses.keys():
            sys.exit(f"docs/architecture.md: src/{folder}/ uses {sorted(unknown)}: no such folders")
    return uses


def reachable(folder: str, uses: dict[str, set[str]]) -> set[str]:
    found: set[str] = set()
    while new := set().union(*(uses[each] for each in {folder, *found})) - found:
        found |= new
    return found


def folder_of(header: str, folders: Iterable[str]) -> str | None:
    return max((each for each in folders if header.startswith(f"{each}/")), key=len, default=None)


def wrong_includes(path: Path, folder: str, uses: dict[str, set[str]]) -> Iterator[str]:
    allowed = reachable(folder, uses) | {folder, PUBLIC}
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            bracket, header = match.groups()
            first, slash, _ = header.partition("/")
            theirs = folder_of(header, uses)
            is_ours = slash and (bracket == '"' or theirs)
            is_kept = KEPT_TO.get(first, folder) != folder
            if (is_ours and theirs not in allowed) or is_kept:
                yield f"{path}:{number}: {folder} may not include {header}"


def problems() -> Iterator[str]:
    uses = read_table(Path("docs/architecture.md").read_text())
    for folder in uses:
        if not Path("src", folder).is_dir():
            yield f"src/{folder}/ is missing"
        if folder in reachable(folder, uses):
            yield f"src/{folder}/ uses itself, through other folders"
    uses[PUBLIC] = set()
    for root in map(Path, ("include", "src")):
        for path in sorted(root.rglob("*.[ch]*")):
            if folder := folder_of(str(path.relative_to(root)), uses):
                yield from wrong_includes(path, folder, uses)
            else:
                yield f"{path.parent}/ is not in the table"


def crowded_folders() -> Iterator[str]:
    roots = map(Path, ("src", "python", "tests", "benchmarks", "docs"))
    paths = (path for root in roots for path in root.rglob("*.*") if path.suffix != ".pyc")
    for folder, count in Counter(path.parent for path in paths).items():
        if count > MOST_FILES_IN_A_FOLDER:
            yield f"{folder}/ has {count} files: divide it"


if __name__ == "__main__":
    if found := [*problems(), *crowded_folders()]:
        sys.exit("\n".join([*found, "Move the code, or change the table in docs/architecture.md."]))
