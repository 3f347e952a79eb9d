"""What only the stand-in can see."""

import torch.distributed as dist
from tools import gpu, ramp


def check_a_call_leaves_the_current_gpu_alone(_me):
    tensor, before = ramp(1), gpu.count_strays()
    gpu.set_device(0)
    dist.all_reduce(tensor)
    dist.all_reduce(tensor, async_op=True).wait()
    dist.all_reduce(tensor, async_op=True)
    dist.barrier()
    gpu.set_device(tensor.device.index)
    assert gpu.count_strays() == before
