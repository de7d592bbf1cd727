"""Compiles the bridge against the torch in use, once for all processes, and loads it."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import platform
import shlex
import shutil
import stat
import sys
import tempfile
from pathlib import Path

from .. import _core, _notices

_SOURCES = [Path(__file__).with_name(name) for name in ("bridge.cpp", "bridge.h")]


@functools.cache
def load() -> bool:
    """Whether the native engine can be used. If not, it says so once."""
    try:
        _core.load_bridge(build())
    except (_core.Error, OSError) as error:
        _notices.notice(
            "bridge",
            f"windows use the torch engine, which costs more, since the native one is not to be "
            f"had: {error}. `stepscope doctor --build` tries again.",
        )
        return False
    return True


def cached_path() -> Path:
    import hashlib  # noqa: PLC0415

    torch = sys.modules["torch"]
    abi = int(torch._C._GLIBCXX_USE_CXX11_ABI)
    # Builds from one commit, as by conda and PyPI, differ in their configuration.
    library = Path(torch.__path__[0], "lib", "libtorch_cpu.so")
    build_id = f"{torch.version.git_version} {library.stat().st_size} {platform.machine()}"
    digest = hashlib.sha256(b"".join([build_id.encode(), *map(Path.read_bytes, _SOURCES)]))
    return _cache() / f"bridge-torch{torch.__version__}-abi{abi}-{digest.hexdigest()[:16]}.so"


def build() -> Path:
    """Returns the library, compiled now unless it is in the cache. Raises ``Error``."""
    path = cached_path()
    if path.exists():
        return path
    _compiler()
    # The lock dies with its holder, and the next process takes over.
    with open(path.with_suffix(".lock"), "a") as lock:
        with contextlib.suppress(OSError):  # Without locks, each compiles its own.
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            version = sys.modules["torch"].__version__
            _core.tell(f"compiling the operator bridge for torch {version}, once")
            compile_against_torch(_SOURCES[0], path)
    return path


def _cache() -> Path:
    """A folder that nobody else can write to, since code is loaded from it."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    chosen = os.environ.get("STEPSCOPE_CACHE")
    fallback = Path(tempfile.gettempdir(), f"stepscope-cache-{os.geteuid()}")
    for folder in [Path(chosen)] if chosen else [Path(home, "stepscope"), fallback]:
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = folder.stat()
            owned = {status.st_uid, folder.lstat().st_uid} <= {os.geteuid(), 0}
            usable = chosen or os.access(folder, os.W_OK)
            if owned and usable and not status.st_mode & stat.S_IWOTH:
                return folder.absolute()
    raise _core.Error("there is no private folder for it; name one in STEPSCOPE_CACHE")


def _compiler() -> list[str]:
    named = shlex.split(os.environ.get("CXX", ""))
    for command in [named] if named else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    raise _core.Error(f"no C++ compiler was found{f' ({named[0]}, from CXX)' if named else ''}")


def compile_against_torch(source: Path, path: Path) -> None:
    import subprocess  # noqa: PLC0415

    compiler, torch = _compiler(), sys.modules["torch"]
    root = Path(torch.__path__[0])
    # conda's torch only links to its libraries, and has its headers beside those.
    libraries = (root / "lib" / "libtorch_cpu.so").resolve().parent
    with tempfile.TemporaryDirectory(dir=path.parent, prefix="building-") as folder:
        built = Path(folder, path.name)
        command = [
            *compiler,
            *("-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-fvisibility=hidden", "-w"),
            *(["-DSTEPSCOPE_DEBUG_TORCH"] if torch.version.debug else []),
            f"-D_GLIBCXX_USE_CXX11_ABI={int(torch._C._GLIBCXX_USE_CXX11_ABI)}",
            *(f"-I{root / 'include'}", "-isystem", str(libraries.parent / "include")),
            *(str(source), "-o", str(built)),
            *(f"-L{libraries}", "-ltorch_cpu", "-lc10"),
        ]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False
        )
        if done.returncode != 0 or not built.exists():
            lines = done.stderr.splitlines() or [f"exit status {done.returncode}"]
            cause = next((line for line in lines if "error" in line), lines[-1])
            raise _core.Error(f"{compiler[0]} could not compile it ({cause.strip()})")
        built.replace(path)
