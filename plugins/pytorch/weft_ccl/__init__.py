"""Weft for PyTorch. Installing it is enough for `torch.distributed.init_process_group("weft")`.

This module adds tensors in memory that other ranks read in place, and the calls of a mixture of experts. It imports
PyTorch only when that is needed.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch
    from torch.distributed import ProcessGroup

    from ._moe import Handle, all_to_all_v, combine, dispatch, network_bytes

__all__ = ["deregister", "empty", "empty_like", "options", "register"]
__all__ += ["Handle", "all_to_all_v", "combine", "dispatch", "network_bytes"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import _moe

    return getattr(_moe, name)


def options(*, deterministic: bool | None = None) -> Any:  # noqa: ANN401
    """For a new group's `pg_options`. With None, WEFT_DETERMINISTIC decides, or else the parent of a split."""
    from . import _adapter

    if deterministic not in (None, False, True):
        raise ValueError(f"deterministic is {deterministic!r}, not True, False or None")
    made = _adapter.load().Options("weft")
    made.deterministic = -1 if deterministic is None else int(deterministic)
    return made


def empty(
    *size: int | Sequence[int], dtype: torch.dtype | None = None, device: torch.device | str | int | None = None
) -> torch.Tensor:
    """As `torch.empty`, in Weft's shareable memory. Each tensor holds a file descriptor, so make few large ones."""
    import torch

    from . import _adapter

    shape = torch.empty(*size, dtype=dtype, device="meta")
    place = torch.empty(0, device=device).device
    if place.type == "meta" or shape.numel() == 0:
        return torch.empty_like(shape, device=place)
    memory: torch.Tensor = _adapter.load().allocate(shape.nbytes, place)
    return memory.view(shape.dtype).view(shape.shape).detach()


def empty_like(tensor: torch.Tensor) -> torch.Tensor:
    """A contiguous tensor of the same size, type and device, in Weft's shareable memory."""
    return empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)


def register(tensor: torch.Tensor, group: ProcessGroup | None = None) -> None:
    """Lets the group's other GPUs, and NICs, use the tensor in place. Collective: each rank gives one of its own."""
    _backend_of(group, tensor).register_tensor(tensor)


def deregister(tensor: torch.Tensor, group: ProcessGroup | None = None) -> None:
    """Undoes `register`, which otherwise keeps the tensor until the group ends. Collective."""
    _backend_of(group, tensor).deregister_tensor(tensor)


def _backend_of(group: ProcessGroup | None, tensor: torch.Tensor) -> Any:  # noqa: ANN401
    from . import _backend

    backend = _backend.find(group, tensor.device)
    if backend is None:
        raise ValueError(f"Weft does not serve this group's tensors on {tensor.device}")
    return backend
