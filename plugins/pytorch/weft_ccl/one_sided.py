"""One-sided transfers between tensors of any two processes, with no process group.

    with Agent() as agent:
        window = agent.register(cache)              # window.descriptor may travel by any means
        window.read(descriptor, window.rows([4, 9], [0, 1]), notify=b"request 7").wait()

A refused argument or a stale descriptor raises ValueError, and a lost peer or link ConnectionError.
"""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import os
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_size_t, c_uint, c_void_p
from typing import TypeAlias

import torch

from . import _adapter, _backend

__all__ = ["Agent", "Transfer", "Window", "window_bytes"]

Pieces: TypeAlias = torch.Tensor | Sequence[Sequence[int]]
Indices: TypeAlias = torch.Tensor | Sequence[int]

_DESCRIPTOR_BYTES = 160
_NOTIFICATION_BYTES = 1024
_PEERS_READ, _PEERS_WRITE = 1, 2
_ON_HOST = -1
_BETWEEN_SIGNALS = 0.1  # seconds; Python handles none during a call into the library
_EXCEPTIONS: dict[int, type[Exception]] = {1: ValueError, 2: RuntimeError, 3: MemoryError, 6: RuntimeError}


class _AgentOptions(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("device", c_int)]


class _TransferOptions(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("notification", c_char_p), ("notification_bytes", c_size_t), ("stream", c_void_p)]


@functools.cache
def _library() -> ctypes.CDLL:
    library = _adapter.load_library()
    transfer = [c_void_p, c_char_p, c_void_p, c_size_t, POINTER(_TransferOptions), POINTER(c_void_p)]
    signatures: dict[str, Sequence[object]] = {
        "agent_create": [POINTER(c_void_p), POINTER(_AgentOptions)],
        "agent_destroy": [c_void_p],
        "agent_disconnect": [c_void_p, c_char_p],
        "agent_receive": [c_void_p, c_double, c_void_p, POINTER(c_size_t)],
        "window_register": [c_void_p, c_void_p, c_size_t, c_uint, POINTER(c_void_p)],
        "window_deregister": [c_void_p],
        "window_export": [c_void_p, c_void_p],
        "descriptor_bytes": [c_char_p, POINTER(c_size_t)],
        "write": transfer,
        "read": transfer,
        "test_within": [c_void_p, c_double, POINTER(c_int)],
        "wait": [c_void_p],
    }
    for name, arguments in signatures.items():
        getattr(library, f"weft_{name}").argtypes = arguments
    library.weft_last_error.restype = c_char_p
    return library


def _error_of(status: int) -> Exception:
    return _EXCEPTIONS.get(status, ConnectionError)(_library().weft_last_error().decode(errors="replace"))


def _check(status: int) -> None:
    if status != 0:
        raise _error_of(status)


def _as_bytes(what: str, value: bytes) -> bytes:
    if not isinstance(value, bytes | bytearray | memoryview):
        raise TypeError(f"{what} is bytes, not {type(value).__name__}")
    return bytes(value)


def _whole(descriptor: bytes) -> bytes:
    descriptor = _as_bytes("a descriptor", descriptor)
    if len(descriptor) != _DESCRIPTOR_BYTES:
        raise ValueError(f"a descriptor has {_DESCRIPTOR_BYTES} bytes, not {len(descriptor)}")
    return descriptor


def _integers(what: str, values: Pieces | Indices) -> torch.Tensor:
    tensor = torch.as_tensor(values, device="cpu")
    if tensor.numel() > 0 and (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool):
        raise TypeError(f"{what} are integers, not {tensor.dtype}")
    tensor = tensor.to(torch.int64).contiguous()
    if tensor.numel() > 0 and tensor.min() < 0:
        raise ValueError(f"{what} cannot be negative, as {int(tensor.min())} is")
    return tensor


