"""Each way to install the package gives one that works away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.long
CHECKOUT = Path(__file__).parents[2]
PROGRAM = """
import sys, torch, torch.distributed as dist
dist.init_process_group("weft", store=dist.FileStore("store", -1), rank=int(sys.argv[1]), world_size=2)
dist.all_reduce(tensor := torch.ones(1))
loaded = {line.split(maxsplit=5)[-1] for line in open("/proc/self/maps") if "libweft" in line}
assert tensor == 2 and len(loaded) == 2 and all(path.startswith(sys.prefix) for path in loaded), loaded
"""


def call(*command, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["SKBUILD_CMAKE_DEFINE"] = "WEFT_CUDA=OFF"  # the kernels take minutes
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=1200)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def built(kind, folder):
    call(sys.executable, "-m", "build", f"--{kind}", "--outdir", folder / "dist", CHECKOUT, folder=folder)
    return next((folder / "dist").iterdir())


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_installing(tmp_path, source):
    home = tmp_path / "my environment"
    call(sys.executable, "-m", "venv", home, folder=tmp_path)
    package = f"git+{CHECKOUT.as_uri()}" if source == "git" else built(source, tmp_path)
    call(home / "bin/python", "-m", "pip", "install", package, folder=tmp_path)
    weft = home / "bin/weft"
    assert "all_reduce" in call(
        weft, "run", "-n", "2", home / "bin/weft-bench", "all_reduce", "-e", "1K", folder=tmp_path
    )
    preloaded = call(weft, "run", "--nccl", "-n", "1", "cat", "/proc/self/maps", folder=tmp_path)
    assert f"{home}/lib" in preloaded and "weft_ccl/lib/weft/libnccl" in preloaded

    # The user's PyTorch comes only now, to show that the package did not need it.
    (next(home.glob("lib/*/site-packages")) / "torch.pth").write_text(str(Path(torch.__file__).parents[1]))
    on_two_nodes = 'WEFT_HOSTID=$WEFT_RANK exec "$0" -c "$1" $WEFT_RANK'
    call(weft, "run", "-n", "2", "sh", "-c", on_two_nodes, home / "bin/python", PROGRAM, folder=tmp_path)
