"""PyTorch's rules for streams, and for the memory of its caching allocator."""

from concurrent.futures import ThreadPoolExecutor

import torch
import torch.distributed as dist
from tools import KIND, delay, expect, gpu, hold_up, ramp, strided


def check_a_call_follows_the_current_stream(me):
    for is_async in False, True:
        with gpu.stream(gpu.Stream()):
            tensor, source = ramp(0), ramp(me.rank + 1)
            delay()
            work = dist.all_reduce(tensor.copy_(source), async_op=is_async)
            assert not is_async or work.wait()
            expect(tensor, 3)


def start_late_sum(me):
    tensor = ramp(me.rank + 1)
    hold_up(me)
    return tensor, dist.all_reduce(tensor, async_op=True)


def check_each_stream_that_waits_follows_the_call(me):
    tensor, work = start_late_sum(me)
    work.wait()
    with gpu.stream(gpu.Stream()):
        work.wait()
        expect(tensor, 3)


def check_a_future_orders_its_waiter(me):
    expect(start_late_sum(me)[1].get_future().wait()[0], 3)


def check_a_future_orders_its_callback(me):
    expect(start_late_sum(me)[1].get_future().then(lambda done: done.value()[0].clone()).wait(), 3)


def check_a_future_without_results_orders_its_waiter(me):
    own, later, pieces = ramp(me.rank + 1), ramp(-1), [ramp(0), ramp(0)]
    hold_up(me, late=0)
    dist.gather(own, pieces if me.rank == 0 else None, dst=0, async_op=True).get_future().wait()
    own.copy_(later)
    if me.rank == 0:
        expect(pieces[1], 2)


def check_a_future_waits_for_no_later_call(me):
    first, second = ramp(me.rank + 1), ramp(me.rank + 1)
    work = dist.all_reduce(first, async_op=True)
    if me.rank == 1:
        me.meet()
    later = dist.all_reduce(second, async_op=True)
    work.get_future().wait()
    expect(first, 3)
    if me.rank == 0:
        assert not later.is_completed()
        me.meet()
    later.wait()
    expect(second, 3)


def drop_the_input(me, make, treat):
    """What is allocated next takes the input's memory, or its staged copy's, if the allocator lets it."""
    whole, rubbish, own = ramp(0, 0), ramp(-1), make(me.rank + 1)
    hold_up(me)
    treat(dist.all_gather_into_tensor(whole.view(-1, *own.shape[1:]), own, async_op=True))
    del own
    _takers = [rubbish.clone() for _ in range(8)]
    gpu.synchronize()
    expect(whole, 1, 2)


def wait_elsewhere(work):
    with gpu.stream(gpu.Stream()):
        work.wait()


def check_memory_lasts_without_a_wait(me):
    for make in ramp, strided:
        drop_the_input(me, make, lambda work: None)


def check_memory_lasts_with_a_wait(me):
    for make in ramp, strided:
        drop_the_input(me, make, lambda work: work.wait())


def check_memory_lasts_with_a_wait_on_another_stream(me):
    for make in ramp, strided:
        drop_the_input(me, make, wait_elsewhere)


def check_a_barrier_waits_for_collectives(_me):
    dist.all_reduce(ramp(1))
    with gpu.stream(gpu.Stream()):
        tensor = ramp(1)
        delay()
        work = dist.all_reduce(tensor, async_op=True)
    dist.barrier()
    assert work.is_completed()


def check_a_barrier_waits_for_the_current_stream(_me):
    dist.all_reduce(ramp(1))
    delay()
    reached = torch.Event(KIND)
    reached.record()
    dist.barrier()
    assert reached.query()


def check_a_lone_receive_stays_open_across_a_barrier(me):
    tensor = ramp(me.rank + 1)
    (dist.send if me.rank else dist.recv)(ramp(0), 1 - me.rank)  # the pair's first call needs both
    work = None if me.rank else dist.irecv(tensor, 1)
    dist.barrier()
    (work or dist.isend(tensor, 0)).wait()
    expect(tensor, 2)


def check_threads_that_first_send_together_connect_once(me):
    def send(tensor):
        gpu.set_device(tensor.device.index)
        dist.send(tensor, 1, group)
        gpu.synchronize()

    group = dist.new_group()
    if me.rank == 0:
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(send, [ramp(2), ramp(2)]))
    else:
        delay()
        gpu.synchronize()
        for tensor in ramp(0), ramp(0):
            dist.recv(tensor, 0, group)
            expect(tensor, 2)
