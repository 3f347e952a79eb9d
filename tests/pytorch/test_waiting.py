"""Asynchronous work, and every way in which a wait ends."""

import ctypes
import os
import signal
import sys
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import on_ranks, run
from torch.nn.parallel import DistributedDataParallel

MOMENT = timedelta(seconds=0.3)


def later(action, *arguments):
    threading.Timer(0.3, action, arguments).start()


def blocking():
    dist.all_reduce(torch.ones(1))


def waiting():
    dist.all_reduce(torch.ones(1 << 16), async_op=True).wait()


def receiving():
    dist.recv(torch.ones(1), 1)


def backward():
    model = DistributedDataParallel(torch.nn.Linear(2, 2))
    return lambda: model(torch.ones(2)).sum().backward()


@on_ranks()
def test_work_proceeds_while_the_program_does_not_call(me):
    tensor = torch.ones(1 << 22, 2)[:, 0]
    if me.rank == 0:
        work = dist.all_reduce(tensor, async_op=True)
        assert not work.is_completed()
    me.meet()
    if me.rank == 1:
        dist.all_reduce(tensor)
    me.meet()
    while not tensor.eq(2).all():
        time.sleep(0.01)
    assert me.rank == 1 or work.wait() and work.result()[0].data_ptr() == tensor.data_ptr()


@on_ranks()
def test_a_blocked_call_releases_the_gil(me):
    if me.rank == 0:
        later(me.meet)
    else:
        me.meet()
    blocking()


@on_ranks()
def test_a_callback_may_wait_for_another_call(me):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    for size in [1, 1 << 16] * 20:
        work = dist.all_reduce(torch.ones(size), async_op=True)
        future = work.get_future()
        chained = future.then(again).then(lambda done, work=work: work.wait() and done.value())
        assert work.wait() and future.done()
        assert chained.wait().eq(4).all()


@on_ranks()
def test_threads_share_a_group(me):
    def talk(tag):
        for step in range(100):
            tensor = torch.full([1 + step % 3 * 20_000], float(step + tag))
            if step % 2 == me.rank:
                dist.send(tensor, 1 - me.rank, tag=tag)
            else:
                dist.recv(tensor.zero_(), 1 - me.rank, tag=tag)
            heard.append(tensor.eq(step + tag).all())

    heard = []
    threads = [threading.Thread(target=talk, args=(tag,)) for tag in range(3)]
    for thread in threads:
        thread.start()
    for _ in range(100):
        blocking()
    for thread in threads:
        thread.join()
    assert len(heard) == 300 and all(heard)


def survive(me, call):
    call = backward() if call is backward else call
    me.meet()
    if me.rank == 1:
        later(me.die)
        time.sleep(60)
    with pytest.raises(dist.DistBackendError, match=r"rank 1 \(host .*, pid \d+\)"):
        call()
    with pytest.raises(dist.DistBackendError, match="rank 1 "):
        dist.barrier()


@pytest.mark.parametrize("call", [blocking, waiting, receiving, backward])
def test_a_dead_rank_is_named(call):
    run(survive, "aab", killed=[1], call=call)


@on_ranks("aaa", killed=[2])
def test_a_subgroup_says_what_its_ranks_are(me):
    group = dist.new_group([1, 2])
    me.meet()
    if me.rank == 2:
        me.die()
    if me.rank == 1:
        with pytest.raises(RuntimeError, match=r"global ranks \[1, 2\].*rank 1 \(host"):
            dist.all_reduce(torch.ones(1), group=group, async_op=True).get_future().wait()


@on_ranks()
def test_calls_that_differ(me):
    with pytest.raises(dist.DistBackendError, match="count 2"):
        dist.all_reduce(torch.ones(1 + me.rank))


def set_by_group(me):
    me.join(timeout=MOMENT)
    return blocking


def set_by_environment(me):
    os.environ["WEFT_TIMEOUT"] = "3"
    me.join()
    return waiting


def set_later(me):
    me.join()
    dist.group.WORLD.set_timeout(MOMENT)
    return receiving


def set_by_call(me):
    me.join()
    options = dist.AllreduceOptions()
    options.timeout = MOMENT
    return lambda: dist.group.WORLD.allreduce([torch.ones(1)], options).wait()


def time_out(me, prepare):
    call = prepare(me)
    if me.rank == 0:
        with pytest.raises(dist.DistBackendError, match="timeout .*for rank 1 .*late"):
            call()
    me.meet()


@pytest.mark.parametrize("prepare", [set_by_group, set_by_environment, set_later, set_by_call])
def test_a_timeout_names_the_late_rank(prepare):
    run(time_out, backend=None, prepare=prepare)


