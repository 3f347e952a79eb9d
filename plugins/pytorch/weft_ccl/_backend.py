"""Telling PyTorch about Weft. PyTorch calls `on_import` and `register` through the package's entry points."""

from __future__ import annotations

import atexit
import os
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from . import _adapter

DEVICES = ["cpu", "cuda"]

_ON = {"on", "1", "true", "yes", "y", "t", "enable", "enabled"}


def on_import() -> None:
    """Runs at the end of `import torch` in every program, so it compiles and loads nothing."""
    if not dist.is_available():
        return
    # Now, so that it runs after the program's own. It may be _adapter that is importing torch.
    atexit.register(lambda: _adapter.close_all())
    serves_gloo = os.environ.get("WEFT_AS_GLOO", "").strip().lower() in _ON
    if hasattr(dist.Backend, "_ensure_backend_registered"):
        if serves_gloo:
            register("gloo")
        return
    from . import _older_pytorch

    register()
    _older_pytorch.adapt(serves_gloo)


def register(name: str = "weft", serves_as: str | None = None) -> None:
    def create(options: Any, group_options: object) -> Any:  # noqa: ANN401
        adapter = _adapter.load()
        backend = adapter.create(
            serves_as or name,
            options.store,
            options.group_rank,
            options.group_size,
            _timeout(options.timeout),
            options.global_ranks_in_group,
            group_options if isinstance(group_options, adapter.Options) else None,  # others are another backend's
        )
        # So that a group which never gets to its first call has a name too.
        backend.name_after(options.group_id, getattr(options, "group_desc", ""))
        return backend

    dist.Backend.register_backend(name, create, extended_api=True, devices=DEVICES)


def _timeout(given: timedelta) -> timedelta | None:
    """WEFT_TIMEOUT takes the place of PyTorch's default, but not of a program's own choice."""
    is_default = given == dist.constants.default_pg_timeout
    return None if is_default and os.environ.get("WEFT_TIMEOUT", "").strip() else given


def find(group: dist.ProcessGroup | None, device: torch.device) -> Any:  # noqa: ANN401
    """Weft's backend in that group for that device, or None."""
    group = group or dist.distributed_c10d._get_default_group()
    if not isinstance(group, dist.ProcessGroup) or torch.device(device.type) not in group._device_types:
        return None
    backend = group._get_backend(device)
    backend = getattr(backend, "wrapped_pg", backend)
    return backend if hasattr(backend, "register_tensor") else None
