"""Making and ending groups."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import weft_ccl
from ranks import on_ranks, run
from weft_ccl import _adapter


def sum_of_ranks(me, group=None):
    dist.all_reduce(tensor := torch.tensor(me.rank), group=group)
    return tensor.item()


@on_ranks("aabb", backend=None)
def test_subgroups(me):
    os.environ["WEFT_ROOT"] = "not an address"
    me.join()
    for members in [1, 3], [2], [0, 1, 2]:
        group = dist.new_group(members)
        assert sum_of_ranks(me, group) == sum(members) if me.rank in members else group == -100
    pair, _ = dist.new_subgroups(2)
    assert sum_of_ranks(me, pair) == [1, 5][me.rank // 2]
    dist.destroy_process_group(pair)
    assert sum_of_ranks(me) == 6
    split = dist.group.WORLD.split_group([me.rank % 2, me.rank % 2 + 2], group_name=f"split{me.rank % 2}")
    split.allreduce([tensor := torch.tensor(me.rank)]).wait()
    assert (split.rank(), tensor.item()) == (me.rank // 2, [2, 4][me.rank % 2])


def count_ledgers_named(name: str) -> int:
    ledgers = {}
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if "weft-ledger" in str(descriptor.readlink()):
                ledgers[descriptor.stat().st_ino] = descriptor.read_bytes()
    return sum(b"\0" + name.encode() + b"\0" in ledger for ledger in ledgers.values())


@on_ranks("aa")
def test_groups_have_their_names(me):
    idle = dist.new_group(group_desc="idle")
    assert count_ledgers_named(idle.group_name) + count_ledgers_named(f"idle ({idle.group_name})") > 0
    described, long = dist.new_group(group_desc="experts"), dist.new_group(group_desc="é" * 100)
    split = dist.group.WORLD.split_group([0, 1], group_name="half", group_desc="stage")
    for group in dist.group.WORLD, described, long, split:
        group.allreduce([torch.tensor(me.rank)]).wait()
    for name in "default_pg (0)", f"experts ({described.group_name})", "é" * 63, "stage (half)":
        assert count_ledgers_named(name) == 1, name


@on_ranks("aabb", backend=None)
def test_a_deterministic_group(me):
    def sum_on(group, count):
        group.allreduce([tensor := terms[me.rank, :count].clone()]).wait()
        return tensor

    os.environ["NCCL_ALGO"] = "Ring"
    torch.manual_seed(0)
    terms = torch.randn(4, 50_000).bfloat16()
    wide = terms.float()
    wanted = ((wide[0] + wide[1]) + (wide[2] + wide[3])).bfloat16()
    me.join(pg_options=weft_ccl.options(deterministic=True))
    split = dist.group.WORLD.split_group([0, 1, 2, 3], group_name="split")
    for group in dist.group.WORLD, split:
        assert all(sum_on(group, count).equal(wanted[:count]) for count in (7, 50_000))
    assert not sum_on(dist.new_group(), 50_000).equal(wanted)
    with pytest.raises(ValueError, match="'off', not True"):
        weft_ccl.options(deterministic="off")


def join_and_sum(me, name):
    me.join(name)
    dist.barrier()
    assert sum_of_ranks(me) == 1


@pytest.mark.parametrize("name", ["WEFT", "cpu:weft", "cpu:weft,cuda:weft"])
def test_ways_to_name_it(name):
    run(join_and_sum, backend=None, name=name)


@on_ranks("aaa", backend=None)
def test_a_store_serves_again(me):
    for _ in range(10):
        me.join()
        assert sum_of_ranks(me) == 3
        dist.destroy_process_group()


@on_ranks("a", backend=None)
def test_ranks_may_be_threads(me):
    def be_rank(rank):
        backend = _adapter.load().create("weft", store, rank, 3, timedelta(seconds=10), [], None)
        backend.allreduce([tensor := torch.tensor(rank)]).wait()
        return tensor.item()

    store = dist.HashStore()
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(be_rank, range(3))) == [3, 3, 3]


@on_ranks(backend=None)
def test_a_rank_that_never_comes(me):
    if me.rank == 0:
        with pytest.raises(dist.DistBackendError, match="rank 1 .*arrived"):
            me.join(timeout=timedelta(seconds=1))
    else:
        me.folder += "/elsewhere"
        os.mkdir(me.folder)
        with pytest.raises(dist.DistBackendError, match="rank 0 has not come"):
            me.join(timeout=timedelta(seconds=1))


@on_ranks("a", backend=None)
def test_a_bad_setting_is_named(me):
    os.environ["WEFT_LANES"] = "many"
    with pytest.raises(ValueError, match="WEFT_LANES"):
        me.join()


@on_ranks("aaa", killed=[1])
def test_shrinking_after_a_death(me):
    me.meet()
    if me.rank == 1:
        me.die()
    with pytest.raises(dist.DistBackendError):
        sum_of_ranks(me)
    assert sum_of_ranks(me, dist.shrink_group([1])) == 2


@on_ranks()
def test_destroying_finishes_collectives_but_not_a_lone_receive(me):
    group = dist.new_group()
    receiving = dist.irecv(torch.zeros(1), group=group)
    dist.destroy_process_group(group)
    with pytest.raises(dist.DistBackendError):
        receiving.wait()
    with pytest.raises(dist.DistBackendError, match="destroyed"):
        group.allreduce([torch.ones(1)])
    dist.all_reduce(tensor := torch.ones(1 << 22), async_op=True)
    dist.destroy_process_group()
    assert tensor.eq(2).all()


@on_ranks()
def test_a_group_leaves_no_descriptor(me):
    def descriptors_after_a_group():
        group = dist.new_group()
        assert sum_of_ranks(me, group) == 1
        dist.destroy_process_group(group)
        dist.barrier()
        return len(os.listdir("/proc/self/fd"))

    assert min(descriptors_after_a_group() for _ in range(3)) >= min(descriptors_after_a_group() for _ in range(3))
