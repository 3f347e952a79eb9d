"""Calls in CUDA graphs, replayed on new data with plain calls between."""

import torch.distributed as dist
from tools import expect, gpu, ramp


def replay(me, call, make=ramp, gives=3):
    """`call` turns ramps into one of slope `gives`. The copies around it must keep their places in the graph."""
    source, tensor, seen, graph = make(0), make(0), make(0), gpu.CUDAGraph()
    with gpu.graph(graph):
        call(tensor.copy_(source))
        seen.copy_(tensor)
    for scale in 1, 2, 3:
        source.copy_(make(scale * (me.rank + 1)))
        graph.replay()
        dist.all_reduce(plain := ramp(me.rank + 1), async_op=True).wait()
        expect(seen, scale * gives)
        expect(plain, 3)


def warm_up():
    """PyTorch's backend for NCCL must have its communicator before a capture."""
    dist.all_reduce(ramp(1))


def check_a_blocking_call(me):
    warm_up()
    replay(me, dist.all_reduce)


def check_a_call_and_its_wait(me):
    warm_up()
    replay(me, lambda tensor: dist.all_reduce(tensor, async_op=True).wait())


def check_a_call_and_its_future(me):
    warm_up()
    replay(me, lambda tensor: dist.all_reduce(tensor, async_op=True).get_future().wait())


def check_a_batch_of_sends_and_receives(me):
    def swap(tensor):
        batch = [dist.P2POp(dist.isend, tensor.clone(), 1 - me.rank), dist.P2POp(dist.irecv, tensor, 1 - me.rank)]
        for work in dist.batch_isend_irecv(batch):
            work.wait()

    warm_up()
    swap(ramp(1))
    replay(me, swap, gives=2 - me.rank)
