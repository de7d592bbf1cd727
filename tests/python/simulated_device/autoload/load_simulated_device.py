"""With this folder on PYTHONPATH, `import torch` brings the simulated device, as it does torch_npu.

That is for programs that know nothing of the simulation. They make device time with matrix
products, so these get a speed: far below the CPU's, or the host could not run ahead.
"""

import importlib
import os
import sys
from pathlib import Path


def load():
    os.environ.setdefault("SIMULATED_DEVICE", '{"flops_per_second": 1e9}')
    sys.path.append(str(Path(__file__).parents[2]))
    importlib.import_module("simulated_device")
    # On a busy machine, a team of threads takes milliseconds over the smallest product.
    sys.modules["torch"].set_num_threads(1)
