"""What users install, used outside the checkout. Each test builds it from the sources."""

import site
import sys
from pathlib import Path

import pytest
from support import execute, strict_json

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.install


def environment_with(requirement):
    """A new virtual environment. It borrows torch, which is too large to install again."""
    execute(sys.executable, "-m", "venv", "env")
    execute("env/bin/pip", "install", "--no-deps", requirement)
    (packages,) = Path("env/lib").glob("*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    return Path("env/bin").absolute()


def assert_does_the_main_job(programs):
    env = {"PATH": f"{programs}:/usr/bin:/bin"}
    execute("stepscope", "run", "python", ROOT / "examples/train.py", "--steps", "8", env=env)
    report = strict_json(execute("stepscope", "report", "--json", env=env).stdout)
    assert report["ranks"][0]["step_count"] == 8
    assert report["findings"][0]["kind"] == "input_bound"
    code = "import stepscope; print(stepscope.__file__, end='')"
    package = Path(execute("python", "-c", code, env=env).stdout).parent
    assert package.is_relative_to(programs.parent)
    assert {"py.typed", "_core.pyi"} <= {path.name for path in package.iterdir()}


def test_from_a_wheel():
    execute(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "dist", ROOT)
    (wheel,) = Path("dist").iterdir()
    assert_does_the_main_job(environment_with(wheel))


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_from_a_git_url():
    assert_does_the_main_job(environment_with(f"git+{ROOT.as_uri()}"))


def test_find_package():
    prefix = Path("prefix").absolute()
    for source, build in ((ROOT, "library"), (ROOT / "examples/cpp", "example")):
        execute("cmake", "-S", source, "-B", build, "-GNinja", f"-DCMAKE_INSTALL_PREFIX={prefix}")
        execute("cmake", "--build", build)
        execute("cmake", "--install", build)
    program = prefix / "bin/stepscope"
    assert "slope 3.000" in execute(program, "run", "-o", "run", "example/fit_line").stdout
    (rank,) = strict_json(execute(program, "report", "run", "--json").stdout)["ranks"]
    assert (rank["step_count"], set(rank["phases"])) == (100, {"data", "update", "other"})
