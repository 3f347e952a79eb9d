"""One-sided transfers between tensors on a GPU. Rank 0 reads and writes, and rank 1 owns the far window."""

import contextlib

import torch
import torch.distributed as dist
import weft_ccl
from tools import COUNT, KIND, delay, expect, gpu, on_host, raises, ramp
from weft_ccl.one_sided import Agent


@contextlib.contextmanager
def windows(me, tensor):
    """Gives the own window and the peer's descriptor. They meet on the host, which orders no stream."""
    with Agent(KIND) as agent:
        window = agent.register(tensor)
        del tensor
        descriptors = torch.zeros(2, len(window.descriptor), dtype=torch.uint8)
        descriptors[me.rank] = torch.tensor(list(window.descriptor))
        dist.all_reduce(descriptors)
        yield window, bytes(descriptors[1 - me.rank].tolist())
        me.meet()


def check_pages_move_both_ways(me):
    """Weft's memory is mapped by the peer, and PyTorch's goes through the host."""
    for pages in ramp(1, 2, 3), weft_ccl.empty(3 * COUNT, device=KIND), on_host(1, 2, 3) if me.rank else ramp(1, 2, 3):
        pages = pages.copy_(on_host(*(10 * me.rank + page for page in (1, 2, 3)))).view(3, COUNT)
        with windows(me, pages) as (window, peer):
            if me.rank == 0:
                window.read(peer, window.rows([1], [1])).wait()
                window.write(peer, window.rows([0, 2], [2, 0]), notify=b"pages").wait()
                expect(pages, 1, 12, 3)
            else:
                assert window.agent.receive() == b"pages"
                expect(pages, 3, 12, 1)


def check_a_transfer_follows_the_current_stream(me):
    tensor, new = ramp(1 + me.rank), ramp(5)
    with windows(me, tensor) as (window, peer), gpu.stream(gpu.Stream()):
        if me.rank == 1:
            assert window.agent.receive() == b"new"
            expect(tensor, 5)
            return
        delay()
        tensor.copy_(new)
        window.write(peer, notify=b"new").wait()
        delay()
        tensor.zero_()
        window.read(peer).wait()
        expect(tensor, 5)


def check_a_peer_comes_after_the_work_before_registering(me):
    tensor = ramp(7)
    if me.rank == 1:
        delay()
        tensor.zero_()
    with windows(me, tensor) as (window, peer):
        if me.rank == 0:
            window.write(peer, notify=b"done").wait()
        else:
            assert window.agent.receive() == b"done"
            expect(tensor, 7)


def check_a_window_keeps_its_memory(me):
    with windows(me, ramp(1 + me.rank)) as (window, peer):
        del window.tensor
        others = [ramp(9) for _ in range(3)]
        gpu.synchronize()
        me.meet()
        into = window.agent.register(others[0])
        into.read(peer).wait()
        expect(others[0], 2 - me.rank)


def check_what_a_window_refuses(me):
    with raises(ValueError, "but the agent is on cpu"), Agent() as on_cpu:
        on_cpu.register(ramp(1))
    with windows(me, tensor := ramp(1)) as (window, peer):
        assert window.agent.device == tensor.device
        with raises(ValueError, "contiguous"):
            window.agent.register(tensor[::2])
        with gpu.graph(gpu.CUDAGraph()):
            tensor.zero_()
            with raises(RuntimeError, "cannot be captured"):
                window.write(peer)
