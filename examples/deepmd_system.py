"""Writes a tiny system of random atoms and an input.json for DeePMD-kit into this folder.

python examples/deepmd_system.py && stepscope run dp --pt train input.json
"""

import json
from pathlib import Path

import numpy as np

FRAMES, ATOMS = 16, 6

random = np.random.default_rng(0)
system = Path("system/set.000")
system.mkdir(parents=True, exist_ok=True)
(system.parent / "type.raw").write_text("0\n1\n1\n" * (ATOMS // 3))
(system.parent / "type_map.raw").write_text("O\nH\n")
np.save(system / "box.npy", np.tile(8 * np.eye(3).ravel(), (FRAMES, 1)))
np.save(system / "coord.npy", random.uniform(0, 8, (FRAMES, 3 * ATOMS)))
np.save(system / "energy.npy", random.normal(size=FRAMES))
np.save(system / "force.npy", random.normal(size=(FRAMES, 3 * ATOMS)))

data = {"systems": ["system"], "batch_size": 2}
config = {
    "model": {
        "type_map": ["O", "H"],
        "descriptor": {"type": "se_e2_a", "sel": [6, 12], "rcut": 4.0, "neuron": [8, 16]},
        "fitting_net": {"neuron": [16, 16]},
    },
    "learning_rate": {"type": "exp", "start_lr": 1e-3, "stop_lr": 1e-5, "decay_steps": 5},
    "loss": {"type": "ener"},
    "training": {
        "training_data": data,
        "validation_data": data,
        "numb_steps": 20,
        "disp_freq": 5,
        "save_freq": 10,
    },
}
Path("input.json").write_text(json.dumps(config, indent=2))
