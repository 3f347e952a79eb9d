"""Fine-tunes distilgpt2 on the lines of a text, with Hugging Face Accelerate.

    pip install accelerate transformers
    WEFT_AS_GLOO=1 torchrun --standalone --nproc-per-node 2 finetune.py

On GPUs, Accelerate takes the name of a backend. On CPUs it insists on Gloo, so WEFT_AS_GLOO=1 has Weft serve that name.
"""

import argparse
from pathlib import Path

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch.utils.data import DataLoader
from transformers import AutoModelForCausalLM, AutoTokenizer

IGNORED_LABEL = -100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backend", default="weft", help="for GPUs")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the Hugging Face Hub, or a folder")
    parser.add_argument("--text", type=Path, default=Path(__file__).with_name("sample.txt"))
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch", type=int, default=2, help="lines for each rank in a step")
    options = parser.parse_args()

    if torch.cuda.is_available():
        accelerator = Accelerator(kwargs_handlers=[InitProcessGroupKwargs(backend=options.backend)])
    else:
        accelerator = Accelerator(cpu=True)
    torch.manual_seed(accelerator.process_index)  # for dropout

    with accelerator.local_main_process_first():  # one download for each node
        tokenizer = AutoTokenizer.from_pretrained(options.model)
        model = AutoModelForCausalLM.from_pretrained(options.model)
    tokenizer.pad_token = tokenizer.eos_token

    def encode(lines: list[str]) -> dict[str, torch.Tensor]:
        batch = tokenizer(lines, padding=True, truncation=True, return_tensors="pt")
        return {**batch, "labels": batch.input_ids.masked_fill(batch.attention_mask == 0, IGNORED_LABEL)}

    lines = [line for line in options.text.read_text().splitlines() if line.strip()]
    loader: DataLoader[str] = DataLoader(lines, options.batch, collate_fn=encode)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)

    model.train()
    batches = (batch for _ in range(options.epochs) for batch in loader)
    for step, batch in enumerate(batches, start=1):
        loss = model(**batch).loss
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        accelerator.print(f"step {step}: loss {accelerator.reduce(loss.detach(), 'mean').item():.7f}", flush=True)
    accelerator.end_training()


if __name__ == "__main__":
    main()
