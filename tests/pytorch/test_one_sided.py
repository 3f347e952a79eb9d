"""One-sided transfers of tensors. The library's own tests have the failures and the networks."""

import gc
import os
import re
import signal
import sys
import threading
import weakref
from pathlib import Path

import pytest
import torch
import weft_ccl
from ranks import LIMIT, on_ranks, run
from weft_ccl import _adapter, one_sided
from weft_ccl.one_sided import Agent


def pool(seed):
    return torch.randn(64, 8, 512, generator=torch.Generator().manual_seed(seed)).bfloat16()


def swap(me, descriptor):
    store = me.store()
    store.set(f"descriptor {me.rank}", descriptor)
    return store.get(f"descriptor {1 - me.rank}")


def move_pages(me, shared):
    local, remote = [3, 60, 7, 8, 9], torch.tensor([0, 1, 40, 41, 5], dtype=torch.int32)
    tensor = weft_ccl.empty_like(pool(0)).copy_(pool(me.rank)) if shared else pool(me.rank)
    expected = pool(me.rank)
    with Agent() as agent:
        window = agent.register(tensor)
        descriptor = swap(me, window.descriptor)
        if me.rank == 0:
            window.write(descriptor, window.rows(local, remote), notify=b"written\0")
            window.read(descriptor, window.rows([0], [63]), notify=b"read").wait()
            expected[0] = pool(1)[63]
        else:
            assert agent.receive(LIMIT) == b"written\0"
            expected[remote] = pool(0)[local]
        assert torch.equal(tensor, expected)
        assert agent.receive(LIMIT * me.rank) == (b"read" if me.rank else None)


@pytest.mark.parametrize(("layout", "shared"), [("aa", False), ("aa", True), ("ab", False)])
def test_pages_move_between_processes(layout, shared):
    run(move_pages, layout, backend=None, shared=shared)


@on_ranks(backend=None, killed=[1])
def test_a_stopped_and_then_dead_peer_fails_only_its_transfers(me):
    agent = Agent()
    window = agent.register(pool(me.rank))
    descriptor, pid = swap(me, window.descriptor), me.store()
    pid.set(f"pid {me.rank}", str(os.getpid()))
    if me.rank == 1:
        agent.receive()
    peer = int(pid.get("pid 1"))
    window.read(descriptor).wait()
    os.kill(peer, signal.SIGSTOP)
    while ") T " not in Path(f"/proc/{peer}/stat").read_text():
        pass
    transfer = window.read(descriptor)
    with pytest.raises(TimeoutError):
        transfer.wait(0.01)
    assert not transfer.done()
    os.kill(peer, signal.SIGKILL)
    with pytest.raises(ConnectionError, match="died"):
        transfer.wait()
    own = agent.register(pool(2))
    own.read(window.descriptor).wait()
    assert torch.equal(own.tensor, pool(1))


@on_ranks("a", backend=None)
def test_mistakes_are_named(_):
    with Agent() as agent:
        window, gone, weights = (agent.register(torch.zeros(4, 4), writable=i < 2) for i in range(3))
        gone.deregister()
        gone.deregister()
        good, short = window.descriptor, agent.register(torch.zeros(3)).descriptor
        mistakes = [
            (ValueError, "is stale", lambda: window.write(gone.descriptor).wait()),
            (ValueError, "without WEFT_PEERS_WRITE", lambda: window.write(weights.descriptor).wait()),
            (ValueError, "outside the peer's window of 64", lambda: window.read(good, window.rows([0], [4]))),
            (ValueError, "have 64 and 12 bytes", lambda: window.read(short)),
            (ValueError, "cannot be negative", lambda: window.read(good, [(0, -1, 1)])),
            (ValueError, "rows of 3 numbers", lambda: window.read(good, [0, 0, 1])),
            (ValueError, "1 local rows, but 2", lambda: window.rows([0], [0, 1])),
            (ValueError, "no window has a row", lambda: window.rows([0], [2**60])),
            (ValueError, "160 bytes, not 159", lambda: window.read(good[1:])),
            (ValueError, "not whole", lambda: window.read(bytes(160))),
            (ValueError, "the limit is 1024", lambda: window.write(good, [], notify=bytes(1025))),
            (ValueError, "contiguous", lambda: agent.register(torch.zeros(4, 4).t())),
            (ValueError, "is on meta", lambda: agent.register(torch.zeros(1, device="meta"))),
            (TypeError, "integers, not torch.float32", lambda: window.read(good, [(0, 0, 1.5)])),
            (TypeError, "bytes, not str", lambda: window.write(good, [], notify="done")),
            (RuntimeError, "is deregistered", lambda: gone.read(good)),
        ]
        for kind, words, mistake in mistakes:
            with pytest.raises(kind, match=words):
                mistake()
    with pytest.raises(RuntimeError, match="is closed"):
        window.read(good)


@on_ranks("a", backend=None)
def test_memory_is_kept_until_it_is_deregistered(_):
    agent, tensor = Agent(), torch.arange(100)
    storage = weakref.ref(tensor.untyped_storage())
    descriptor = agent.register(tensor[10:]).descriptor
    del tensor
    gc.collect()
    copy = agent.register(torch.zeros(90, dtype=torch.int64))
    transfer = copy.read(descriptor)
    assert storage() is not None
    agent.close()
    transfer.wait(0)
    assert torch.equal(copy.tensor, torch.arange(10, 100)) and storage() is None


@on_ranks("a", backend=None)
def test_closing_ends_another_threads_receive(_):
    agent, errors = Agent(), []
    thread = threading.Thread(target=lambda: errors.append(pytest.raises(RuntimeError, agent.receive)))
    thread.start()
    agent.close()
    thread.join()
    assert errors[0].match("is closed")


@on_ranks("a", backend=None)
def test_a_signal_handler_may_close_the_agent(_):
    agent, tensor = Agent(), torch.zeros(4)
    storage = weakref.ref(tensor.untyped_storage())
    agent.register(tensor)
    del tensor
    signal.signal(signal.SIGALRM, lambda *_: agent.close())
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    with pytest.raises(RuntimeError, match="is closed"):
        agent.receive()
    assert storage() is None


@on_ranks("a", backend=None)
def test_a_forked_child_may_exit_through_the_agents_block(_):
    child = None
    try:
        with Agent():
            child = os.fork()
            if child == 0:
                sys.exit()
    finally:
        if child == 0:
            os._exit(sys.exc_info()[0] is not SystemExit)
    assert os.waitpid(child, 0)[1] == 0


def test_the_constants_are_the_headers():
    header = (_adapter.PACKAGE / "include/weft/one_sided.h").read_text()
    assert re.search(rf"char bytes\[{one_sided._DESCRIPTOR_BYTES}\]", header)
    assert f"WEFT_MAX_NOTIFICATION_BYTES {one_sided._NOTIFICATION_BYTES}\n" in header
