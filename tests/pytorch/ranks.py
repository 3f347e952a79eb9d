"""Runs a function on every rank of a job. The ranks are forked, since importing PyTorch takes seconds."""

import faulthandler
import inspect
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass

import torch.distributed as dist

LIMIT = 60
context = multiprocessing.get_context("fork")


@dataclass
class Rank:
    rank: int
    size: int
    folder: str
    _barrier: object

    def meet(self):
        """Waits for all ranks, without Weft."""
        self._barrier.wait(LIMIT)

    def store(self):
        return dist.FileStore(f"{self.folder}/store", -1)

    def join(self, backend="weft", **options):
        dist.init_process_group(backend, store=self.store(), rank=self.rank, world_size=self.size, **options)

    def die(self):
        os.kill(os.getpid(), signal.SIGKILL)


def _be_rank(body, me, node, backend, arguments):
    faulthandler.dump_traceback_later(LIMIT - 5, file=sys.__stderr__)
    os.environ["WEFT_HOSTID"] = node
    try:
        if backend:
            me.join(backend)
        body(me, **arguments)
        if dist.is_initialized():
            dist.destroy_process_group()
    except BaseException:
        with open(f"{me.folder}/failure", "a") as file:
            file.write(f"rank {me.rank}: {traceback.format_exc()}")
        os._exit(1)
    os._exit(0)


def run(body, layout="aa", backend="weft", killed=(), **arguments):
    """`layout` has a letter for each rank, which names its node. With no `backend`, the body joins by itself."""
    with tempfile.TemporaryDirectory() as folder:
        barrier = context.Barrier(len(layout))
        processes = [
            context.Process(target=_be_rank, args=(body, Rank(r, len(layout), folder, barrier), n, backend, arguments))
            for r, n in enumerate(layout)
        ]
        for process in processes:
            process.start()
        deadline = time.monotonic() + LIMIT
        while time.monotonic() < deadline and not any(process.exitcode == 1 for process in processes):
            living = [process.sentinel for process in processes if process.is_alive()]
            if not living:
                break
            multiprocessing.connection.wait(living, 1)
        codes = [process.exitcode for process in processes]
        for process in processes:
            process.kill()
            process.join()
        if os.path.exists(f"{folder}/failure"):
            with open(f"{folder}/failure") as file:
                raise AssertionError(file.read())
        assert codes == [-signal.SIGKILL if rank in killed else 0 for rank in range(len(layout))]


def on_ranks(layout="aa", **how):
    """Makes a test of `body(me, ...)`. Its other parameters are pytest's."""

    def decorate(body):
        def test(**arguments):
            run(body, layout, **how, **arguments)

        test.__signature__ = inspect.Signature(list(inspect.signature(body).parameters.values())[1:])
        return test

    return decorate
