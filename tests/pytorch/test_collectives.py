"""Each operation against what one process computes from all ranks' inputs."""

import functools

import pytest
import torch
import torch.distributed as dist
import weft_ccl
from ranks import on_ranks, run
from torch.distributed import ReduceOp
from torch.testing import assert_close

INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
COMPLEX = [torch.complex64, torch.complex128]
TYPES = [torch.bool, *INTEGERS, *FLOATS, *COMPLEX]
all_gather_single = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
reduce_scatter_single = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor


def numbers(seed, dtype, *shape):
    """Small enough for every sum and product to be exact."""
    draw = functools.partial(torch.randint, 0, 4, shape, generator=torch.Generator().manual_seed(seed))
    if dtype == torch.bool:
        return draw() > 1
    return torch.complex(draw().float(), draw().float()).to(dtype) if dtype.is_complex else draw().to(dtype)


def equal(got, wanted):
    assert_close(got, wanted, rtol=0, atol=0)


def plain(tensor):
    return tensor.clone()


def transposed(tensor):
    return tensor.t().contiguous().t().clone()


def with_gaps(tensor):
    return torch.stack([tensor, torch.ones_like(tensor)], -1)[..., 0]


def shareable(tensor):
    return weft_ccl.empty_like(tensor).copy_(tensor)


def check_all(me, dtype, lay, rows, async_op):
    def do(operation, *arguments):
        work = operation(*arguments, async_op=async_op)
        assert work.wait() and work.is_completed() if async_op else work is None

    def blank(count):
        return lay(torch.zeros(count, 3, dtype=dtype))

    def total(tensors):
        return functools.reduce(torch.add, tensors)

    root = me.size - 1
    blocks = [numbers(rank, dtype, rows, 3) for rank in range(me.size)]
    wholes = [numbers(10 + rank, dtype, rows * me.size, 3) for rank in range(me.size)]
    own_parts = [whole.tensor_split(me.size)[me.rank] for whole in wholes]
    block, whole = blocks[me.rank], wholes[me.rank]

    do(dist.all_reduce, tensor := lay(block))
    equal(tensor, total(blocks))
    do(dist.reduce, tensor := lay(block), root)
    equal(tensor, total(blocks) if me.rank == root else block)
    do(dist.broadcast, tensor := lay(block), root)
    equal(tensor, blocks[root])
    do(all_gather_single, tensor := blank(rows * me.size), lay(block))
    equal(tensor, torch.cat(blocks))
    do(dist.all_gather, tensors := [blank(rows) for _ in blocks], lay(block))
    equal(tensors, blocks)
    do(dist.gather, lay(block), tensors := [blank(rows) for _ in blocks] if me.rank == root else None, root)
    equal(tensors, blocks if me.rank == root else None)
    do(dist.scatter, tensor := blank(rows), [lay(each) for each in blocks] if me.rank == root else None, root)
    equal(tensor, block)
    do(reduce_scatter_single, tensor := blank(rows), lay(whole))
    equal(tensor, total(own_parts))
    do(dist.reduce_scatter, tensor := blank(rows), [lay(each) for each in whole.tensor_split(me.size)])
    equal(tensor, total(own_parts))
    do(dist.all_to_all_single, tensor := blank(rows * me.size), lay(whole))
    equal(tensor, torch.cat(own_parts))
    do(dist.all_to_all, tensors := [blank(rows) for _ in blocks], [lay(each) for each in whole.tensor_split(me.size)])
    equal(tensors, own_parts)
    sending = dist.isend(lay(block), (me.rank + 1) % me.size)
    dist.recv(tensor := blank(rows), (me.rank - 1) % me.size)
    sending.wait()
    equal(tensor, blocks[me.rank - 1])


def every_type_and_layout(me):
    for number, dtype in enumerate(TYPES):
        for lay in plain, transposed, with_gaps:
            check_all(me, dtype, lay, 4, async_op=number % 2 == 0)
    for rows in 0, 100_000:
        for lay in plain, with_gaps, shareable:
            for async_op in False, True:
                check_all(me, torch.float32, lay, rows, async_op)


@pytest.mark.parametrize("layout", ["aa", "aab"])
def test_every_type_and_layout(layout):
    run(every_type_and_layout, layout)


