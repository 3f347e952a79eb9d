"""Tensors that Weft takes and NCCL does not, and Weft's own memory."""

import torch.distributed as dist
import weft_ccl
from graphs import replay
from tools import COUNT, KIND, expect, hold_up, on_host, ramp, strided


def check_one_group_serves_the_host_and_the_gpu(me):
    tensors = [ramp(me.rank + 1), on_host(me.rank + 1)]
    for work in [dist.all_reduce(tensor, async_op=True) for tensor in tensors]:
        work.wait()
    for tensor in tensors:
        expect(tensor, 3)


def check_strided_tensors(me):
    dist.all_reduce(tensor := strided(me.rank + 1))
    expect(tensor, 3)
    earlier = hold_up(me)
    dist.all_reduce(tensor, async_op=True).wait()
    expect(tensor, 6)
    earlier.wait()
    (dist.recv if me.rank else dist.send)(tensor := strided(me.rank + 1), 1 - me.rank)
    expect(tensor, 1)


def check_registered_memory(me):
    tensor = weft_ccl.empty(4 * COUNT, device=KIND)
    weft_ccl.register(tensor)
    dist.all_reduce(tensor.copy_(ramp(me.rank + 1, count=4 * COUNT)), async_op=True).wait()
    expect(tensor, 3)
    weft_ccl.deregister(tensor)
    dist.all_reduce(tensor)
    expect(tensor, 6)


def check_wefts_memory_outlasts_its_call(me):
    whole, own = ramp(0, 0), weft_ccl.empty(COUNT, device=KIND).copy_(ramp(me.rank + 1))
    hold_up(me)
    dist.all_gather_into_tensor(whole, own, async_op=True)
    del own
    dist.barrier()
    expect(whole, 1, 2)


def check_a_graph_with_a_strided_tensor_and_a_groups_first_call(me):
    group = dist.new_group()
    replay(me, lambda tensor: dist.all_reduce(tensor, group=group, async_op=True).wait(), strided)
    dist.destroy_process_group(group)
