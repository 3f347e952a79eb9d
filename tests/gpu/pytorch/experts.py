"""Dispatch, combine and all_to_all_v on a GPU, against the same calls on the host."""

import layer
import torch
import torch.distributed as dist
import weft_ccl
from tools import KIND, gpu, raises

TOKENS, HIDDEN, TOP_K, EXPERTS = 9, 40, 3, 6


def check_a_layer_and_its_gradients(me):
    layer.compare(me, [7, 4], KIND)
    layer.compare(me, [7, 4], KIND, capacity=40, max_tokens=7)


def inputs(me, seed):
    torch.default_generator.manual_seed(2 * seed + me.rank)
    tokens, choices = torch.randn(TOKENS, HIDDEN).bfloat16(), torch.randint(-1, EXPERTS, (TOKENS, TOP_K))
    return [tokens, torch.rand(TOKENS, 2), choices, torch.rand(TOKENS, TOP_K), torch.randint(5, (2,))]


def calls(tokens, scales, choices, weights, splits):
    (rows, row_scales), counts, handle = weft_ccl.dispatch(
        (tokens, scales), choices, EXPERTS, capacity=2 * TOKENS * TOP_K, max_tokens=TOKENS
    )
    return [
        rows,
        row_scales,
        counts,
        weft_ccl.combine(rows, handle, weights),
        *weft_ccl.all_to_all_v(tokens, splits, 8),
    ]


def check_a_graph_gives_the_hosts_bits_for_new_choices(me):
    on_gpu, graph = [each.to(KIND) for each in inputs(me, 0)], gpu.CUDAGraph()
    calls(*on_gpu)
    with gpu.graph(graph):
        results = calls(*on_gpu)
    for seed in 1, 2, 3:
        for place, new in zip(on_gpu, inputs(me, seed), strict=True):
            place.copy_(new)
        graph.replay()
        torch.testing.assert_close([each.cpu() for each in results], calls(*inputs(me, seed)), rtol=0, atol=0)


def check_a_choice_out_of_range_fails_before_rows_are_allocated(me):
    group = dist.new_group()
    with raises(dist.DistBackendError, "token 0 of rank 1 chooses expert 2"):
        weft_ccl.dispatch(torch.ones(1, 4).to(KIND), torch.tensor([[2 * me.rank]]).to(KIND), 2, group=group)
