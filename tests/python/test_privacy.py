"""A run and its reports can be passed on, and nobody else's files are touched."""

import gzip
import os
import time
from pathlib import Path

import pytest
from support import TRAINING, cli, execute, record, report, warnings_in

import stepscope as ss

SECRETS = {
    "environment": "hf_aBcD1234",
    "any long value": "the value of some variable",
    "option": "s3cr3t-on-the-line",
    "assignment": "pa55-with-equals",
    "url": "hunter2",
}


def test_no_secret_is_in_the_run_or_in_any_report(script):
    name = script(
        TRAINING,
        """
        import os, sys, time
        train(8)
        time.sleep(1.3)
        raise RuntimeError(
            f"{sys.argv} {os.environ['HF_TOKEN']} {os.environ['NOTE']} in {os.environ['PLACE']} "
            + "https://me:" + "hunter" + "2@example.org/x"
        )
        """,
    )
    variables = {
        "HF_TOKEN": SECRETS["environment"],
        "NOTE": SECRETS["any long value"],
        "PLACE": os.getcwd(),
    }
    words = [
        "--api-key",
        SECRETS["option"],
        f"db.password={SECRETS['assignment']}",
        "--epochs",
        "1000",
    ]
    record("--steps", "2:4", "python", name, *words, env=variables, status=1)
    Path(name).unlink()
    said = [
        cli(*command).stdout
        for command in (
            ["report", "run", "--html", "page.html"],
            ["report", "run", "--json", "--per-step"],
            ["status", "run", "--json"],
            ["export", "run", "-o", "trace.json"],
            ["diff", "run", "run", "--json", "--html", "diff.html"],
        )
    ]
    for path in filter(Path.is_file, Path().rglob("*")):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        said.append(data.decode(errors="replace"))
    assert [kind for kind, secret in SECRETS.items() if secret in "".join(said)] == []
    assert report()["ranks"][0]["attempts"][0]["failure"]["message"] == (
        "['train.py', '--api-key', '***', 'db.password=***', '--epochs', '1000'] "
        f"$HF_TOKEN $NOTE in {os.getcwd()} https://***@example.org/x"
    )


def test_a_secret_is_known_in_other_spellings(script):
    name = script("""
        import os, stepscope
        get = os.environ.get
        with stepscope.Run("run"):
            raise RuntimeError(
                f"{get('A_TOKEN').strip()} {get('A_KEY')!r} {get('A_PASS').encode()} "
                f"{os.environ.pop('A_SECRET')} db://me:a@b@host/x@y s3://me:a/b@host/x "
                "https://host:80/a@b http://[::1]/a@b"
            )
    """)
    env = {"A_TOKEN": " abcd\n", "A_KEY": "efgh\nijkl", "A_PASS": "mnop\\\xe4", "A_SECRET": "qrst"}
    execute("python", name, env=env, status=1)
    assert report()["ranks"][0]["attempts"][0]["failure"]["message"].split() == [
        "$A_TOKEN",
        r"'$A_KEY\n$A_KEY'",
        r"b'$A_PASS\\\xc3\xa4'",
        "$A_SECRET",
        "db://***@host/x@y",
        "s3://***@host/x",
        "https://host:80/a@b",
        "http://[::1]/a@b",
    ]


def train_a_step():
    with ss.Run("run") as run:
        run.step()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's link")
@pytest.mark.parametrize("link", ["run", "run/rank0"])
def test_a_strangers_link_is_not_followed(link, capfd):
    Path("theirs").mkdir()
    Path(link).parent.mkdir(exist_ok=True)
    Path(link).symlink_to(Path("theirs").absolute())
    os.lchown(link, 65534, 65534)
    train_a_step()
    (warning,) = warnings_in(capfd.readouterr().err)
    assert "belongs to another user" in warning
    assert list(Path("theirs").iterdir()) == []


def test_ones_own_link_is():
    Path("scratch").mkdir()
    Path("run").symlink_to("scratch")
    train_a_step()
    assert report("scratch")["ranks"][0]["step_count"] == 1


def test_links_that_lie_in_wait_overwrite_nothing_and_leak_nothing():
    precious = Path("precious").absolute()
    precious.write_text("not for others")
    Path("run").mkdir()
    Path("run/stepscope-run").symlink_to(precious)
    window = ss.ProfilerObserver(ss.step_range(2, 3), engine="native")
    with ss.Run("run", observers=[window]) as run:
        run.step()
        for name in ("stall", "fetches", "capture-reply", "window.0.json.gz", "signal"):
            Path("run/rank0/attempt0", name).symlink_to(precious)
        Path("run/rank0/attempt0/capture").write_text("1\n0\n1\n")
        for seconds in (1.3, 0, 0.3):  # a stall, then the window, then the reply
            time.sleep(seconds)
            run.step()
    assert precious.read_text() == "not for others"
    assert "not for others" not in cli("report", "run", "--json").stdout
