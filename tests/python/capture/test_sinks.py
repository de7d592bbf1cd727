"""Where a window goes, and who can read it there."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
import torch
from models import sgd, update
from support import marks, only_rank, report, spans, trace, wait_until, warnings_in, windows

import stepscope as ss

TWICE = ss.schedule(wait=1, warmup=0, active=2, repeat=2)


def train(body=lambda: None, folder="run", count=7, **options):
    model = torch.nn.Linear(3, 1)
    optimizer = sgd(model)
    with ss.Run(folder, observers=[ss.ProfilerObserver(TWICE, **options)]) as run:
        for _ in range(count):
            update(model, optimizer)
            body()
            run.step()


def test_each_sink_gets_the_same_events(engine):
    train(engine=engine, trace_file="deep/down/t.json.gz", tensorboard_dir="tb")
    files = sorted(Path("tb").iterdir())
    assert all(re.fullmatch(r"rank0\.\d{19}\.pt\.trace\.json", path.name) for path in files)
    in_run = [window["trace"] for window in only_rank()["windows"]]
    assert [trace(path) for path in files] == [trace(path) for path in in_run]
    everything = [event for path in files for event in trace(path)["traceEvents"]]
    assert trace("deep/down/t.json.gz")["traceEvents"] == everything
    assert os.listdir("deep/down") == ["t.json.gz"]
    assert not list(Path("run").rglob("*.pt.trace.json*"))


@pytest.mark.parametrize(
    ("given", "written"),
    [("t.json", "t.rank2.json"), ("a.b.json.gz", "a.b.rank2.json.gz"), ("t", "t.rank2")],
)
def test_a_distributed_job_has_the_rank_in_names_and_metadata(monkeypatch, given, written):
    for name, value in {"RANK": "2", "LOCAL_RANK": "0", "WORLD_SIZE": "4"}.items():
        monkeypatch.setenv(name, value)
    train(trace_file=given, tensorboard_dir="tb")
    assert trace(written)["distributedInfo"] == {"rank": 2, "world_size": 4}
    assert {path.name[:6] for path in Path("tb").iterdir()} == {"rank2."}


def test_an_existing_trace_file_is_renamed_once():
    Path("t.json").write_text("earlier")
    train(trace_file="t.json")
    assert sorted(os.listdir()) == ["run", "t.1.json", "t.json"]
    assert Path("t.1.json").read_text() == "earlier"


def test_paths_are_those_of_the_runs_start(monkeypatch, tmp_path):
    os.mkdir("elsewhere")
    train(lambda: monkeypatch.chdir(tmp_path / "elsewhere"), trace_file="t.json")
    assert marks(tmp_path / "t.json") == [1, 2, 4, 5]


@pytest.mark.parametrize("name", ['say "hi"', "back\\slash", "new\nline\t\x01", "naïve 步 🙂"])
def test_any_name_stays_itself_in_strict_json(engine, name):
    def body():
        with ss.record_function(name):
            pass

    train(body, engine=engine, trace_file="t.json")
    names = [span["name"] for span in spans("t.json", "user_annotation")]
    assert names.count(name) == 4


def test_a_name_that_is_not_utf8_is_repaired(engine):
    def body():
        with ss.record_function(b"stray \xf0 byte"):
            pass

    train(body, engine=engine, trace_file="t.json")
    assert "stray \ufffd byte" in [span["name"] for span in spans("t.json", "user_annotation")]


def test_a_sink_that_cannot_be_written_warns_once_and_spares_the_others(capfd):
    Path("file").touch()
    train(trace_file="file/t.json", tensorboard_dir="tb")
    (warning,) = warnings_in(capfd.readouterr().err)
    assert "trace_file" in warning
    assert (windows(), len(os.listdir("tb"))) == ([(1, 2), (4, 5)], 2)
    assert "trace_file" in report()["warnings"][0]


def test_without_a_run_directory_the_sinks_still_get_their_windows(capfd):
    train(folder="/dev/null/run", trace_file="t.json", tensorboard_dir="tb")
    assert len(warnings_in(capfd.readouterr().err)) == 1
    assert (marks("t.json"), len(os.listdir("tb"))) == ([1, 2, 4, 5], 2)


def test_windows_appear_while_the_job_runs_and_survive_sigkill(script, spawn):
    name = script(
        """
        import time, torch, stepscope as ss
        observer = ss.ProfilerObserver(ss.step_range(1, 3), trace_file="t.json")
        with ss.Run("run", observers=[observer]) as run:
            while True:
                torch.ones(1).neg()
                time.sleep(0.01)
                run.step()
        """
    )
    process = spawn("python", name)
    wait_until(Path("t.json").exists)
    process.send_signal(signal.SIGKILL)
    process.wait()
    rank = only_rank()
    assert (rank["state"], windows(), marks("t.json")) == ("killed", [(1, 2)], [1, 2])
    assert rank["op_calls"] > 0


def test_a_lost_or_damaged_window_is_a_warning_in_the_report():
    train()
    first, second = (Path(window["trace"]) for window in only_rank()["windows"])
    first.unlink()
    second.write_text("nonsense")
    lost, damaged = report()["warnings"]
    assert "step 1 did not reach the disk" in lost
    assert "step 4 is left out" in damaged


def test_holistic_trace_analysis_reads_it(engine):
    analysis = pytest.importorskip("hta.trace_analysis")
    train(engine=engine, trace_file="traces/t.json", record_shapes=True)
    loaded = analysis.TraceAnalysis(trace_dir="traces", include_last_profiler_step=True)
    assert loaded.get_profiler_steps() == [1, 2, 4, 5]
    table = loaded.t.symbol_table.get_sym_table()
    assert [table[name] for name in loaded.t.get_trace(0)["name"]].count("aten::addmm") == 4


@pytest.mark.skipif(
    not shutil.which("trace_processor_shell"), reason="needs Perfetto's trace_processor_shell"
)
def test_perfetto_reads_it(engine):
    from perfetto.trace_processor import TraceProcessor, TraceProcessorConfig

    train(engine=engine, trace_file="t.json")
    config = TraceProcessorConfig(bin_path=shutil.which("trace_processor_shell"))
    with TraceProcessor(trace="t.json", config=config) as processor:
        assert len(processor.query("select id from slice where name = 'aten::addmm'")) == 4
        assert not len(processor.query("select name from stats where severity = 'error' and value"))


def test_both_sinks_in_one_folder_count_each_window_once():
    train(trace_file="sinks/t.json.gz", tensorboard_dir="sinks/tb")
    (rank,) = report("sinks")["ranks"]
    assert (rank["step_count"], rank["op_calls"]) == (4, only_rank()["op_calls"])
