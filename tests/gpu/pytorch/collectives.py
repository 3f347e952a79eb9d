"""Each operation, as any backend for GPUs must do it."""

import torch
import torch.distributed as dist
from tools import expect, ramp


def both_ways(call, *arguments, **named):
    """Yields after the call has run on the current stream, and again after it has run beside it."""
    for is_async in False, True:
        tensors = [each() for each in arguments]
        work = call(*tensors, **named, async_op=is_async)
        assert not is_async or work.wait()
        yield tensors[0]


def check_all_reduce(me):
    for count in 1, 1000, 100_003:
        for tensor in both_ways(dist.all_reduce, lambda count=count: ramp(me.rank + 1, count=count)):
            expect(tensor, 3)


def check_types_and_operators(me):
    operators = dist.ReduceOp
    for dtype, operator, slope in [
        (torch.bfloat16, operators.SUM, 3),
        (torch.float16, operators.AVG, 1.5),
        (torch.int64, operators.MAX, 2),
        (torch.float32, dist._make_nccl_premul_sum(2.0), 6),
        (torch.float32, dist._make_nccl_premul_sum(ramp(4, count=1)), 12),
    ]:
        dist.all_reduce(tensor := ramp(me.rank + 1, count=32).to(dtype), operator)
        expect(tensor.float(), slope)


def check_broadcast_and_reduce(me):
    for tensor in both_ways(dist.broadcast, lambda: ramp(me.rank + 1), src=1):
        expect(tensor, 2)
    for tensor in both_ways(dist.reduce, lambda: ramp(me.rank + 1), dst=0):
        if me.rank == 0:
            expect(tensor, 3)


def check_all_gather(me):
    for whole in both_ways(dist.all_gather_into_tensor, lambda: ramp(0, 0), lambda: ramp(me.rank + 1)):
        expect(whole, 1, 2)
    for pieces in both_ways(dist.all_gather, lambda: [ramp(0), ramp(0)], lambda: ramp(me.rank + 1)):
        expect(torch.cat(pieces), 1, 2)


def check_reduce_scatter(me):
    for block in both_ways(dist.reduce_scatter_tensor, lambda: ramp(0), lambda: ramp(me.rank + 1, 10)):
        expect(block, [3, 20][me.rank])


def check_all_to_all(me):
    for whole in both_ways(dist.all_to_all_single, lambda: ramp(0, 0), lambda: ramp(me.rank + 1, me.rank + 5)):
        expect(whole, *[(1, 2), (5, 6)][me.rank])
    dist.all_to_all_single(
        uneven := ramp(0, 0, count=[1, 3][me.rank]), ramp(1, count=4), [[1, 1], [3, 3]][me.rank], [1, 3]
    )
    assert uneven.tolist() == [[1, 1], [2, 3, 4, 2, 3, 4]][me.rank]


def check_lone_sends_and_receives(me):
    for sender in 0, 1:
        tensor = ramp(me.rank + 1)
        (dist.send if me.rank == sender else dist.recv)(tensor, 1 - me.rank)
        expect(tensor, sender + 1)


def check_a_batch_of_sends_and_receives(me):
    given, taken = ramp(me.rank + 1), ramp(0)
    batch = [dist.P2POp(dist.isend, given, 1 - me.rank), dist.P2POp(dist.irecv, taken, 1 - me.rank)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    expect(taken, 2 - me.rank)