@on_ranks("aaa")
def test_operators(me):
    cases = [
        (ReduceOp.SUM, torch.add, TYPES),
        (ReduceOp.PRODUCT, torch.mul, [torch.bool, *INTEGERS, *FLOATS]),
        (ReduceOp.MIN, torch.minimum, [torch.bool, *INTEGERS, *FLOATS]),
        (ReduceOp.MAX, torch.maximum, [torch.bool, *INTEGERS, *FLOATS]),
        (ReduceOp.BAND, torch.bitwise_and, [torch.bool, *INTEGERS]),
        (ReduceOp.BOR, torch.bitwise_or, [torch.bool, *INTEGERS]),
        (ReduceOp.BXOR, torch.bitwise_xor, [torch.bool, *INTEGERS]),
    ]
    for op, combine, types in cases:
        for dtype in types:
            inputs = [numbers(rank, dtype, 50) for rank in range(me.size)]
            dist.all_reduce(tensor := inputs[me.rank].clone(), op)
            equal(tensor.view(torch.uint8), functools.reduce(combine, inputs).view(torch.uint8))
    for dtype in [torch.int16, torch.int64, *FLOATS, *COMPLEX, torch.float8_e4m3fn, torch.float8_e5m2]:
        dist.all_reduce(tensor := torch.full([5], 2.0 * me.rank).to(dtype), ReduceOp.AVG)
        assert tensor.tolist() == [2] * 5
    for factor in 0.5 * me.rank, torch.tensor([0.5 * me.rank]):
        dist.all_reduce(tensor := torch.ones(5, dtype=torch.bfloat16), dist._make_nccl_premul_sum(factor))
        assert tensor.tolist() == [1.5] * 5


@on_ranks("aab")
def test_uneven_blocks(me):
    sizes = [3, 0, 5]
    blocks = [numbers(rank, torch.complex64, size) for rank, size in enumerate(sizes)]
    dist.all_gather(tensors := [torch.zeros_like(block) for block in blocks], blocks[me.rank])
    equal(tensors, blocks)
    dist.reduce_scatter(tensor := torch.zeros_like(blocks[me.rank]), blocks)
    equal(tensor, 3 * blocks[me.rank])

    table = [[2, 0, 1], [0, 0, 0], [4, 0, 3]]
    sent = [numbers(rank, torch.int16, sum(row), 2).split(row) for rank, row in enumerate(table)]
    wanted = [pieces[me.rank] for pieces in sent]
    tensor = torch.zeros_like(torch.cat(wanted))
    dist.all_to_all_single(tensor, torch.cat(sent[me.rank]), [row[me.rank] for row in table], table[me.rank])
    equal(tensor, torch.cat(wanted))
    dist.all_to_all(tensors := [torch.zeros_like(piece) for piece in wanted], list(sent[me.rank]))
    equal(tensors, wanted)


@on_ranks()
def test_all_ranks_give_splits_or_none(me):
    splits = [[2, 2], [2, 2]] if me.rank == 0 else []
    with pytest.raises(dist.DistBackendError, match="called all_to_all_v"):
        dist.all_to_all_single(torch.zeros(4), torch.ones(4), *splits)


@on_ranks()
def test_inputs_that_overlap_outputs(me):
    for own in 0, 1:
        whole = torch.full([8], float(me.rank))
        all_gather_single(whole, whole.chunk(2)[own])
        assert whole.tolist() == [0] * 4 + [1] * 4
        whole = torch.arange(8.0)
        reduce_scatter_single(whole.chunk(2)[own], whole)
        equal(whole.chunk(2)[own], 2 * torch.arange(8.0).chunk(2)[me.rank])
    wanted = [[0, 1, 10, 11], [2, 3, 12, 13]][me.rank]
    whole = torch.arange(4.0) + 10 * me.rank
    dist.all_to_all_single(whole, whole)
    assert whole.tolist() == wanted
    whole = torch.arange(4.0) + 10 * me.rank
    dist.all_to_all(list(whole.chunk(2)), list(whole.chunk(2)))
    assert whole.tolist() == wanted


@on_ranks()
def test_autograd_and_inference_tensors(me):
    parameter = torch.nn.Parameter(transposed(torch.full([2, 3], 1.0 + me.rank)))
    dist.all_reduce(parameter)
    assert parameter.is_leaf and parameter.tolist() == [[3] * 3] * 2
    with torch.inference_mode():
        tensor = with_gaps(torch.ones(100_000))
        dist.all_reduce(tensor, async_op=True).wait()
        assert tensor.eq(2).all()
    all_gather_single(tensor := torch.zeros(2), torch.tensor([1j]).conj().imag)
    assert tensor.tolist() == [-1, -1]


