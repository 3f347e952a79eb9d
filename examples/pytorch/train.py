"""Trains a small transformer to predict the next byte of a text, with DDP or FSDP2.

    torchrun --standalone --nproc-per-node 4 train.py --parallel fsdp

With a folder for checkpoints, which all nodes must share, a job that torchrun restarts goes on from the latest:

    torchrun --standalone --nproc-per-node 4 --max-restarts 3 train.py --checkpoints checkpoints

Nothing here is particular to Weft but the name of the backend.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.checkpoint.state_dict_loader import load
from torch.distributed.checkpoint.state_dict_saver import save
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

VOCABULARY, CONTEXT, WIDTH, HEADS, LAYERS = 256, 32, 64, 4, 2
BATCH = 16  # of all ranks together, so that a job may resume with more or fewer


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, dropout=0, batch_first=True) for _ in range(LAYERS)
        )
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT, tokens.device)
        hidden = self.tokens(tokens) + self.positions(torch.arange(CONTEXT, device=tokens.device))
        for layer in self.layers:
            hidden = layer(hidden, mask, is_causal=True)
        logits: Tensor = self.head(hidden)
        return logits


def parallelize(model: Transformer, parallel: str, device: torch.device) -> nn.Module:
    if parallel == "ddp":
        return DistributedDataParallel(model)
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    for module in [*model.layers, model]:
        fully_shard(module, mesh=mesh)
    return model


def own_rows(text: Tensor, step: int) -> Tensor:
    """This rank's part of the batch. The step alone decides the batch, so a resumed job repeats it."""
    windows = text.unfold(0, CONTEXT + 1, 1)
    chosen = torch.randint(len(windows), (BATCH,), generator=torch.Generator().manual_seed(step))
    return windows[chosen[dist.get_rank() :: dist.get_world_size()]]


def save_checkpoint(folder: Path, step: int, model: nn.Module, optimizer: Optimizer) -> None:
    weights, moments = get_state_dict(model, optimizer)
    save({"model": weights, "optimizer": moments}, checkpoint_id=folder / str(step))


def resume(folder: Path, model: nn.Module, optimizer: Optimizer) -> int:
    """Loads the latest checkpoint and returns its step, or 0 if there is none."""
    # This file is written last, so a checkpoint that a failure cut short has none.
    step = max((int(path.parent.name) for path in folder.glob("*/.metadata")), default=0)
    if step:
        weights, moments = get_state_dict(model, optimizer)
        state = {"model": weights, "optimizer": moments}
        load(state, checkpoint_id=folder / str(step))
        set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=moments)
        report(f"resuming after step {step}")
    return step


def report(line: str) -> None:
    if dist.get_rank() == 0:
        print(line, flush=True)


def train(options: argparse.Namespace, device: torch.device) -> None:
    text = torch.tensor(list(options.text.read_bytes()))
    torch.manual_seed(0)
    model = parallelize(Transformer().to(device), options.parallel, device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    steps_done = resume(options.checkpoints, model, optimizer) if options.checkpoints else 0

    for step in range(steps_done + 1, options.steps + 1):
        rows = own_rows(text, step).to(device)
        logits = model(rows[:, :-1])
        loss = nn.functional.cross_entropy(logits.transpose(1, 2), rows[:, 1:], reduction="sum") / (BATCH * CONTEXT)
        # DDP and FSDP average over the ranks, but these parts of the loss are to be added.
        torch.autograd.backward(loss * dist.get_world_size())
        optimizer.step()
        optimizer.zero_grad()

        loss = loss.detach()
        dist.all_reduce(loss)
        report(f"step {step}: loss {loss.item():.7f}")
        if options.checkpoints and step % options.save_every == 0:
            save_checkpoint(options.checkpoints, step, model, optimizer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backend", default="weft")
    parser.add_argument("--parallel", choices=["ddp", "fsdp"], default="ddp")
    parser.add_argument("--text", type=Path, default=Path(__file__).with_name("sample.txt"))
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--checkpoints", type=Path, metavar="FOLDER")
    parser.add_argument("--save-every", type=int, default=20, metavar="STEPS")
    options = parser.parse_args()

    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group(options.backend)
    if dist.get_world_size() > BATCH:
        parser.error(f"a batch of {BATCH} rows is too small for {dist.get_world_size()} ranks: raise BATCH")
    train(options, device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