def _short_waits(timeout: float | None) -> Iterator[float]:
    """At least one."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while True:
        left = deadline - time.monotonic()
        yield max(0.0, min(left, _BETWEEN_SIGNALS))
        if not left > _BETWEEN_SIGNALS:
            return


def window_bytes(descriptor: bytes) -> int:
    """The length of the window that a descriptor stands for."""
    length = c_size_t()
    _check(_library().weft_descriptor_bytes(_whole(descriptor), byref(length)))
    return length.value


class Transfer:
    """A read or a write. It goes on whether or not it is waited for."""

    def __init__(self, request: c_void_p) -> None:
        self._request: c_void_p | None = request
        self._error: Exception | None = None
        self._lock = threading.Lock()
        self._process = os.getpid()

    def done(self) -> bool:
        """Whether `wait` would return or raise at once."""
        return self._ends_within(0)

    def wait(self, timeout: float | None = None) -> None:
        """Raises its failure, or TimeoutError, after which it still goes on. `Agent.disconnect` would end it."""
        if not any(self._ends_within(seconds) for seconds in _short_waits(timeout)):
            raise TimeoutError(f"the transfer is not done after {timeout} s")
        if self._error:
            raise self._error

    def _ends_within(self, seconds: float) -> bool:
        if self._process != os.getpid():
            raise RuntimeError("the transfer belongs to the process that this one was forked from")
        if not self._lock.acquire(timeout=seconds):
            return False
        try:
            done = c_int()
            if self._request:
                _check(_library().weft_test_within(self._request, seconds, byref(done)))
            if done:
                request, self._request = self._request, None
                status = _library().weft_wait(request)
                self._error = _error_of(status) if status else None
            return self._request is None
        finally:
            self._lock.release()


class _Holdings:
    """What must last until the library's agent is destroyed, even if the `Agent` is dropped first."""

    def __init__(self, handle: c_void_p) -> None:
        self.handle: c_void_p | None = handle
        self.storages: dict[int | None, torch.UntypedStorage] = {}  # by window
        self.transfers: collections.deque[Transfer] = collections.deque()
        self.changed = threading.Condition()
        self.callers: list[int] = []  # the thread of each call under way
        self.is_closing = False
        self.process = os.getpid()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[c_void_p | None]:
        if self.process != os.getpid():
            raise RuntimeError("the agent belongs to the process that this one was forked from")
        with self.changed:
            self.callers.append(threading.get_ident())
        try:
            if self.is_closing:
                raise RuntimeError("the agent is closed")
            yield self.handle
        finally:
            with self.changed:
                self.callers.remove(threading.get_ident())
                self._destroy_if_due()

    def follow(self, transfer: Transfer) -> None:
        """Each request has to be collected, also one that the program drops."""
        with self.changed:
            while self.transfers and self.transfers[0].done():
                self.transfers.popleft()
            self.transfers.append(transfer)

    def close(self) -> None:
        if self.process != os.getpid():
            return
        with self.changed:
            self.is_closing = True
            self._destroy_if_due()
            if threading.get_ident() not in self.callers:  # as it is when a signal's handler interrupts a call
                self.changed.wait_for(lambda: self.handle is None)

    def _destroy_if_due(self) -> None:
        """The last call to end does it, so it happens also if `close` cannot wait, or is interrupted."""
        if not self.is_closing or self.callers or self.handle is None:
            return
        handle, self.handle = self.handle, None
        self.changed.notify_all()
        _library().weft_agent_destroy(handle)
        self.storages.clear()
        while self.transfers:
            self.transfers.pop().done()


class Agent:
    """Serves its windows to peers, and makes transfers with theirs. It takes CPU tensors, and those of `device`."""

    def __init__(self, device: torch.device | str | int = "cpu") -> None:
        self.device = torch.device(device)
        if self.device.type not in _backend.DEVICES:
            raise ValueError(f"Weft does not serve tensors on {self.device}")
        if self.device.type != "cpu" and self.device.index is None:
            self.device = torch.device(self.device.type, torch.get_device_module(self.device).current_device())
        ordinal = _ON_HOST if self.device.type == "cpu" else self.device.index
        handle = c_void_p()
        _check(_library().weft_agent_create(byref(handle), _AgentOptions(ctypes.sizeof(_AgentOptions), ordinal)))
        self._holdings = _Holdings(handle)
        weakref.finalize(self, self._holdings.close)

    def register(self, tensor: torch.Tensor, *, readable: bool = True, writable: bool = True) -> Window:
        """The flags say what peers may do. It keeps the tensor's memory, which must not move meanwhile.

        `resize_` would move it, and so would `share_memory_`, which sending it through `multiprocessing` calls.
        On a GPU it waits for the current stream, whose kernels may still use the memory, if only for its last owner.
        """
        if tensor.device.type != "cpu" and tensor.device != self.device:
            raise ValueError(f"the tensor is on {tensor.device}, but the agent is on {self.device}")
        if tensor.layout != torch.strided or not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg():
            raise ValueError("a window's tensor must be dense and contiguous")
        if not tensor.is_cpu:
            torch.accelerator.current_stream(tensor.device).synchronize()
        access = _PEERS_READ * bool(readable) | _PEERS_WRITE * bool(writable)
        window, descriptor = c_void_p(), ctypes.create_string_buffer(_DESCRIPTOR_BYTES)
        with self._holdings.in_use() as agent:
            _check(_library().weft_window_register(agent, tensor.data_ptr(), tensor.nbytes, access, byref(window)))
            self._holdings.storages[window.value] = tensor.untyped_storage()
            _check(_library().weft_window_export(window, descriptor))
        return Window(self, window, tensor, descriptor.raw)

    def receive(self, timeout: float | None = None) -> bytes | None:
        """The oldest notification, or None if none comes in time. Its transfer's data has been written or read."""
        text, length = ctypes.create_string_buffer(_NOTIFICATION_BYTES), c_size_t()
        for seconds in _short_waits(timeout):
            with self._holdings.in_use() as agent:
                _check(_library().weft_agent_receive(agent, seconds, text, byref(length)))
            if length:
                return text.raw[: length.value]
        return None

    def disconnect(self, descriptor: bytes | None = None) -> None:
        """Makes its unfinished transfers with that descriptor's agent fail, or all, and those of its peers too."""
        with self._holdings.in_use() as agent:
            _check(_library().weft_agent_disconnect(agent, None if descriptor is None else _whole(descriptor)))

    def close(self) -> None:
        """Waits for the transfers under way, and ends all windows. The interpreter's exit does so too."""
        self._holdings.close()

    def __enter__(self) -> Agent:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and not self._holdings.is_closing and self._holdings.process == os.getpid():
            self.disconnect()
        self.close()


