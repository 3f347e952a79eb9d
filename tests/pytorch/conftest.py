"""These tests run against the weft-ccl that is installed, with all traffic on loopback."""

import importlib.util
import os

import pytest

for name in [name for name in os.environ if name.startswith(("WEFT_", "NCCL_"))]:
    del os.environ[name]
os.environ.update(WEFT_SOCKET_IFNAME="lo", WEFT_TRACE_DIR="off", GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
pytest.register_assert_rewrite("ranks")


def pytest_sessionstart():
    if not all(importlib.util.find_spec(module) for module in ("torch", "weft_ccl")):
        pytest.exit("skipped: torch or weft-ccl is not installed", returncode=77)
    import torch  # noqa: F401
    from weft_ccl import _adapter

    _adapter.load()
