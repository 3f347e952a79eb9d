"""The GPU bundle's checks of PyTorch, on a stand-in for CUDA. That must load before torch, so they get a process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
MODULES = ["collectives", "ordering", "tensors", "training", "graphs", "expandable", "failures", "stand_in.checks"]
MODULES += ["experts", "windows"]


@pytest.mark.long
def test_gpu_work_on_the_stand_in():
    if not Path(os.environ.get("TEST_BUILD", "/nonexistent"), "tests/cuda-double/libweft.so.0").exists():
        pytest.skip("TEST_BUILD names no build with the double of CUDA")
    paths = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, HERE.parent / "gpu/pytorch/check.py", "--stand-in", *MODULES]
    assert subprocess.run(command, env={**os.environ, "PYTHONPATH": paths}, check=False).returncode == 0
