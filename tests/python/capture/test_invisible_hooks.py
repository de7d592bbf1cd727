"""No script can tell a hooked function from a bare one."""

import json
from pathlib import Path
from types import ModuleType

import torch
from support import execute, record, report, warnings_in

import stepscope as ss
from stepscope._hooks.patches import Patches


def hooked_places(monkeypatch):
    """Every place that is hooked once torch and the frameworks are imported."""
    import lightning.pytorch  # noqa: F401
    import safetensors.torch  # noqa: F401
    import torch.distributed.checkpoint
    import torch.distributed.pipelining
    import transformers.trainer  # noqa: F401

    places, wrap = set(), Patches.wrap

    def note(self, owner, name, *arguments):
        if isinstance(owner, ModuleType):
            places.add((owner.__name__, "", name))
        else:
            kind = owner if isinstance(owner, type) else type(owner)
            places.add((kind.__module__, kind.__qualname__, name))
        wrap(self, owner, name, *arguments)

    monkeypatch.setattr(Patches, "wrap", note)
    with ss.Run("listing"):
        torch.optim.SGD([torch.ones(1)])
    packages = ("torch", "lightning", "safetensors", "transformers")
    return sorted(place for place in places if place[0].split(".")[0] in packages)


def test_introspection_torchscript_and_dynamo_see_what_they_see_in_a_bare_run(monkeypatch):
    places = hooked_places(monkeypatch)
    assert {"save", "__next__", "step", "replay", "allreduce", "training_step"} <= {
        name for *_, name in places
    }
    Path("places.json").write_text(json.dumps(places))
    command = ("python", Path(__file__).parents[1] / "introspected_job.py", "places.json")
    bare = json.loads(execute(*command).stdout)
    assert bare["identity"]
    assert bare["compiled"]["epoch"][1] > 0
    result = record(*command)
    recorded = json.loads(result.stdout)
    assert warnings_in(result.stderr) == [], "also for safetensors, which imports torch"
    assert {place: looks for place, looks in recorded.items() if looks != bare[place]} == {}
    (rank,) = report()["ranks"]
    assert {"data", "optimizer", "checkpoint"} <= set(rank["steps"][-1]["phases"])


def test_a_process_group_written_in_python_still_reaches_its_backend():
    class Group(torch.distributed.ProcessGroup):
        """It overrides nothing, so pybind11 must not take a hook for an override."""

    store, value = torch.distributed.HashStore(), torch.ones(1)
    group = Group(0, 1)
    gloo = torch.distributed.ProcessGroup.BackendType.GLOO
    group._register_backend(value.device, gloo, torch.distributed.ProcessGroupGloo(store, 0, 1))
    with ss.Run("run") as run:
        group.allreduce([value]).wait()
        run.step()
    assert "communication" in report()["ranks"][0]["phases"]