class Window:
    """A registered tensor, from `Agent.register`. Whoever has its `descriptor` can reach it."""

    def __init__(self, agent: Agent, handle: c_void_p, tensor: torch.Tensor, descriptor: bytes) -> None:
        self.agent, self.tensor, self.descriptor = agent, tensor, descriptor
        self._handle: c_void_p | None = handle
        self._lock = threading.Lock()

    def rows(self, local: Indices, remote: Indices) -> torch.Tensor:
        """Pieces that pair rows of this tensor's first dimension, such as pages, with rows as long of the peer's."""
        ours, theirs = _integers("rows", local).flatten(), _integers("rows", remote).flatten()
        if len(ours) != len(theirs):
            raise ValueError(f"there are {len(ours)} local rows, but {len(theirs)} remote ones")
        row_bytes = self.tensor.shape[1:].numel() * self.tensor.element_size()
        rows = torch.stack([ours, theirs, torch.ones_like(ours)], dim=1)
        if len(rows) > 0 and int(rows.max()) * row_bytes >= 2**63:
            raise ValueError(f"no window has a row {int(rows.max())}")
        return rows * row_bytes

    def write(self, remote: bytes, pieces: Pieces | None = None, *, notify: bytes = b"") -> Transfer:
        """Starts to copy pieces to the peer's window: (local offset, remote offset, length) in bytes, or else all.

        The peer receives `notify` after the data. On a GPU, the transfer follows the current stream's earlier work.
        """
        return self._start("weft_write", remote, pieces, notify)

    def read(self, remote: bytes, pieces: Pieces | None = None, *, notify: bytes = b"") -> Transfer:
        """As `write`, from the peer's window."""
        return self._start("weft_read", remote, pieces, notify)

    def deregister(self) -> None:
        """Makes the descriptor stale, and waits for the transfers that have begun."""
        with self._lock:
            handle, self._handle = self._handle, None
        holdings = self.agent._holdings
        if holdings.is_closing:
            holdings.close()  # until another thread's has ended, peers may still write
        elif handle is not None:
            with holdings.in_use():
                storage = holdings.storages.pop(handle.value)  # first, since a new window may get the same handle
                _check(_library().weft_window_deregister(handle))
                del storage

    def _table_of(self, remote: bytes, pieces: Pieces | None) -> torch.Tensor:
        if pieces is None and window_bytes(remote) != self.tensor.nbytes:
            raise ValueError(f"the windows have {self.tensor.nbytes} and {window_bytes(remote)} bytes: give pieces")
        table = _integers("pieces", [(0, 0, self.tensor.nbytes)] if pieces is None else pieces)
        if table.numel() > 0 and (table.dim() != 2 or table.shape[1] != 3):
            raise ValueError(f"pieces are rows of 3 numbers, not of the shape {tuple(table.shape)}")
        return table

    def _start(self, function: str, remote: bytes, pieces: Pieces | None, notify: bytes) -> Transfer:
        table, notify = self._table_of(remote, pieces), _as_bytes("a notification", notify)
        stream = None if self.tensor.is_cpu else torch.accelerator.current_stream(self.tensor.device).native_handle
        options = _TransferOptions(ctypes.sizeof(_TransferOptions), notify, len(notify), stream)
        request = c_void_p()
        with self.agent._holdings.in_use(), self._lock:
            if self._handle is None:
                raise RuntimeError("the window is deregistered")
            start = getattr(_library(), function)
            _check(start(self._handle, _whole(remote), table.data_ptr(), table.numel() // 3, options, byref(request)))
            transfer = Transfer(request)
            self.agent._holdings.follow(transfer)
        return transfer
