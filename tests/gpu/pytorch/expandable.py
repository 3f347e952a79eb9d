"""What is peculiar to PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, whose memory is mapped in pieces of 20 MiB."""

import torch
import torch.distributed as dist
import weft_ccl
from tools import KIND, expect, on_host

SPANNING = 12 << 20 if KIND == "cuda" else 1 << 16


def in_a_segment(me):
    """Its values repeat, since float32 holds no ramp of that length."""
    tensor = on_host(me.rank + 1, count=4096).repeat(SPANNING // 4096).to(KIND)
    assert KIND != "cuda" or all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
    return tensor


def sum_and_check(tensor):
    dist.all_reduce(tensor, async_op=True).wait()
    expect(tensor, *[3] * (SPANNING // 4096))


def check_a_tensor_that_spans_pieces_and_is_mapped_anew(me):
    for _ in range(2):
        sum_and_check(in_a_segment(me))
        if KIND == "cuda":
            torch.cuda.empty_cache()


def check_registering_it_does_no_harm(me):
    weft_ccl.register(tensor := in_a_segment(me))
    sum_and_check(tensor)
    weft_ccl.deregister(tensor)