@on_ranks()
def test_a_wait_that_times_out_can_be_repeated(me):
    tensor = torch.ones(1)
    if me.rank == 0:
        work = dist.all_reduce(tensor, async_op=True)
        with pytest.raises(dist.DistBackendError, match="timed out after 300 ms"):
            work.wait(MOMENT)
    me.meet()
    assert (work if me.rank == 0 else dist.all_reduce(tensor, async_op=True)).wait() and tensor == 2


@on_ranks(backend=None)
def test_a_calls_own_timeout_may_exceed_the_groups(me):
    me.join(timeout=MOMENT)
    options = dist.AllreduceOptions()
    options.timeout = timedelta(seconds=30)
    time.sleep(1.2 * me.rank)
    dist.group.WORLD.allreduce([torch.ones(1)], options).wait()
    time.sleep(1.2 * (1 - me.rank))
    dist.monitored_barrier(timeout=options.timeout)
    time_out(me, lambda _: blocking)


@on_ranks()
def test_a_wait_that_timed_out_is_forgotten_once_its_call_is_over(me):
    if me.rank == 0:
        with pytest.raises(dist.DistBackendError, match="timed out"):
            dist.all_reduce(torch.ones(1), async_op=True).wait(MOMENT)
    me.meet()
    if me.rank == 1:
        blocking()
    dist.barrier()
    time.sleep(1.5 * me.rank)
    dist.all_reduce(tensor := torch.ones(1 << 16), async_op=True)
    dist.destroy_process_group()
    assert tensor.eq(2).all()


@on_ranks()
def test_a_batch_holds_only_its_own_threads_calls(me):
    tensor = torch.ones(1)
    dist.group.WORLD._start_coalescing(tensor.device)
    with pytest.raises(ValueError, match="part of a batch"):
        dist.monitored_barrier()
    thread = threading.Thread(target=dist.all_reduce, args=(tensor,))
    thread.start()
    thread.join()
    assert tensor == 2
    dist.group.WORLD._end_coalescing(tensor.device).wait()


@on_ranks()
def test_abort_from_another_thread(me):
    me.meet()
    if me.rank == 0:
        later(dist.group.WORLD.abort)
    with pytest.raises(dist.DistBackendError, match="rank 0 .*aborted"):
        dist.recv(torch.ones(1))
    dist.distributed_c10d._abort_process_group()


@on_ranks("aaaa")
def test_monitored_barrier(me):
    dist.monitored_barrier(timeout=timedelta(seconds=100))
    me.meet()
    words = {0: "Ranks 1, 3 failed to pass monitoredBarrier", 2: "Rank 2 successfully reached"}
    if me.rank in words:
        with pytest.raises(dist.DistBackendError, match=words[me.rank]):
            dist.monitored_barrier(timeout=timedelta(seconds=2), wait_all_ranks=True)
    me.meet()


def interrupt(me, prepare):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    call = prepare(me)
    if me.rank == 0:
        later(os.kill, os.getpid(), signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            try:
                call()
            finally:
                time.sleep(0.01)  # an aborted backward pass may raise its own error first
    me.meet()


@pytest.mark.parametrize(
    "prepare",
    [
        lambda me: me.join,
        lambda me: me.join() or dist.new_group,
        lambda me: me.join() or blocking,
        lambda me: me.join() or waiting,
        lambda me: me.join() or receiving,
        lambda me: me.join() or backward(),
    ],
    ids=["start", "new_group", "blocking", "waiting", "receiving", "backward"],
)
def test_ctrl_c(prepare):
    run(interrupt, backend=None, prepare=prepare)


@on_ranks()
def test_calls_after_a_caught_ctrl_c_are_left_alone(me):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    time.sleep(0.3 * me.rank)
    dist.all_reduce(torch.ones(1 << 16), async_op=True).get_future().wait()
    time.sleep(1.5 * me.rank)
    work = dist.all_reduce(torch.ones(1), async_op=True)
    if me.rank == 0:
        sys.setswitchinterval(10)  # so that the watcher gets the GIL only during the wait
        with pytest.raises(KeyboardInterrupt):
            ctypes.PyDLL(None).kill(os.getpid(), signal.SIGINT)
            while True:
                pass
    work.wait()


@on_ranks()
def test_a_handler_that_raises_nothing_leaves_the_call_alone(me):
    if me.rank == 0:
        signal.signal(signal.SIGINT, lambda *_: me.meet())
        later(os.kill, os.getpid(), signal.SIGINT)
    else:
        me.meet()
    blocking()


@on_ranks()
def test_the_profiler_sees_calls(me):
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        blocking()
        waiting()
    assert [event.input_shapes for event in profile.function_events if event.name == "weft:all_reduce"] == [
        [[1]],
        [[1 << 16]],
    ]
