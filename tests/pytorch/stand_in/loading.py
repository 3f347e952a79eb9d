"""Getting the double of CUDA, Weft's library on it, and the stand-in's C++ into a process."""

import ctypes
import hashlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
BUILD = Path(os.environ.pop("TEST_BUILD"))  # Weft would warn that it is no setting


def load_double():
    """Whoever loads first keeps a library's name, so the adapter gets this Weft. But PyTorch's wheel needs all of
    NVIDIA's runtime, which it finds first among the global symbols."""
    assert "torch" not in sys.modules
    os.environ.update(CUDA_DOUBLE_STRICT="on", WEFT_GPU_THREADS="32", WEFT_GPU_BLOCKS="8")
    ctypes.CDLL(str(BUILD / "tests/cuda-double/libcudart.so.13"))
    ctypes.CDLL(str(BUILD / "tests/cuda-double/libweft.so.0"))
    for folder in sys.path:
        for runtime in Path(folder).glob("nvidia/*/lib/libcudart.so.13"):
            ctypes.CDLL(str(runtime), ctypes.RTLD_GLOBAL)


def compile_device():
    import torch
    from weft_ccl import _adapter

    sources = sorted(HERE.glob("*.?pp"))
    digest = hashlib.sha256(b"".join([torch.__version__.encode(), *map(Path.read_bytes, sources)])).hexdigest()
    target = BUILD / f"tests/stand-in-{digest[:16]}.so"
    if not target.exists():
        made = target.with_suffix(f".{os.getpid()}")
        cuda = re.search("^WEFT_CUDA_INCLUDE:PATH=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]
        command = [*shlex.split(os.environ.get("CXX", "c++")), *_adapter.compiler_flags(), f"-isystem{cuda}"]
        linked = [f"-L{Path(torch.__file__).parent / 'lib'}", "-lc10", "-ltorch_cpu"]
        unit = "".join(f'#include "{source}"\n' for source in sources if source.suffix == ".cpp")
        subprocess.run(
            [*command, "-fPIC", "-shared", "-o", made, "-x", "c++", "-", *linked], input=unit, text=True, check=True
        )
        made.replace(target)
    return target
