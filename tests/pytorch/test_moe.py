"""Dispatch, combine and all_to_all_v on the host."""

import resource
import runpy
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import weft_ccl
from ranks import on_ranks, run

compare = runpy.run_path(Path(__file__).parents[1] / "gpu/pytorch/layer.py")["compare"]


def compare_in_all_ways(me, lengths):
    compare(me, lengths)
    compare(me, lengths, dtype=torch.float64, capacity=sum(lengths) * 3 + 1, max_tokens=max(lengths) + 2)


@pytest.mark.parametrize(("layout", "lengths"), [("a", [9]), ("aa", [0, 0]), ("aabb", [11, 0, 30, 1])])
def test_a_layer_equals_one_process(layout, lengths):
    run(compare_in_all_ways, layout, lengths=lengths)


def shared_choices(me, tokens, top_k, experts):
    generator = torch.Generator().manual_seed(1)
    return torch.rand(me.size, tokens, experts, generator=generator).topk(top_k).indices


@on_ranks("aab")
def test_fp8_rows_come_in_order_with_their_scales(me):
    choices = shared_choices(me, 10, 2, 6).int()
    torch.manual_seed(2)
    tokens, scales = torch.randn(3, 10, 256).to(torch.float8_e4m3fn), torch.rand(3, 2, 10).transpose(1, 2)
    (rows, row_scales), counts, _ = weft_ccl.dispatch((tokens[me.rank], scales[me.rank]), choices[me.rank], 6)
    sources = [(choices.flatten(0, 1) == 2 * me.rank + own).nonzero()[:, 0] for own in range(2)]
    assert counts.tolist() == list(map(len, sources)) and rows.dtype == torch.float8_e4m3fn
    assert torch.equal(rows.float(), tokens.float().flatten(0, 1)[torch.cat(sources)])
    assert torch.equal(row_scales, scales.flatten(0, 1)[torch.cat(sources)])


@on_ranks("aa")
def test_all_go_to_one_expert_and_unused_rows_are_zero(me):
    tokens = torch.full((4, 3), me.rank + 1.0)
    rows, counts, handle = weft_ccl.dispatch(tokens, torch.full((4, 1), 3), 4, capacity=9)
    assert counts.tolist() == [0, 8 * me.rank]
    assert rows[:, 0].tolist() == ([1] * 4 + [2] * 4 + [0] if me.rank else [0] * 9)
    assert torch.equal(weft_ccl.combine(rows[:, :2], handle), tokens[:, :2])


@on_ranks("a")
def test_large_outputs_are_recycled_once_they_are_freed(_me):
    def rows_of(value, count):
        return weft_ccl.dispatch(torch.full((count, 1 << 16), value), torch.zeros(count, 1).long(), 1, capacity=20)[0]

    first, second = rows_of(1.0, 20), rows_of(2.0, 20)
    address = first.data_ptr()
    del first
    third = rows_of(3.0, 5)
    assert third.data_ptr() == address and second.eq(2).all() and third.sum() == 3 * 5 << 16
    assert third.resize_(100, 1 << 16)[:5].eq(3).all()


@on_ranks("a")
def test_recycled_memory_gives_way_when_there_is_no_other(_me):
    def room_for(mebibytes):
        return weft_ccl._adapter.load().empty_recycled([mebibytes << 20], torch.uint8)

    room_for(256)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + (256 << 20), resource.getrlimit(resource.RLIMIT_AS)[1]))
    room_for(384)
    with pytest.raises(torch.OutOfMemoryError, match="Weft: out of memory"):
        room_for(1024)


@on_ranks("aabb")
def test_partial_sums_are_not_rounded(me):
    rows, _, handle = weft_ccl.dispatch(torch.ones(1, 1, dtype=torch.bfloat16), torch.arange(8).view(1, 8), 8)
    weights = torch.tensor([[1024, 1, 512, 2, -512, 4, -1024, 8]], dtype=torch.bfloat16)
    assert weft_ccl.combine(rows, handle, weights).item() == 15


@on_ranks("a")
def test_gradients_of_scales_and_of_gradients(_me):
    def layer(tokens, scales, weights):
        (rows, row_scales), _, handle = weft_ccl.dispatch((tokens, scales), torch.tensor([[1, -1], [1, 0]]), 2)
        return weft_ccl.combine(rows.square() * row_scales.unsqueeze(1), handle, weights)

    torch.manual_seed(3)
    inputs = [torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in ((2, 3), (2,), (2, 2))]
    assert torch.autograd.gradcheck(layer, inputs) and torch.autograd.gradgradcheck(layer, inputs)


