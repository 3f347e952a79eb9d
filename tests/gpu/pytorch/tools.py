"""What the checks share. Rank r's data is a ramp of slope r + 1, so that a sum over both has slope 3."""

import sys
import unittest

import torch
import torch.distributed as dist

KIND = sys.modules["stand_in"].NAME if "stand_in" in sys.modules else "cuda"
COUNT = 1 << 13
gpu = getattr(torch, KIND)
raises = unittest.TestCase().assertRaisesRegex


def on_host(*slopes, count=COUNT):
    return torch.cat([torch.arange(1.0, count + 1) * slope for slope in slopes])


def ramp(*slopes, count=COUNT):
    return on_host(*slopes, count=count).to(KIND)


def strided(slope):
    """A ramp in rows with gaps between them, which Weft must stage."""
    return torch.empty(4, COUNT // 2, device=KIND)[:, : COUNT // 4].copy_(ramp(slope).view(4, -1))


def expect(tensor, *slopes):
    """Reads in the order of the current stream, and waits for no other."""
    wanted = on_host(*slopes, count=tensor.numel() // len(slopes))
    torch.testing.assert_close(tensor.cpu().flatten(), wanted, rtol=0, atol=0)


def delay():
    """Stalls the current stream, so that what fails to wait for it comes first. Nothing else depends on how long."""
    gpu._sleep(300_000_000)


def hold_up(me, late=1):
    """Starts a call to which one rank is late. The other's asynchronous calls queue behind it."""
    dist.all_reduce(tensor := ramp(1))
    gpu.synchronize()
    me.meet()
    if me.rank == late:
        delay()
    return dist.all_reduce(tensor, async_op=True)


def kills_rank_1(check):
    check.killed = [1]
    return check
