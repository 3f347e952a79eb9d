"""Times Weft beside Gloo through torch.distributed, in one run.

    torchrun --standalone --nproc-per-node 2 bench/pytorch.py

The backends take turns in each round. A figure is the slowest rank's time for one call, in the median round.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
import weft_ccl
from torch.nn.parallel import DistributedDataParallel

Step = Callable[[], object]
KIB, MIB = 1 << 10, 1 << 20
SECONDS_PER_ROUND = 0.25


def seconds_per_call(step: Step, calls: int) -> float:
    dist.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        step()
    slowest = torch.tensor((time.perf_counter() - start) / calls, dtype=torch.float64)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return float(slowest)


def compare(title: str, on_gloo: Step, on_weft: Step, rounds: int) -> None:
    steps = (on_gloo, on_weft)
    for step in steps:
        seconds_per_call(step, 3)
    calls = [max(3, int(SECONDS_PER_ROUND / seconds_per_call(step, 3))) for step in steps]
    times = [[seconds_per_call(step, count) for step, count in zip(steps, calls, strict=True)] for _ in range(rounds)]
    gloo, weft = (statistics.median(column) * 1e6 for column in zip(*times, strict=True))
    if dist.get_rank() == 0:
        print(f"{title:<42}{gloo:>12,.1f}{weft:>12,.1f}{gloo / weft:>8.1f}", flush=True)


def all_reduce(group: dist.ProcessGroup, tensor: torch.Tensor, waits: bool = False) -> Step:
    dist.all_reduce(tensor.fill_(1), group=group)
    if not tensor.eq(dist.get_world_size()).all():
        raise SystemExit("a sum is wrong")
    tensor.zero_()  # so that repeated sums stay finite
    if waits:
        return lambda: dist.all_reduce(tensor, group=group, async_op=True).wait()
    return lambda: dist.all_reduce(tensor, group=group)


def training_step(group: dist.ProcessGroup) -> Step:
    """A transformer of 12.6 million parameters, on 32 tokens a rank."""
    torch.manual_seed(0)
    layers = (torch.nn.TransformerEncoderLayer(512, 8, dropout=0, batch_first=True) for _ in range(4))
    model = DistributedDataParallel(torch.nn.Sequential(*layers), process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    tokens = torch.randn(1, 32, 512)

    def step() -> None:
        optimizer.zero_grad()
        model(tokens).square().mean().backward()
        optimizer.step()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=9, metavar="1-99")
    rounds = parser.parse_args().rounds
    if "RANK" not in os.environ:
        parser.error("start it with torchrun")
    dist.init_process_group("weft")
    gloo, weft = dist.new_group(backend="gloo"), dist.new_group(backend="weft")
    if not isinstance(gloo._get_backend(torch.device("cpu")), dist.ProcessGroupGloo):
        parser.error("unset WEFT_AS_GLOO, or Weft is compared with itself")
    if dist.get_rank() == 0:
        print(f"PyTorch {torch.__version__}, {dist.get_world_size()} ranks, float32 on the host")
        print(f"{'':<42}{'Gloo, µs':>12}{'Weft, µs':>12}{'ratio':>8}")
    for title, size in ("4 KiB", 4 * KIB), ("1 MiB", MIB), ("64 MiB", 64 * MIB):
        tensor = torch.empty(size // 4)
        compare(f"all_reduce, {title}", all_reduce(gloo, tensor), all_reduce(weft, tensor), rounds)
    shared, small = weft_ccl.empty(64 * MIB // 4), torch.empty(KIB)
    compare("all_reduce, 64 MiB from weft_ccl.empty", all_reduce(gloo, tensor), all_reduce(weft, shared), rounds)
    compare(
        "all_reduce, 4 KiB, async_op and wait", all_reduce(gloo, small, True), all_reduce(weft, small, True), rounds
    )
    compare("DDP step", training_step(gloo), training_step(weft), rounds)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
