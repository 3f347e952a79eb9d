"""Mixture of experts, and all-to-all with counts in a tensor. Gradients take the same ways back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, overload

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.function import FunctionCtx

from . import _adapter, _backend, _backend_of

MaybeTensor: TypeAlias = Tensor | None


class _Sizes(NamedTuple):
    experts: int
    top_k: int
    most_tokens: int
    tokens: int


@dataclass(frozen=True, eq=False, repr=False)
class Handle:
    """The routes of one `dispatch`, for any number of `combine`s."""

    _backend: Any
    _sizes: _Sizes
    _table: Tensor
    _rows: int | None  # unless only the GPU knows


@overload
def dispatch(
    tokens: Tensor,
    choices: Tensor,
    num_experts: int,
    *,
    group: dist.ProcessGroup | None = None,
    capacity: int | None = None,
    max_tokens: int | None = None,
) -> tuple[Tensor, Tensor, Handle]: ...


@overload
def dispatch(  # type: ignore[overload-cannot-match, unused-ignore]  # without PyTorch, Tensor is Any
    tokens: tuple[Tensor, Tensor],
    choices: Tensor,
    num_experts: int,
    *,
    group: dist.ProcessGroup | None = None,
    capacity: int | None = None,
    max_tokens: int | None = None,
) -> tuple[tuple[Tensor, Tensor], Tensor, Handle]: ...


def dispatch(
    tokens: Tensor | tuple[Tensor, Tensor],
    choices: Tensor,
    num_experts: int,
    *,
    group: dist.ProcessGroup | None = None,
    capacity: int | None = None,
    max_tokens: int | None = None,
) -> tuple[Tensor | tuple[Tensor, Tensor], Tensor, Handle]:
    """Takes each token to the ranks of its experts. Collective. Gives the rows, their counts, and a handle.

    `tokens` is [tokens, hidden], or a pair of that and scales with a line for each token, and the rows come likewise.
    `choices` is [tokens, top_k], of experts or -1 for none. Rank 0 has the first `num_experts / size` experts, and so
    on. Rows are ordered by expert, rank, token and slot, and `counts` has their number for each of this rank's experts.

    With a `capacity` there are that many rows, of which the unused are zero, and nothing waits for the GPU.
    `max_tokens` bounds every rank's tokens, and spares the ranks agreeing on that. All give the same, or none does.
    """
    values, scales = tokens if isinstance(tokens, tuple | list) else (tokens, None)
    _require(values.dim() == 2, f"tokens are [tokens, hidden], not {list(values.shape)}")
    _require(choices.dim() == 2, f"choices are [tokens, top_k], not {list(choices.shape)}")
    _require(choices.dtype in (torch.int32, torch.int64), f"choices are int32 or int64, not {choices.dtype}")
    _check_beside(values, "choices", choices)
    _check_beside(values, "scales", scales)
    for name, number in ("num_experts", num_experts), ("capacity", capacity), ("max_tokens", max_tokens):
        _require(number is None or 0 <= number < 2**31, f"{name} is {number}, not 0 to 2^31 - 1")

    counts, handle = _route(_backend_of(group, values), choices, num_experts, max_tokens, capacity is None)
    rows, row_scales, _ = _Dispatch.apply(values, scales, handle, handle._rows if capacity is None else capacity, False)
    return rows if scales is None else (rows, row_scales), counts, handle


def combine(rows: Tensor, handle: Handle, weights: MaybeTensor = None) -> Tensor:
    """Gives each token the sum of its choices' rows, each times its entry in `weights`. Collective.

    `rows` is the experts' output, in the order of `dispatch`, of any width and floating type. `weights` is
    [tokens, top_k], or None for ones. Sums are made in float32 (float64 for that type), and rounded once.
    """
    _require(isinstance(handle, Handle), f"the handle is a {type(handle).__name__}, not one from dispatch")
    _require(rows.dim() == 2, f"rows are [rows, hidden], not {list(rows.shape)}")
    _require(rows.is_floating_point(), f"only floating types are combined, not {rows.dtype}")
    if weights is not None:
        wanted = [handle._sizes.tokens, handle._sizes.top_k]
        _require(list(weights.shape) == wanted, f"the weights are {list(weights.shape)}, but the choices were {wanted}")
        weights = weights.to(torch.float64 if rows.dtype == torch.float64 else torch.float32)
    return _Combine.apply(rows, weights, handle)


def all_to_all_v(
    rows: Tensor, counts: Tensor, capacity: int, *, group: dist.ProcessGroup | None = None
) -> tuple[Tensor, Tensor]:
    """Sends each rank r the next `counts[r]` of the rows, with no wait for the GPU. Collective.

    Gives `capacity` rows, which are those that came, in rank order, and then zeros; and the count from each rank.
    """
    backend = _backend_of(group, rows)
    _require(rows.dim() > 0, "the rows are a scalar")
    _require(list(counts.shape) == [backend.size()], f"the counts are {list(counts.shape)}, not one for each rank")
    _require(counts.dtype in (torch.int32, torch.int64), f"counts are int32 or int64, not {counts.dtype}")
    _require(capacity >= 0, f"the capacity is {capacity}, not 0 or more")
    output, output_counts = _AllToAll.apply(rows, counts.long(), capacity, backend)
    return output, output_counts


def network_bytes(group: dist.ProcessGroup | None = None) -> int:
    """The bytes that this rank has sent to other nodes in this group so far, without the network's headers."""
    backends = {_backend.find(group, torch.device(kind)) for kind in _backend.DEVICES} - {None}
    _require(bool(backends), "this group is not Weft's")
    return sum(_adapter.load().network_bytes(backend) for backend in backends)


