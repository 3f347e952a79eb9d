"""PyTorch's and CuPy's own wheels, with Weft in NCCL's place. No GPU is needed.

TEST_BUILD=build python -m pytest tests/nccl/test_clients.py
"""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

REPORTED_VERSION = 22809
NCCL_NAME = r"p?nccl[A-Z]\w*"
BINDING = re.compile(rf"binding file (.+) \[\d+\] to (.+) \[\d+\]: normal symbol `({NCCL_NAME})'")

# Wheels may load NVIDIA's copy by its path before their own libraries, so this does too.
PRELOAD_NVIDIAS = """
import ctypes, os, sys
for folder in sys.path:
    if os.path.exists(path := os.path.join(folder, "nvidia/nccl/lib/libnccl.so.2")):
        ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL)
"""

USE_TORCH = """
import torch
print(torch.cuda.nccl.unique_id()[:4].decode())
"""

USE_CUPY = """
import numpy
from cupy.cuda import nccl
comms = nccl.NcclCommunicator.initAll([0, 1, 2])
arrays = [numpy.arange(4, dtype=numpy.int32) * 10**rank for rank in range(3)]
nccl.groupStart()
for comm, array in zip(comms, arrays):
    comm.allReduce(array.ctypes.data, array.ctypes.data, 4, nccl.NCCL_INT32, nccl.NCCL_SUM, 0)
nccl.groupEnd()
print(nccl.get_version(), comms[2].rank_id(), comms[2].size(), arrays[2].tolist())
for comm in comms:
    comm.destroy()
"""


@pytest.fixture(scope="module")
def build() -> Path:
    if not os.environ.get("TEST_BUILD"):
        pytest.skip("TEST_BUILD does not name a build folder")
    return Path(os.environ["TEST_BUILD"]).resolve()


def imports_of(package: str, pattern: str) -> set[tuple[Path, str]]:
    """Each of the package's libraries, with each name that it needs from libnccl.so.2."""
    spec = importlib.util.find_spec(package)
    if spec is None or not spec.submodule_search_locations:
        pytest.skip(f"{package} is not installed")
    found = set()
    for library in Path(next(iter(spec.submodule_search_locations))).glob(pattern):
        listing = subprocess.check_output(["nm", "--dynamic", "--undefined-only", library], text=True)
        found |= {(library.resolve(), name) for name in re.findall(rf" ({NCCL_NAME})$", listing, re.MULTILINE)}
    if not found:
        pytest.skip(f"this build of {package} does not use libnccl.so.2")
    return found


def run_under_weft(build: Path, code: str, folder: Path) -> tuple[str, dict[tuple[Path, str], Path]]:
    """Returns the code's output, and the library to which the loader bound each import of an NCCL name."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("WEFT_", "NCCL_"))}
    environment |= {"WEFT_DEVICE": "host", "WEFT_SOCKET_IFNAME": "lo", "WEFT_TRACE_DIR": "off"}
    environment |= {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": str(folder / "loader")}
    command = [build / "bin/weft", "run", "--nccl", sys.executable, "-c", PRELOAD_NVIDIAS + code]
    output = subprocess.check_output(command, env=environment, text=True, timeout=300)
    bindings = {}
    for log in folder.glob("loader.*"):
        with log.open(errors="replace") as lines:
            for match in filter(None, (BINDING.search(line) for line in lines if "nccl" in line)):
                bindings[Path(match[1]).resolve(), match[3]] = Path(match[2]).resolve()
        log.unlink()
    return output.strip(), bindings


@pytest.mark.parametrize(
    ("package", "libraries", "code", "expected"),
    [
        pytest.param("torch", "lib/*.so", USE_TORCH, "WEFT", id="torch"),
        pytest.param(
            "cupy_backends", "cuda/libs/*.so", USE_CUPY, f"{REPORTED_VERSION} 2 3 [0, 111, 222, 333]", id="cupy"
        ),
    ],
)
def test_a_client_gets_all_of_nccl_from_weft(
    build: Path, tmp_path: Path, package: str, libraries: str, code: str, expected: str
) -> None:
    imports = imports_of(package, libraries)
    output, bindings = run_under_weft(build, code, tmp_path)
    weft = (build / "lib/weft/libnccl.so.2").resolve()
    assert {each: bindings.get(each) for each in imports} == dict.fromkeys(imports, weft)
    assert output == expected
    print(f"{package}: all {len({name for _, name in imports})} names are Weft's")
