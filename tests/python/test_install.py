"""What users install, used outside the checkout. It needs the build that scripts/test makes."""

import site
import sys
from pathlib import Path

import pytest
import torch
from support import EXAMPLES, calls, execute, marks, only_rank, steps, strict_json, windows
from test_tensorboard import steps_of

ROOT = EXAMPLES.parent
pytestmark = pytest.mark.install


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    reuse = ["--no-build-isolation", "-Cbuild-dir=build/dev"]
    execute(sys.executable, "-m", "pip", "wheel", "--no-deps", *reuse, "-w", folder, ROOT)
    (path,) = folder.iterdir()
    return path


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    execute("cmake", "--install", ROOT / "build/dev", "--component=Unspecified", "--prefix", folder)
    return folder


def environment_with(*requirements):
    execute(sys.executable, "-m", "venv", "env")
    execute("env/bin/pip", "install", "--no-compile", *requirements)
    return {"PATH": f"{Path('env/bin').absolute()}:/usr/bin:/bin"}


def assert_does_the_main_job(requirement):
    env = environment_with(requirement)
    # It borrows torch, which is too large to install again.
    (packages,) = Path("env/lib").absolute().glob("*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    command = ["python", EXAMPLES / "train.py", "--steps", "8"]
    execute("stepscope", "run", "--steps", "2:3", *command, env=env)
    report = strict_json(execute("stepscope", "report", "--json", env=env).stdout)
    (rank,) = report["ranks"]
    assert (rank["step_count"], rank["windows"][0]["engine"]) == (8, "native")
    assert report["findings"][0]["kind"] == "input_bound"
    code = "import stepscope; print(stepscope.__file__, end='')"
    package = Path(execute("python", "-c", code, env=env).stdout).parent
    assert package.parent == packages
    assert {"py.typed", "_core.pyi"} <= {path.name for path in package.iterdir()}


def test_from_a_wheel(wheel):
    assert_does_the_main_job(wheel)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_from_a_git_url(monkeypatch):
    monkeypatch.setenv("SKBUILD_CMAKE_DEFINE", "CMAKE_CXX_FLAGS_RELEASE=-O0")  # A quicker build.
    assert_does_the_main_job(f"git+{ROOT.as_uri()}")


def build_example(name, *prefixes):
    found_in = f"-DCMAKE_PREFIX_PATH={';'.join(map(str, prefixes))}"
    execute("cmake", "-S", EXAMPLES / name, "-B", "example", "-GNinja", found_in)
    execute("cmake", "--build", "example")


def test_find_package(prefix):
    build_example("cpp", prefix)
    program = prefix / "bin/stepscope"
    assert "slope 3.000" in execute(program, "run", "-o", "run", "example/fit_line").stdout
    (rank,) = strict_json(execute(program, "report", "run", "--json").stdout)["ranks"]
    assert (rank["step_count"], set(rank["phases"])) == (100, {"data", "update", "other"})


def test_libtorch_without_python(prefix):
    build_example("libtorch", prefix, torch.__path__[0])
    assert "python" not in [
        line.split()[0][3:9] for line in execute("ldd", "example/train").stdout.splitlines()
    ]
    result = execute("example/train")
    assert (result.stdout, result.stderr) == ("loss 0.0000\n", "")
    rank = only_rank("runs/libtorch")
    assert set(rank["phases"]) == {"data", "forward", "backward", "optimizer", "other"}
    assert (len(windows("runs/libtorch")), len(marks("trace.json"))) == (5, 15)
    assert calls("runs/libtorch")["aten::addmm"] == 15
    assert steps_of("train/loss") == steps_of("memory/host/rss") == list(range(100))


def test_with_the_released_deepmd_kit_and_the_older_torch_that_it_needs(wheel):
    env = environment_with(f"{wheel}[deepmd]", "pytest")
    execute("python", EXAMPLES / "deepmd_system.py", env=env)
    execute("stepscope", "run", "-o", "run", "dp", "--pt", "train", "input.json", env=env)
    assert [step["step"] for step in steps()] == list(range(20))
    for step in steps()[1:]:
        assert {"data", "forward", "backward", "optimizer"} <= set(step["phases"])
        assert ("eval" in step["phases"]) == (step["step"] in {1, 5, 10, 15})
        assert ("checkpoint" in step["phases"]) == (step["step"] == 10)
        assert step["work"] == {"samples": 2}

    tests = [Path(__file__).with_name(name) for name in ("test_native.py", "test_profile.py")]
    execute(
        "python",
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        *tests,
        "-k",
        "torch_profiler_sees or averages",
        env=env,
    )