# ---- Arguments ----


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise ValueError(f"Weft: {complaint}")


def _check_beside(tokens: Tensor, name: str, other: MaybeTensor) -> None:
    if other is not None:
        _require(other.shape[:1] == tokens.shape[:1], f"{len(tokens)} tokens have {name} of {list(other.shape)}")
        _require(other.device == tokens.device, f"the tokens are on {tokens.device}, but {name} on {other.device}")


# ---- Routes and outputs ----


def _route(
    backend: Any,  # noqa: ANN401
    choices: Tensor,
    experts: int,
    most_tokens: int | None,
    waits: bool,
) -> tuple[Tensor, Handle]:
    if most_tokens is None:
        most = torch.tensor(len(choices), device="cpu")
        options = dist.AllreduceOptions()
        options.reduceOp, options.asyncOp = dist.ReduceOp.MAX, False
        backend.allreduce([most], options).wait()
        most_tokens = int(most)
    adapter, sizes = _adapter.load(), _Sizes(experts, choices.shape[1], most_tokens, len(choices))
    table = choices.new_empty(adapter.moe_table_bytes(backend, sizes, choices.device), dtype=torch.uint8)
    counts = choices.new_empty(experts // backend.size(), dtype=torch.int64)
    work = adapter.moe_route(backend, sizes, table, choices, counts)
    work.wait()
    rows = sum(counts.tolist()) if waits or choices.is_cpu else None
    work.wait()  # on a GPU, only now would a failure show
    return counts, Handle(backend, sizes, table, rows)


def _room_for(like: Tensor, capacity: int, filled: int | None) -> Tensor:
    """For lines like those of `like`. Those after the `filled` are zero; if that is not known, all are."""
    shape = (capacity, *like.shape[1:])
    room = _adapter.load().empty_recycled(shape, like.dtype) if like.is_cpu else like.new_empty(shape)
    if (filled or 0) < capacity:
        room[filled:].zero_()
    return room


# ---- Autograd. Each backward is made of these functions, and so has a gradient too. ----


class _Dispatch(torch.autograd.Function):
    @staticmethod
    def forward(
        context: FunctionCtx, tokens: Tensor, scales: MaybeTensor, handle: Handle, capacity: int, notes_origins: bool
    ) -> tuple[Tensor, MaybeTensor, MaybeTensor]:
        context.handle = handle
        rows = _room_for(tokens, capacity, handle._rows)
        row_scales = None if scales is None else _room_for(scales, capacity, handle._rows)
        origins = _room_for(tokens.new_empty(0, dtype=torch.int32), capacity, handle._rows) if notes_origins else None
        _adapter.load().moe_dispatch(
            handle._backend, handle._sizes, handle._table, tokens, rows, scales, row_scales, origins
        ).wait()
        outputs = zip((rows, row_scales), context.needs_input_grad, strict=False)
        context.mark_non_differentiable(*(each for each, needed in outputs if each is not None and not needed))
        return rows, row_scales, origins

    @staticmethod
    def backward(context: FunctionCtx, *gradients: Tensor) -> tuple[MaybeTensor, ...]:
        def add_up(gradient: Tensor) -> Tensor:
            lines = gradient.reshape(len(gradient), gradient.shape[1:].numel())
            shape = (context.handle._sizes.tokens, *gradient.shape[1:])
            if lines.shape[1] == 0:  # scales may have no width, which a combine refuses
                return gradient.new_zeros(shape)
            return _Combine.apply(lines, None, context.handle).view(shape)

        of_tokens, of_scales = (add_up(gradients[i]) if context.needs_input_grad[i] else None for i in range(2))
        return of_tokens, of_scales, None, None, None


class _Combine(torch.autograd.Function):
    @staticmethod
    def forward(context: FunctionCtx, rows: Tensor, weights: MaybeTensor, handle: Handle) -> Tensor:
        context.handle, context.capacity = handle, len(rows)
        context.save_for_backward(rows if context.needs_input_grad[1] else None, weights)
        sums = _room_for(rows, handle._sizes.tokens, handle._sizes.tokens)
        _adapter.load().moe_combine(handle._backend, handle._sizes, handle._table, rows, weights, sums).wait()
        return sums

    @staticmethod
    def backward(context: FunctionCtx, gradient: Tensor) -> tuple[MaybeTensor, ...]:
        """A token's weights travel with its gradient. Each row picks its own, and sends that one's gradient back."""
        (rows, weights), handle = context.saved_tensors, context.handle
        spread, all_weights, origins = _Dispatch.apply(gradient, weights, handle, context.capacity, weights is not None)
        if weights is None:
            return spread, None, None
        slots, spread = (origins % handle._sizes.top_k).long().unsqueeze(1), spread.to(weights.dtype)
        of_rows = (spread * all_weights.gather(1, slots)).to(gradient.dtype) if context.needs_input_grad[0] else None
        if rows is None:
            return of_rows, None, None
        products = (spread * rows.to(weights.dtype)).sum(1, keepdim=True)
        return of_rows, _Combine.apply(torch.zeros_like(all_weights).scatter(1, slots, products), None, handle), None


class _AllToAll(torch.autograd.Function):
    @staticmethod
    def forward(
        context: FunctionCtx,
        rows: Tensor,
        counts: Tensor,
        capacity: int,
        backend: Any,  # noqa: ANN401
    ) -> tuple[Tensor, Tensor]:
        # On the host, the unused rows can be cleared once they are known.
        output = _room_for(rows, capacity, capacity if rows.is_cpu else None)
        output_counts = rows.new_empty(len(counts), dtype=torch.int64)
        _adapter.load().all_to_all_deferred(backend, rows, counts, output, output_counts).wait()
        if rows.is_cpu:
            output[int(output_counts.sum()) :].zero_()
        context.backend, context.lines = backend, len(rows)
        context.save_for_backward(output_counts)
        return output, output_counts

    @staticmethod
    def backward(context: FunctionCtx, gradient: Tensor, _of_counts: Tensor) -> tuple[MaybeTensor, ...]:
        return _AllToAll.apply(gradient, *context.saved_tensors, context.lines, context.backend)[0], None, None, None
