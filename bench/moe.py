"""Times dispatch and combine beside permute, all_to_all_single and unpermute, both on Weft's backend.

    torchrun --standalone --nproc-per-node 2 bench/moe.py

The two take turns in each round. A time is the slowest rank's for one step, in the median round. The baseline is
spared sorting what it receives by expert, which a real layer needs and which dispatch does. It is also spared page
faults: malloc is told to keep freed memory, as a GPU's allocator would.
"""

import argparse
import ctypes
import os
import statistics
from collections.abc import Callable
from functools import partial

import torch
import torch.distributed as dist
import weft_ccl
from pytorch import seconds_per_call
from torch import Tensor

SECONDS_PER_ROUND = 0.25


def keep_freed_memory() -> None:
    trim_threshold, mmap_max = -1, -4  # glibc's numbers
    ctypes.CDLL(None).mallopt(trim_threshold, -1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


def with_weft(tokens: Tensor, choices: Tensor, weights: Tensor, experts: int) -> Tensor:
    rows, _, handle = weft_ccl.dispatch(tokens, choices, experts)
    return weft_ccl.combine(rows, handle, weights)


def with_all_to_all(tokens: Tensor, choices: Tensor, weights: Tensor, experts: int) -> Tensor:
    """One pass to permute, and one to unpermute, weigh and sum. Rows return to the buffer that they left."""
    order = choices.flatten().argsort(stable=True)
    counts = choices.flatten().bincount(minlength=experts)
    dist.all_to_all_single(counts_in := torch.empty_like(counts), counts)
    sent, received = (each.view(dist.get_world_size(), -1).sum(1).tolist() for each in (counts, counts_in))
    permuted = tokens.index_select(0, order // choices.shape[1])
    rows = tokens.new_empty(sum(received), tokens.shape[1])
    dist.all_to_all_single(rows, permuted, received, sent)
    dist.all_to_all_single(permuted, rows, sent, received)
    places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order))).view_as(choices)
    return torch.nn.functional.embedding_bag(places, permuted, mode="sum", per_sample_weights=weights.to(tokens.dtype))


def network_megabytes(step: Callable[[], Tensor], wanted: Tensor) -> float:
    """Of all ranks, in one step, which it also checks."""
    before = weft_ccl.network_bytes()
    if not torch.allclose(step(), wanted, rtol=0.02, atol=0.02):
        raise SystemExit("a sum is wrong")
    dist.all_reduce(sent := torch.tensor(weft_ccl.network_bytes() - before))
    return float(sent) / 1e6


def compare(count: int, options: argparse.Namespace) -> None:
    torch.manual_seed(dist.get_rank())
    tokens = torch.randn(count, options.hidden).bfloat16()
    scores, choices = torch.randn(count, options.experts).topk(options.top_k)
    weights = scores.softmax(1)  # so the experts, which change nothing, give the tokens back
    steps = [partial(way, tokens, choices, weights, options.experts) for way in (with_all_to_all, with_weft)]
    megabytes = [network_megabytes(step, tokens) for step in steps]
    calls = [max(1, int(SECONDS_PER_ROUND / seconds_per_call(step, 1))) for step in steps]
    times = [list(map(seconds_per_call, steps, calls)) for _ in range(options.rounds)]
    old, new = (statistics.median(column) * 1e3 for column in zip(*times, strict=True))
    if dist.get_rank() == 0:
        print(
            f"{count:>8}{old:>16.2f}{new:>12.2f}{old / new:>8.1f}{megabytes[0]:>16.1f}{megabytes[1]:>12.1f}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tokens", type=int, nargs="+", default=[128, 4096], help="of each rank")
    parser.add_argument("--hidden", type=int, default=7168)
    parser.add_argument("--experts", type=int, default=64)
    parser.add_argument("--top-k", type=int, default=8)
    parser.add_argument("--nodes", type=int, help="treat this machine's ranks as so many nodes")
    parser.add_argument("--plain-malloc", action="store_true", help="leave malloc as a program finds it")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=7, metavar="1-99")
    options = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start it with torchrun")
    if options.nodes:
        os.environ["WEFT_HOSTID"] = str(int(os.environ["RANK"]) * options.nodes // int(os.environ["WORLD_SIZE"]))
    if not options.plain_malloc:
        keep_freed_memory()
    dist.init_process_group("weft")
    if dist.get_rank() == 0:
        print(f"PyTorch {torch.__version__}, {dist.get_world_size()} ranks, bfloat16 on the host; MB are the network's")
        print(f"{'tokens':>8}{'baseline, ms':>16}{'Weft, ms':>12}{'ratio':>8}{'baseline, MB':>16}{'Weft, MB':>12}")
    for count in options.tokens:
        compare(count, options)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