@on_ranks("a")
def test_only_what_has_a_gradient_passes_it_on(_me):
    for wanted in (True, False), (False, True):
        inputs = [torch.ones(3, 2, requires_grad=each) for each in wanted]
        outputs, _, _ = weft_ccl.dispatch(inputs, torch.zeros(3, 2).long(), 1)
        assert tuple(each.requires_grad for each in outputs) == wanted
        sum(outputs).sum().backward()
        assert inputs[wanted.index(True)].grad.eq(2).all()


@on_ranks("aa")
def test_scales_of_no_width_have_a_gradient(_me):
    for shape in (3, 0), (3, 2, 0):
        inputs = [torch.ones(3, 2, requires_grad=True), torch.ones(shape, requires_grad=True)]
        (rows, row_scales), _, _ = weft_ccl.dispatch(inputs, torch.tensor([[0, 1]] * 3), 2)
        assert row_scales.shape == (6, *shape[1:])
        (rows.sum() + row_scales.sum()).backward()
        assert inputs[0].grad.eq(2).all() and inputs[1].grad.shape == shape


@on_ranks("aabb")
def test_a_token_crosses_the_network_once(me):
    choices, tokens = shared_choices(me, 16, 8, 64)[me.rank], torch.ones(16, 7168, dtype=torch.bfloat16)
    before = weft_ccl.network_bytes()
    weft_ccl.dispatch(tokens, choices, 64)
    is_far = choices // 32 != me.rank // 2
    assert (weft_ccl.network_bytes() - before) // tokens[0].nbytes == is_far.any(1).sum() < is_far.sum() / 3


@on_ranks("aab")
def test_all_to_all_v_and_its_gradient(me):
    counts = torch.tensor([[1, 0, 2], [0, 0, 0], [3, 0, 1]])
    rows = (10.0 * me.rank + torch.arange(5)).view(5, 1, 1).repeat(1, 2, 2).requires_grad_()
    output, received = weft_ccl.all_to_all_v(rows, counts[me.rank].int(), 5)
    assert torch.equal(received, counts[:, me.rank])
    assert output[:, 1, 1].tolist() == [[0, 20, 21, 22, 0], [0] * 5, [1, 2, 23, 0, 0]][me.rank]
    (output * (me.rank + 1)).sum().backward()
    assert rows.grad[:, 0, 0].tolist() == [[1, 3, 3, 0, 0], [0] * 5, [1, 1, 1, 3, 0]][me.rank]


@on_ranks("aa")
def test_bad_data_fails_on_all_ranks(me):
    tokens, choices = torch.ones(3, 4), torch.zeros(3, 1, dtype=torch.int64)
    with pytest.raises(dist.DistBackendError, match="token 0 of rank 1 chooses expert 2, which is out of range"):
        weft_ccl.dispatch(tokens, choices + 2 * me.rank, 2, group=dist.new_group())
    with pytest.raises(dist.DistBackendError, match="rank 0 gets 6 rows, which exceeds its capacity of 5"):
        weft_ccl.dispatch(tokens, choices, 2, capacity=5, group=dist.new_group())
    with pytest.raises(dist.DistBackendError, match="rank 1 gets 6 rows, which exceeds its capacity of 5"):
        weft_ccl.all_to_all_v(tokens, torch.tensor([0, 3]), 5, group=dist.new_group())


@on_ranks("aa")
def test_bad_arguments_leave_the_group_usable(_me):
    tokens, choices = torch.ones(3, 4), torch.zeros(3, 1, dtype=torch.int64)
    rows, _, handle = weft_ccl.dispatch(tokens, choices, 2)
    for words, call in {
        r"not \[12\]": lambda: weft_ccl.dispatch(tokens.flatten(), choices, 2),
        "not torch.float32": lambda: weft_ccl.dispatch(tokens, choices.float(), 2),
        "3 tokens have choices of": lambda: weft_ccl.dispatch(tokens, choices[:2], 2),
        "3 tokens have scales of": lambda: weft_ccl.dispatch((tokens, tokens[:1]), choices, 2),
        "3 experts cannot be shared": lambda: weft_ccl.dispatch(tokens, choices, 3),
        "capacity is -1": lambda: weft_ccl.dispatch(tokens, choices, 2, capacity=-1),
        "3 tokens, but most_tokens is 2": lambda: weft_ccl.dispatch(tokens, choices, 2, max_tokens=2),
        "only floating types": lambda: weft_ccl.combine(rows.int(), handle),
        "the weights are": lambda: weft_ccl.combine(rows, handle, tokens),
        "not one from dispatch": lambda: weft_ccl.combine(rows, tokens, handle),
        "one for each rank": lambda: weft_ccl.all_to_all_v(tokens, torch.tensor([1]), 5),
    }.items():
        with pytest.raises(ValueError, match=words):
            call()
    assert torch.equal(weft_ccl.combine(rows, handle), tokens)
