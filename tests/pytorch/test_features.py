"""What PyTorch builds on a backend. Each rank compares its result with one that it computes alone."""

import functools
import itertools
import os

import pytest
import ranks
import torch
import torch._dynamo  # PyTorch would import it in every rank, which takes seconds
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
import torch.distributed.checkpoint as dcp
from ranks import on_ranks, run
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

# PyTorch has renamed these.
all_gather = getattr(funcol, "all_gather_single", None) or funcol.all_gather_tensor
reduce_scatter = getattr(funcol, "reduce_scatter_single", None) or funcol.reduce_scatter_tensor


def noise(*shape, seed):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def perceptron(seed=0):
    """Few of its sizes divide by the number of ranks."""
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 7), nn.Tanh(), nn.Linear(7, 5))


def regression_loss(model, step, rank):
    inputs, targets = noise(4, 11, seed=100 * step + rank).split([6, 5], dim=1)
    return mse_loss(model(inputs).float(), targets)


def descent(model, momentum=0.0):
    """Unlike Adam, it shows a gradient that is wrong by a factor."""
    return torch.optim.SGD(model.parameters(), lr=0.25, momentum=momentum)


def train(model, data_of, steps=range(3), loss=regression_loss, divisor=None, optimizer=None):
    """Trains on the data of those ranks: of one for a parallel model, and of all for its reference."""
    optimizer = optimizer or descent(model)
    for step in steps:
        for rank in data_of:
            (loss(model, step, rank) / (divisor or len(data_of))).backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


def whole_weights(model):
    return [weight.full_tensor() if isinstance(weight, DTensor) else weight for weight in model.parameters()]


def assert_same_weights(model, reference, tolerance=1e-6):
    assert_close(whole_weights(model), whole_weights(reference), atol=tolerance, rtol=0)


# DDP


@on_ranks("aab")
def test_ddp_rebuilds_its_buckets(me):
    model = DistributedDataParallel(perceptron(seed=me.rank), bucket_cap_mb=1e-4)  # all start from rank 0's weights
    assert_same_weights(train(model, [me.rank]), train(perceptron(), range(me.size)))
    assert len(model._get_ddp_logging_data()["rebuilt_bucket_sizes"].split(",")) > 1


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.experts = nn.ModuleList(perceptron(seed) for seed in range(4))

    def forward(self, inputs, expert):
        return self.experts[expert](inputs)


