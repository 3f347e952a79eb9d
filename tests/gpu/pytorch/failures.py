"""Every wait for a GPU ends, with an error that says why."""

from datetime import timedelta

import torch.distributed as dist
from tools import delay, expect, gpu, kills_rank_1, raises, ramp, strided

LONG = timedelta(seconds=50)


def connected_group():
    group = dist.new_group()
    dist.all_reduce(ramp(1), group=group)
    dist.barrier(group)
    return group


def check_an_abort_ends_a_waiting_kernel(me):
    group = connected_group()
    if me.rank == 0:
        work = dist.all_reduce(ramp(1), group=group, async_op=True)
    me.meet()
    if me.rank == 1:
        group.abort()
    else:
        with raises(dist.DistBackendError, "rank 1 .*aborted"):
            work.wait(LONG)


def check_a_failed_call_does_not_write_after_its_wait(me):
    group, tensor, later = connected_group(), strided(1), strided(5)
    me.meet()
    if me.rank == 0:
        delay()
        work = dist.all_reduce(tensor, group=group, async_op=True)
        group.abort()
        with gpu.stream(gpu.Stream()):
            with raises(dist.DistBackendError, "aborted"):
                work.wait()
            tensor.copy_(later)
        gpu.synchronize()
        expect(tensor, 5)


def check_a_barrier_reports_a_receive_that_failed(me):
    group = dist.new_group()
    if me.rank == 1:
        dist.isend(ramp(1, count=8), 0, group)
    else:
        with raises(dist.DistBackendError, "a call before the barrier"):
            dist.recv(ramp(0, count=4), 1, group)
            dist.barrier(group)


def check_a_group_ends_after_a_wait_has_timed_out(me):
    group = connected_group()
    if me.rank == 0:
        with raises(dist.DistBackendError, "timed out"):
            dist.all_reduce(ramp(1), group=group, async_op=True).wait(timedelta(seconds=0.1))
        dist.destroy_process_group(group)


@kills_rank_1
def check_a_dead_rank_is_named(me):
    group = connected_group()
    if me.rank == 0:
        work = dist.all_reduce(ramp(1), group=group, async_op=True)
    me.meet()
    if me.rank == 1:
        me.die()
    for call in lambda: work.wait(LONG), lambda: dist.all_reduce(ramp(1), group=group), lambda: dist.barrier(group):
        with raises(dist.DistBackendError, r"rank 1 \(host"):
            call()
    with raises(RuntimeError, r"rank 1 \(host"):
        work.get_future().wait()
    expect(ramp(1).clone(), 1)


@kills_rank_1
def check_a_rank_that_dies_before_the_first_call_is_named(me):
    if me.rank == 1:
        me.die()
    with raises(dist.DistBackendError, r"rank 1 \(host"):
        dist.all_reduce(ramp(1))
