"""A run and its reports can be passed on, and nobody else's files are touched."""

import gzip
import os
import time
from pathlib import Path

import pytest
from support import TRAINING, cli, execute, record, report, trace, warnings_in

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


def everything_written():
    files = filter(Path.is_file, Path().rglob("*"))
    return b"".join(
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for path in files
    ).decode(errors="replace")


def test_parts_of_values_are_secret_and_counts_are_not(script):
    name = script("""
        import os, stepscope
        from urllib.parse import quote, quote_plus
        with stepscope.Run("run"):
            raise RuntimeError(
                f"{quote(os.environ['A_PWD'], safe='')} {quote_plus(os.environ['A_PWD'])} "
                "inside1 in@side2 inside3 second-key (4096, 1024) 2048 true"
            )
    """)
    env = {
        "A_PWD": "a@ b/+c",
        "ODBC": "Server=s;Password=inside1;",
        "DB": "db://me:in%40side2@host/x",
        "API_KEYS": "first-key,second-key",
        "MAX_TOKEN_LENGTH": "2048",
        "USE_AUTH": "true",
    }
    words = ["--max_tokens", "4096", "--num_key_heads=1024", "--store", "s3://me:inside3@host"]
    execute("python", name, *words, env=env, status=1)
    assert report()["ranks"][0]["attempts"][0]["failure"]["message"] == (
        "$A_PWD $A_PWD $ODBC $DB *** $API_KEYS (4096, 1024) 2048 true"
    )


def test_names_are_recorded_without_secrets_and_observers_get_them_whole(script):
    name = script("""
        import os, threading, time, stepscope as ss
        class Witness(ss.Observer):
            def on_step_end(self, info):
                assert os.environ["A_TOKEN"] in info.metrics
        with ss.Run("run", observers=[Witness(), ss.TensorBoardObserver("tb")]) as run:
            os.environ["LATE_TOKEN"] = late = "zq7" + "late"
            token = os.environ["A_TOKEN"]
            threading.current_thread().name = f"upload {token}"
            for step in range(30):
                with run.phase(f"to {token}"):
                    time.sleep(0.002)
                    while step == 25 and not os.path.exists("run/rank0/attempt0/stall"):
                        time.sleep(0.1)
                run.log({token: 1, late: 2, "val_loss": 3})
                run.log({f"https://h/?k={key}": 4 for key in ("zq7a", "zq7b")})
                run.display({f"shown {token}": 5})
                run.step()
    """)
    execute("python", name, "--monitor_key", "val_loss", env={"A_TOKEN": "zq7early"}, timeout=120)
    Path(name).unlink()
    step = report()["ranks"][0]["steps"][0]
    assert "to $A_TOKEN" in step["phases"]
    assert list(step["metrics"].values()).count(4) == 2
    assert {"$A_TOKEN": 1, "$LATE_TOKEN": 2, "val_loss": 3}.items() <= step["metrics"].items()
    written = everything_written()
    assert "zq7" not in written
    assert "timing/to $A_TOKEN_ms" in written


def test_a_windows_trace_has_no_secret_in_its_names(engine, monkeypatch):
    import torch

    monkeypatch.setenv("A_TOKEN", "zq7range")
    window = ss.ProfilerObserver(ss.step_range(1, 2), engine=engine, trace_file="t.json")
    with ss.Run("run", observers=[window]) as run:
        for _ in range(3):
            with run.phase("to zq7range"), torch.profiler.record_function("from zq7range"):
                torch.ones(1).neg()
            run.step()
    assert "zq7" not in everything_written()
    assert {"to $A_TOKEN", "from $A_TOKEN"} <= {e["name"] for e in trace("t.json")["traceEvents"]}


def test_a_profile_can_be_read_after_the_script_has_closed_its_file():
    import torch

    with ss.profile(engine="torch") as profile:
        torch.ones(1).neg()
    for name in os.listdir("/proc/self/fd"):
        if "trace.json (deleted)" in os.path.realpath(f"/proc/self/fd/{name}"):
            os.close(int(name))
    assert "aten::neg" in profile.key_averages().table()


@pytest.mark.parametrize("obeyed", ["\x1b", "\x7f", "\x9b", "\u202e", "\u2066", "\u2028"])
def test_no_output_holds_a_character_that_a_terminal_obeys(obeyed):
    with pytest.raises(ValueError, match="a"), ss.Run("run") as run:  # noqa: PT012
        with run.phase(f"a{obeyed}b"):
            run.log({f"a{obeyed}b": 1})
        run.step({f"a{obeyed}b": 1})
        raise ValueError(f"a{obeyed}b")
    cli("export", "run", "-o", "steps.csv")
    cli("export", "run", "-o", "trace.json")
    said = [Path("steps.csv").read_text(), Path("trace.json").read_text()]
    for command in (["report", "run", "--per-step"], ["status", "run"], ["diff", "run", "run"]):
        for form in ([], ["--json"]):
            result = cli(*command, *form, status=None)
            said.append(result.stdout + result.stderr)
    assert [text for text in said if obeyed in text] == []
    assert f"a{obeyed}b" in report()["ranks"][0]["phases"]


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
