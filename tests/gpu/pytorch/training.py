"""DDP against one process that trains on the whole batch, on the host."""

import torch
from tools import KIND, gpu
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn import Linear, Sequential, Tanh
from torch.nn.parallel import DistributedDataParallel

STEPS = 4


def new_model(seed):
    torch.default_generator.manual_seed(seed)
    return Sequential(Linear(16, 64), Tanh(), Linear(64, 64), Tanh(), Linear(64, 4))


def train(model, batches):
    for batch in batches:
        model.zero_grad()
        (model(batch) - 1).square().mean().backward()
        with torch.no_grad():
            for weights in model.parameters():
                weights -= 0.1 * weights.grad
    return [weights.detach().cpu() for weights in model.parameters()]


def compare(me, hook=None, **options):
    """Rank 1 starts with other weights, and the small buckets make several calls in a step."""
    batches = torch.randn(STEPS, 2, 8, 16, generator=torch.Generator().manual_seed(7))
    model = DistributedDataParallel(new_model(me.rank).to(KIND), bucket_cap_mb=0.004, **options)
    if hook:
        model.register_comm_hook(None, hook)
    found = train(model, batches[:, me.rank].contiguous().to(KIND))
    torch.testing.assert_close(found, train(new_model(0), batches.flatten(1, 2)), rtol=1e-4, atol=1e-5)


def check_ddp(me):
    compare(me)


def check_ddp_with_a_hook_on_another_stream(me):
    with gpu.stream(gpu.Stream()):
        compare(me, allreduce_hook, gradient_as_bucket_view=True)