@on_ranks("aab")
def test_ddp_with_unused_parameters(me):
    def loss(model, step, rank):
        return regression_loss(functools.partial(model, expert=(step + rank // 2) % 4), step, rank)

    # Momentum moves a weight whose gradient is zero, but not one that no rank has used.
    model, reference = DistributedDataParallel(Experts(), find_unused_parameters=True), Experts()
    train(model, [me.rank], loss=loss, optimizer=descent(model, momentum=0.5))
    train(reference, range(me.size), loss=loss, optimizer=descent(reference, momentum=0.5))
    assert_same_weights(model, reference)


@on_ranks("aab")
def test_ddp_joins_ranks_that_run_out_of_data(me):
    steps_of_rank = [1, 4, 2]
    model, reference = DistributedDataParallel(perceptron()), perceptron()
    with model.join():
        train(model, [me.rank], range(steps_of_rank[me.rank]))
    for step in range(max(steps_of_rank)):
        train(reference, [rank for rank in range(me.size) if step < steps_of_rank[rank]], [step], divisor=me.size)
    assert_same_weights(model, reference)


@on_ranks("aab")
def test_ddp_with_a_hook_that_halves_precision(me):
    model = DistributedDataParallel(perceptron(), bucket_cap_mb=1e-4)
    model.register_comm_hook(None, default_hooks.fp16_compress_hook)
    assert_same_weights(train(model, [me.rank]), train(perceptron(), range(me.size)), tolerance=2e-4)


@on_ranks("aab")
def test_ddp_with_a_hook_whose_callbacks_wait_for_collectives(me):
    # At full rank, PowerSGD loses nothing.
    state = powerSGD_hook.PowerSGDState(
        None, matrix_approximation_rank=7, start_powerSGD_iter=2, min_compression_rate=0
    )
    model = DistributedDataParallel(perceptron())
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    assert_same_weights(train(model, [me.rank], range(5)), train(perceptron(), range(me.size), range(5)), 1e-5)
    assert state.total_numel_after_compression > 0


@on_ranks("aab")
def test_ddp_with_sparse_gradients(me):
    def embedder():
        torch.manual_seed(0)
        return nn.Sequential(nn.Embedding(20, 6, sparse=True), perceptron())

    def loss(model, step, rank):
        words = torch.tensor([step, step, *range(5, 6 + 3 * rank)])  # repeated, shared, and more on each rank
        return mse_loss(model(words), noise(len(words), 5, seed=rank))

    model = train(DistributedDataParallel(embedder()), [me.rank], loss=loss)
    assert_same_weights(model, train(embedder(), range(me.size), loss=loss))
    loss(model, 0, me.rank).backward()
    assert model.module[0].weight.grad.is_sparse


# FSDP2, and with two dimensions HSDP

on_both_meshes = pytest.mark.parametrize("shape", [(4,), (2, 2)], ids=["fsdp", "hsdp"])


def sharded(model, shape, **options):
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("replicas", "shards")[-len(shape) :])
    for module in model[0], model[2], model:
        fully_shard(module, mesh=mesh, **options)
    return model


@on_both_meshes
@on_ranks("aabb")
def test_sharded_training(me, shape):
    assert_same_weights(train(sharded(perceptron(), shape), [me.rank]), train(perceptron(), range(me.size)))


@on_both_meshes
@pytest.mark.parametrize(("reduced_as", "tolerance"), [(torch.float32, 1e-6), (torch.bfloat16, 1e-3)], ids=["32", "16"])
@on_ranks("aabb")
def test_sharded_training_in_mixed_precision(me, shape, reduced_as, tolerance):
    def loss_in_bfloat16(model, step, rank):
        weights = {name: weight.bfloat16() for name, weight in model.named_parameters()}
        return regression_loss(lambda inputs: torch.func.functional_call(model, weights, inputs.bfloat16()), step, rank)

    model = sharded(perceptron(), shape, mp_policy=MixedPrecisionPolicy(torch.bfloat16, reduced_as))
    reference = train(perceptron(), range(me.size), loss=loss_in_bfloat16)
    assert_same_weights(train(model, [me.rank]), reference, tolerance)


@on_both_meshes
@pytest.mark.parametrize(("reduced_as", "tolerance"), [(torch.float32, 1e-6), (torch.bfloat16, 1e-3)], ids=["32", "16"])
@on_ranks("aabb")
def test_sharded_training_with_a_custom_divisor(me, shape, reduced_as, tolerance):
    model = sharded(perceptron(), shape, mp_policy=MixedPrecisionPolicy(reduce_dtype=reduced_as))
    for module in model[0], model[2], model:
        module.set_gradient_divide_factor(7.0)
    assert_same_weights(train(model, [me.rank]), train(perceptron(), range(me.size), divisor=7), tolerance)


# Device meshes and DTensor


@on_ranks("aabb")
def test_the_groups_of_a_mesh(me):
    def members(mesh):
        gathered = [None] * mesh.size()
        dist.all_gather_object(gathered, me.rank, mesh.get_group())
        return gathered

    mesh = init_device_mesh("cpu", (2, 1, 2), mesh_dim_names=("across", "alone", "within"))
    assert {dist.get_backend(group) for group in mesh.get_all_groups()} == {"weft"}
    assert members(mesh["across"]) == [[0, 2], [1, 3]][me.rank % 2]
    assert members(mesh["alone"]) == [me.rank]
    assert members(mesh["within"]) == [[0, 1], [2, 3]][me.rank // 2]
    assert members(mesh["across", "within"]._flatten()) == [0, 1, 2, 3]


def local_part(whole, mesh, placements):
    for dimension, placement in enumerate(placements):
        if placement.is_shard():
            whole = whole.chunk(mesh.size(dimension), placement.dim)[mesh.get_local_rank(dimension)]
    return whole


@pytest.mark.parametrize("shape", [(4,), (2, 2)], ids=["line", "square"])
@on_ranks("aabb")
def test_redistributing(me, shape):
    mesh = init_device_mesh("cpu", shape)
    layouts = list(itertools.product([Replicate(), Shard(0), Shard(1)], repeat=mesh.ndim))
    terms = torch.stack([noise(7, 11, seed=rank) for rank in range(me.size)])
    for target in layouts:
        for source in layouts:
            tensor = distribute_tensor(terms[me.rank].clone(), mesh, source)  # which takes rank 0's
            assert_close(tensor.redistribute(mesh, target).to_local(), local_part(terms[0], mesh, target))
        for operation, whole in ("sum", terms.sum(0)), ("avg", terms.mean(0)), ("max", terms.amax(0)):
            tensor = DTensor.from_local(terms[me.rank], mesh, [Partial(operation)] * mesh.ndim)
            assert_close(tensor.redistribute(mesh, target).to_local(), local_part(whole, mesh, target))


def tensor_parallel(model, mesh):
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    return parallelize_module(model, mesh, plan)


@on_ranks("aab")
def test_tensor_parallel_training(me):
    model = tensor_parallel(perceptron(), init_device_mesh("cpu", (me.size,)))
    assert model[0].weight.to_local().shape == (4, 6)
    assert_same_weights(train(model, [0]), train(perceptron(), [0]))


@on_ranks("aabb")
def test_tensor_parallel_within_nodes_and_sharded_across(me):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
    model = fully_shard(tensor_parallel(perceptron(), mesh["tensor"]), mesh=mesh["data"])
    assert_same_weights(train(model, [mesh.get_local_rank("data")]), train(perceptron(), range(2)))


# Functional collectives, among three ranks with six rows each

ROWS_SENT = [[1, 0, 5], [2, 2, 2], [6, 0, 0]]


def exchange_unevenly(own, group):
    received = [sent[group.rank()] for sent in ROWS_SENT]
    return funcol.all_to_all_single(own, received, ROWS_SENT[group.rank()], group)


# Each call, and what it gives a rank, from the inputs of all.
FUNCTIONAL = {
    "all_reduce": (lambda own, group: funcol.all_reduce(own, "sum", group), lambda inputs, rank: inputs.sum(0)),
    "all_gather": (lambda own, group: all_gather(own, 1, group), lambda inputs, rank: torch.cat(list(inputs), 1)),
    "reduce_scatter": (
        lambda own, group: reduce_scatter(own, "sum", 0, group),
        lambda inputs, rank: inputs.sum(0).chunk(3)[rank],
    ),
    "all_to_all": (
        exchange_unevenly,
        lambda inputs, rank: torch.cat([rows.split(sent)[rank] for rows, sent in zip(inputs, ROWS_SENT, strict=True)]),
    ),
}


def assert_same_with_gradients(me, call, reference):
    inputs = noise(me.size, 6, 4, seed=0).requires_grad_()
    expected = [reference(inputs, rank) for rank in range(me.size)]
    slopes = [noise(*output.shape, seed=1 + rank) for rank, output in enumerate(expected)]
    torch.autograd.backward(expected, slopes)

    own = inputs[me.rank].detach().requires_grad_()
    output = call(own, dist.group.WORLD)
    (output * slopes[me.rank]).sum().backward()
    assert_close(output, expected[me.rank])
    assert_close(own.grad, inputs.grad[me.rank])


@pytest.mark.parametrize("name", FUNCTIONAL)
@on_ranks("aab")
def test_functional_collectives_with_autograd(me, name):
    assert_same_with_gradients(me, *FUNCTIONAL[name])


@on_ranks("aab")
def test_functional_collectives_in_flight_together(me):
    inputs = [noise(me.size, rows, 2, seed=rows) for rows in (3, 9)]
    own, group = [tensor[me.rank] for tensor in inputs], dist.group.WORLD
    largest = funcol.all_reduce_coalesced(own, "max", group)
    gathered = funcol.all_gather_into_tensor_coalesced(own, group)
    averaged = funcol.reduce_scatter_tensor_coalesced(own, "avg", [0, 0], group)
    assert_close(funcol.broadcast(own[0], 2, group), inputs[0][2])
    assert_close(averaged, [tensor.mean(0).chunk(me.size)[me.rank] for tensor in inputs])
    assert_close(gathered, [tensor.flatten(0, 1) for tensor in inputs])
    assert_close(largest, [tensor.amax(0) for tensor in inputs])


# torch.compile


@pytest.fixture
def inductor(monkeypatch, tmp_path_factory):
    """Compiles in the ranks themselves, and spares them the probes for vector instructions."""
    from torch._inductor import compile_fx, config  # noqa: F401

    monkeypatch.setattr(ranks, "LIMIT", 300)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))
    with config.patch({"compile_threads": 1, "cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}):
        yield


def assert_inductor_has_compiled():
    assert torch._dynamo.utils.counters["inductor"]["fxgraph_cache_miss"] > 0


@pytest.mark.long
@pytest.mark.usefixtures("inductor")
@on_ranks("aab")
def test_compiled_functional_collectives(me):
    def all_calls(own, group):
        return torch.cat([call(own.sin(), group).cos().flatten() for call, _ in FUNCTIONAL.values()])

    def all_references(inputs, rank):
        return torch.cat([reference(inputs.sin(), rank).cos().flatten() for _, reference in FUNCTIONAL.values()])

    assert_same_with_gradients(me, torch.compile(all_calls, fullgraph=True), all_references)
    assert_inductor_has_compiled()


@pytest.mark.long
@pytest.mark.usefixtures("inductor")
@pytest.mark.parametrize("parallel", ["ddp", "fsdp", "tensor"])
@on_ranks("ab")
def test_compiled_training(me, parallel):
    own_data, all_data = [me.rank], range(me.size)
    if parallel == "ddp":
        model = DistributedDataParallel(torch.compile(perceptron()))
    elif parallel == "fsdp":
        model = perceptron()
        model[2].compile()  # FSDP's hooks break the graph
        model[3] = torch.compile(model[3], fullgraph=True)
        sharded(model, (me.size,))
    else:
        model = torch.compile(tensor_parallel(perceptron(), init_device_mesh("cpu", (me.size,))), fullgraph=True)
        own_data = all_data
    assert_same_weights(train(model, own_data), train(perceptron(), all_data))
    assert_inductor_has_compiled()


# Pipelines


@pytest.mark.parametrize("schedule", [ScheduleGPipe, Schedule1F1B])
@on_ranks("aab")
def test_a_pipeline(me, schedule):
    own_layers = slice(2 * me.rank, 2 * me.rank + 2)
    layers, reference = perceptron()[own_layers], perceptron()
    stage = PipelineStage(layers, me.rank, me.size, torch.device("cpu"))
    pipeline = schedule(stage, n_microbatches=6, loss_fn=mse_loss)
    for step in range(3):
        inputs, targets = noise(12, 11, seed=step).split([6, 5], dim=1)
        expected_loss = mse_loss(reference(inputs), targets)
        expected_loss.backward()
        if me.rank == 0:
            pipeline.step(inputs.contiguous())
        elif me.rank < me.size - 1:
            pipeline.step()
        else:
            pipeline.step(target=targets, losses=(losses := []))
            assert_close(torch.stack(losses).mean(), expected_loss)
        for optimizer in descent(layers), descent(reference):
            optimizer.step()
            optimizer.zero_grad()
    assert_same_weights(layers, reference[own_layers])


# Distributed checkpoints


def state_of(model, optimizer):
    return dict(zip(["model_state_dict", "optim_state_dict"], get_state_dict(model, optimizer), strict=True))


def train_and_save(me, folder, in_background):
    model = sharded(perceptron(), (2, 2))
    optimizer = descent(model, momentum=0.5)
    train(model, [me.rank], range(2), optimizer=optimizer)
    if in_background:
        # Its thread's collectives have no fixed order among those of training, so they need their own group.
        saving = dcp.async_save(state_of(model, optimizer), checkpoint_id=folder, process_group=dist.new_group())
        train(model, [me.rank], range(2, 12), optimizer=optimizer)
        saving.result()
    else:
        dcp.save(state_of(model, optimizer), checkpoint_id=folder)


def load_and_train(me, folder, saved_by):
    model, reference = sharded(perceptron(seed=1), (me.size,)), perceptron()
    optimizer, reference_optimizer = descent(model, momentum=0.5), descent(reference, momentum=0.5)
    dcp.load(state := state_of(model, optimizer), checkpoint_id=folder)
    set_state_dict(model, optimizer, **state)
    assert_same_weights(model, train(reference, range(saved_by), range(2), optimizer=reference_optimizer))

    # This step shows whether the momentum has come along.
    train(model, [me.rank], [2], optimizer=optimizer)
    assert_same_weights(model, train(reference, range(me.size), [2], optimizer=reference_optimizer))


@pytest.mark.parametrize("in_background", [False, True], ids=["save", "async_save"])
def test_a_checkpoint_loads_into_other_shards(tmp_path, in_background):
    run(train_and_save, "aabb", folder=tmp_path, in_background=in_background)
    run(load_and_train, "aab", folder=tmp_path, saved_by=4)


# TORCH_DISTRIBUTED_DEBUG=DETAIL, under which PyTorch wraps the backend and compares the ranks' calls


def join_in_detail(me):
    os.environ["TORCH_DISTRIBUTED_DEBUG"] = "DETAIL"
    dist.set_debug_level_from_env()
    me.join()
    assert type(dist.group.WORLD._get_backend(torch.device("cpu"))).__name__ == "_ProcessGroupWrapper"


@on_ranks("aabb", backend=None)
def test_training_in_detail(me):
    join_in_detail(me)
    reference = train(perceptron(), range(me.size))
    assert_same_weights(train(DistributedDataParallel(perceptron()), [me.rank]), reference)
    if torch.__version__ >= "2.12":  # 2.11's wrapper passes on no coalesced all-gather, to any backend
        assert_same_weights(train(sharded(perceptron(), (2, 2)), [me.rank]), reference)


@on_ranks(backend=None)
def test_detail_names_a_mismatch(me):
    join_in_detail(me)
    with pytest.raises(RuntimeError, match="mismatch between collectives.*TensorShape"):
        dist.all_reduce(torch.ones(2 + me.rank))
    dist.all_reduce(tensor := torch.ones(2))
    assert tensor.tolist() == [2, 2]
