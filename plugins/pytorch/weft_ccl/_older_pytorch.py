"""What PyTorch before 2.14 keeps for its own backends. No release will change those functions any more."""

from __future__ import annotations

import functools
import inspect
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from . import _backend

# "gloo" itself would be built in, and DDP takes a group of Gloo's type for Gloo's class.
_AS_GLOO = "weft_as_gloo"


def adapt(serves_gloo: bool) -> None:
    if serves_gloo:
        _backend.register(_AS_GLOO, serves_as="gloo")
    _wrap_new_group(serves_gloo)
    _wrap_monitored_barrier()


def _default_type(backends: list[str]) -> Any:  # noqa: ANN401
    types = dist.ProcessGroup.BackendType
    return types.NCCL if "nccl" in backends else types.GLOO if "gloo" in backends else types.CUSTOM


def _wrap_new_group(serves_gloo: bool) -> None:
    original = c10d._new_process_group_helper

    @functools.wraps(original)
    def new_group(*arguments: Any, **named: Any) -> Any:  # noqa: ANN401
        call = inspect.signature(original).bind(*arguments, **named)
        asked = call.arguments["backend"]
        config = c10d.BackendConfig(asked)
        backends = config.get_device_backend_map()
        if serves_gloo and "gloo" in backends.values():
            backends = {device: _AS_GLOO if name == "gloo" else name for device, name in backends.items()}
            call.arguments["backend"] = ",".join(f"{device}:{name}" for device, name in backends.items())
        group, store = original(*call.args, **call.kwargs)
        if isinstance(group, dist.ProcessGroup) and ":" in call.arguments["backend"]:
            # PyTorch leaves this out once any plugin is registered.
            if {"weft", "gloo", _AS_GLOO} & set(backends.values()):
                group._set_default_backend(_default_type(list(backends.values())))
            c10d._world.pg_map[group] = (asked, store)
            c10d._world.pg_backend_config[group] = str(config)
        return group, store

    c10d._new_process_group_helper = new_group


def _wrap_monitored_barrier() -> None:
    original = c10d.monitored_barrier

    @functools.wraps(original)
    def monitored_barrier(
        group: dist.ProcessGroup | None = None, timeout: timedelta | float | None = None, wait_all_ranks: bool = False
    ) -> None:
        if _backend.find(group, torch.device("cpu")) is None:
            original(group, timeout, wait_all_ranks)
            return
        if isinstance(timeout, float):
            timeout = timedelta(seconds=timeout)
        limit = dist.constants.default_pg_timeout if timeout is None else timeout
        (group or c10d._get_default_group()).monitored_barrier(limit, wait_all_ranks=wait_all_ranks)

    dist.monitored_barrier = c10d.monitored_barrier = monitored_barrier