@on_ranks("aaa")
def test_sparse_sums(me):
    inputs = [numbers(rank, torch.float32, 6, 2) * numbers(rank, torch.bool, 6, 1) * rank for rank in range(me.size)]
    for dimensions in 1, 2:
        dist.all_reduce(tensor := inputs[me.rank].to_sparse(dimensions))
        equal(tensor.to_dense(), sum(inputs))


@on_ranks("aab")
def test_objects(me):
    dist.all_gather_object(gathered := [None] * 3, {"rank": "é" * me.rank})
    assert gathered == [{"rank": "é" * rank} for rank in range(3)]
    dist.broadcast_object_list(objects := [me.rank, str(me.rank)], 1)
    assert objects == [1, "1"]
    dist.gather_object(me.rank, gathered := [None] * 3 if me.rank == 2 else None, 2)
    assert gathered == ([0, 1, 2] if me.rank == 2 else None)
    dist.scatter_object_list(objects := [None], ["a", "bb", "ccc"])
    assert objects == [["a", "bb", "ccc"][me.rank]]


@on_ranks("aab")
def test_tags_and_any_source(me):
    if me.rank > 0:
        for work in [dist.isend(torch.full([50_000], 10.0 * me.rank + tag), 0, tag=tag) for tag in (1, 2)]:
            work.wait()
        return
    for tag in 2, 1:
        sources = set()
        for _ in range(2):
            sources.add(source := dist.recv(tensor := torch.zeros(50_001), tag=tag))
            assert tensor[:-1].eq(10 * source + tag).all() and tensor[-1] == 0
        assert sources == {1, 2}


@on_ranks("aab")
def test_batches(me):
    got = [torch.zeros(50_000) for _ in range(me.size)]
    operations = [dist.P2POp(dist.isend, torch.full([50_000], 1.0 + me.rank), peer) for peer in range(me.size)]
    operations += [dist.P2POp(dist.irecv, got[peer], peer) for peer in range(me.size)]
    for work in dist.batch_isend_irecv(operations):
        work.wait()
    assert [tensor.unique().item() for tensor in got] == [1, 2, 3]
    for device in None, torch.device("cpu"):
        tensors = [with_gaps(torch.ones(size)) for size in (1, 50_000)]
        with dist._coalescing_manager(device=device, async_ops=True) as manager:
            for tensor in tensors:
                dist.all_reduce(tensor)
        manager.wait()
        assert all(tensor.eq(3).all() for tensor in tensors)


@on_ranks()
def test_bad_arguments_leave_the_group_working(me):
    four = torch.ones(4)
    refusals = {
        "needs 2 blocks of 4": lambda: all_gather_single(torch.ones(7), four),
        "Float and Double": lambda: all_gather_single(torch.ones(8), four.double()),
        "for each of 2 ranks, but has 1": lambda: dist.all_to_all([four], [four]),
        "do not divide the tensor's 4 rows": lambda: dist.all_to_all_single(four.clone(), four, [2, 2], [5, -1]),
        "3 rows equally": lambda: dist.all_to_all_single(torch.ones(3), torch.ones(3)),
        "takes integer types": lambda: dist.all_reduce(four, ReduceOp.BAND, async_op=True),
        "no average": lambda: dist.all_reduce(four.bool(), ReduceOp.AVG),
        "expanded tensor": lambda: dist.all_reduce(torch.ones(1).expand(4)),
        "the tag is -1": lambda: dist.send(four, 1 - me.rank, tag=-1),
        "the root is 2": lambda: dist.group.WORLD.broadcast(four, 2),
        "not registered": lambda: weft_ccl.deregister(four),
    }
    for words, call in refusals.items():
        with pytest.raises(ValueError, match=words):
            call()
    dist.all_reduce(four)
    assert four.eq(2).all()


@on_ranks("aab")
def test_shareable_memory(me):
    def mapped():
        with open("/proc/self/maps") as maps:
            return [line for line in maps if line.startswith(f"{address:x}-") and "memfd" in line]

    tensor = weft_ccl.empty(3, 1 << 18, dtype=torch.bfloat16).fill_(1)
    assert tensor.shape == (3, 1 << 18) and weft_ccl.empty(()).dim() == 0
    address = tensor.data_ptr()
    weft_ccl.register(tensor)
    dist.all_reduce(tensor)
    weft_ccl.deregister(tensor)
    assert tensor.eq(3).all() and mapped()
    dist.destroy_process_group()
    del tensor
    assert not mapped()
