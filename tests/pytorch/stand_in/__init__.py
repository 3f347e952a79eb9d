"""A device for PyTorch whose streams, events, graphs and memory are those of the double of CUDA.

Import it before torch, with a build folder in TEST_BUILD. It then serves in place of `torch.cuda`, as far as the
checks in tests/gpu/pytorch need.
"""

import contextlib
import ctypes
import sys

from . import loading

NAME = "standin"

loading.load_double()

import torch  # noqa: E402
from weft_ccl import _backend  # noqa: E402

_library = ctypes.CDLL(str(loading.compile_device()))
count_strays = _library.stand_in_count_strays


def _check(status):
    assert status == 0, f"CUDA's error {status}"


def _lazy_init():
    """Without this, PyTorch takes the device for unused, and does not synchronise it."""


def is_available():
    return True


def device_count():
    return 2


def current_device():
    return torch.accelerator.current_device_index()


def set_device(index):
    torch.accelerator.set_device_index(index)


def synchronize():
    torch.accelerator.synchronize()


def Stream():
    return torch.Stream(NAME)


def stream(chosen):
    return chosen


def _sleep(_cycles):
    _check(_library.stand_in_delay())


class CUDAGraph(ctypes.c_void_p):
    def replay(self):
        _check(_library.stand_in_replay(self))


@contextlib.contextmanager
def graph(made, stream=None):
    synchronize()
    with stream or Stream():
        _check(_library.stand_in_begin_capture())
        yield
        _check(_library.stand_in_end_capture(ctypes.byref(made)))


torch.utils.rename_privateuse1_backend(NAME)
torch._register_device_module(NAME, sys.modules[__name__])
_backend.DEVICES.append(NAME)
_backend.register()
