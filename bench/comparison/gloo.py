"""Gloo under the timing loop, through torch.distributed, whose overhead its times include.

weft run -n RANKS python gloo.py LOOP JOB
"""

import ctypes
import functools
import os
import sys
import traceback

ALL_REDUCE, ALL_REDUCE_IN_PLACE, ALL_TO_ALL, ALL_GATHER, REDUCE_SCATTER = range(5)
Call = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


class Library(ctypes.Structure):
    """As in loop.h."""

    _fields_ = [
        ("rank", ctypes.c_int),
        ("call", Call),
        ("nudge", ctypes.c_void_p),
        ("allocate", ctypes.c_void_p),
        ("release", ctypes.c_void_p),
    ]


def main(loop_path: str, job: str) -> None:
    loop = ctypes.CDLL(loop_path)
    loop.loop_join(os.fsencode(job))
    import torch  # only now, since it starts threads
    import torch.distributed as dist

    rank, ranks = int(os.environ["WEFT_RANK"]), int(os.environ["WEFT_WORLD_SIZE"])

    @functools.cache
    def view(address: int, count: int) -> torch.Tensor:
        return torch.frombuffer((ctypes.c_float * count).from_address(address), dtype=torch.float32)

    def call(collective: int, source: int, target: int, count: int) -> None:
        if collective == ALL_REDUCE:  # it works only in place
            dist.all_reduce(view(target, count).copy_(view(source, count)))
        elif collective == ALL_REDUCE_IN_PLACE:
            dist.all_reduce(view(target, count))
        elif collective == ALL_TO_ALL:
            dist.all_to_all_single(view(target, count * ranks), view(source, count * ranks))
        elif collective == ALL_GATHER:
            dist.all_gather_into_tensor(view(target, count * ranks), view(source, count))
        else:
            dist.reduce_scatter_tensor(view(target, count), view(source, count * ranks))

    def give_up(failure: "sys.UnraisableHookArgs") -> None:
        traceback.print_exception(failure.exc_value)
        os._exit(1)

    sys.unraisablehook = give_up  # an exception cannot pass through the loop
    dist.init_process_group("gloo", store=dist.FileStore(f"{job}.store", ranks), rank=rank, world_size=ranks)
    loop.loop_run(ctypes.byref(Library(rank, Call(call))))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
