"""A small mixture of experts, through Weft and in one process that has all tokens and all experts."""

import torch
import weft_ccl

HIDDEN, TOP_K, OWN_EXPERTS = 12, 3, 2


def make(lengths, dtype):
    """Each rank's tokens, the router, and the experts. They are the same in every process."""
    generator = torch.Generator().manual_seed(5)
    experts = OWN_EXPERTS * len(lengths)
    shapes = [(sum(lengths), HIDDEN), (HIDDEN, experts), (experts, HIDDEN, HIDDEN)]
    return [torch.randn(shape, generator=generator).to(dtype) / 2 for shape in shapes]


def choose(tokens, router):
    """Some choices are dropped, and with them all of some tokens'."""
    weights, choices = (tokens @ router).softmax(1).topk(min(TOP_K, router.shape[1]))
    return weights, choices.masked_fill((weights < 0.15) | (tokens[:, :1] > 0.6), -1)


def alone(tokens, router, experts):
    weights, choices = choose(tokens, router)
    outputs = torch.einsum("th,tkhg->tkg", tokens, experts[choices]).tanh()
    return (outputs * (weights * (choices >= 0)).unsqueeze(2)).sum(1)


def together(tokens, router, own_experts, **options):
    weights, choices = choose(tokens, router)
    rows, counts, handle = weft_ccl.dispatch(tokens, choices, router.shape[1], **options)
    *parts, unused = rows.split([*counts.tolist(), len(rows) - sum(counts.tolist())])
    outputs = [(part @ expert).tanh() for part, expert in zip(parts, own_experts, strict=True)]
    return weft_ccl.combine(torch.cat([*outputs, unused + torch.nan]), handle, weights)


def with_gradients(layer, inputs, scale, **options):
    inputs = [each.detach().requires_grad_() for each in inputs]
    output = layer(*inputs, **options)
    return [each.cpu() for each in (output, *torch.autograd.grad((output * scale).square().sum(), inputs))]


def compare(me, lengths, device="cpu", dtype=torch.float32, **options):
    """Outputs, and the gradients of tokens, router and experts. A rank's share of the router's is from its tokens."""
    tokens, router, experts = make(lengths, dtype)
    own = slice(sum(lengths[: me.rank]), sum(lengths[: me.rank + 1]))
    held = slice(me.rank * OWN_EXPERTS, (me.rank + 1) * OWN_EXPERTS)
    scale = torch.linspace(1, 2, HIDDEN, dtype=dtype)
    output, of_tokens, _, of_experts = with_gradients(alone, [tokens, router, experts], scale)
    of_router = with_gradients(alone, [tokens[own], router, experts], scale)[2]
    inputs = [each.to(device) for each in (tokens[own], router, experts[held])]
    found = with_gradients(together, inputs, scale.to(device), **options)
    tolerance = 1e-12 if dtype == torch.float64 else 2e-5
    wanted = [output[own], of_tokens[own], of_router, of_experts[held]]
    for one, other in zip(found, wanted, strict=True):
        assert one.shape == other.shape and torch.allclose(one, other, tolerance, tolerance), (one, other)
