"""Disaggregated serving of distilgpt2: one process reads the prompts, and another generates from their KV caches.

    pip install transformers
    python kv_cache.py [--nodes 2]

Each keeps a pool of pages. For each prompt, the prefill process sends a ticket: its pool's descriptor and the numbers
of the pages. The decode process reads those into free pages of its own, and its notification frees them at the source.
At the end the tokens are compared with those that one process generates.
"""

import argparse
import multiprocessing
import os
import random
import sys
from dataclasses import dataclass
from multiprocessing.connection import Connection

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, PreTrainedModel
from weft_ccl.one_sided import Agent

PAGE_TOKENS = 4
POOL_PAGES = 1024
PATIENCE = 300  # seconds
PROMPTS = [
    "The weaver threw the shuttle across the loom, and",
    "In a data centre, the slowest part of serving a language model is",
    "Once upon a time",
]


@dataclass
class Ticket:
    number: int
    descriptor: bytes
    pages: list[int]
    length: int  # of the prompt, in tokens
    first_token: int


class Pool:
    """A page holds one layer's keys and values for a few tokens. The free ones are in no order, as after long use."""

    def __init__(self, model: PreTrainedModel, agent: Agent, seed: int) -> None:
        config = model.config
        self.layers = config.num_hidden_layers
        heads = config.num_attention_heads
        shape = (POOL_PAGES, PAGE_TOKENS, 2, heads, config.hidden_size // heads)
        self.pages = torch.zeros(shape, dtype=model.dtype, device=model.device)
        self.free = random.Random(seed).sample(range(POOL_PAGES), POOL_PAGES)
        self.window = agent.register(self.pages, writable=False)

    def take(self, length: int) -> list[int]:
        return [self.free.pop() for _ in range(self.layers * -(-length // PAGE_TOKENS))]

    def store(self, cache: DynamicCache, pages: list[int]) -> None:
        for layer, numbers in zip(cache.layers, torch.tensor(pages).chunk(self.layers), strict=True):
            tokens = torch.cat([layer.keys, layer.values]).permute(2, 0, 1, 3)
            padding = tokens.new_zeros(-len(tokens) % PAGE_TOKENS, *tokens.shape[1:])
            self.pages[numbers] = torch.cat([tokens, padding]).unflatten(0, (-1, PAGE_TOKENS))

    def load(self, pages: list[int], length: int) -> DynamicCache:
        cache = DynamicCache()
        for layer, numbers in enumerate(torch.tensor(pages).chunk(self.layers)):
            keys, values = self.pages[numbers].flatten(0, 1)[:length].permute(1, 2, 0, 3).chunk(2)
            cache.update(keys, values, layer)
        return cache


def load_model(options: argparse.Namespace) -> PreTrainedModel:
    torch.set_grad_enabled(False)
    return AutoModelForCausalLM.from_pretrained(options.model).to(options.device)


def next_token(model: PreTrainedModel, tokens: list[int], cache: DynamicCache) -> int:
    logits = model(torch.tensor([tokens], device=model.device), cache).logits
    return int(logits[0, -1].argmax())


def prefill(options: argparse.Namespace, prompts: list[list[int]], tickets: Connection) -> None:
    if options.nodes > 1:
        os.environ["WEFT_HOSTID"] = "prefill"
    model = load_model(options)
    with Agent(model.device) as agent:
        pool = Pool(model, agent, seed=1)
        lent = {}
        for number, prompt in enumerate(prompts):
            cache = DynamicCache()
            first_token = next_token(model, prompt, cache)
            lent[number] = pool.take(len(prompt))
            pool.store(cache, lent[number])
            if pool.pages.is_cuda:
                torch.cuda.current_stream(model.device).synchronize()  # a peer's read follows no stream of ours
            tickets.send(Ticket(number, pool.window.descriptor, lent[number], len(prompt), first_token))
        while lent:
            notification = agent.receive(PATIENCE)
            if notification is None:
                raise TimeoutError("the decode process has not read its pages")
            pool.free += lent.pop(int(notification))


def decode(model: PreTrainedModel, pool: Pool, ticket: Ticket, count: int) -> list[int]:
    pages = pool.take(ticket.length)
    pool.window.read(ticket.descriptor, pool.window.rows(pages, ticket.pages), notify=b"%d" % ticket.number).wait()
    cache, tokens = pool.load(pages, ticket.length), [ticket.first_token]
    pool.free += pages
    while len(tokens) < count:
        tokens.append(next_token(model, tokens[-1:], cache))
    return tokens


def generate_alone(model: PreTrainedModel, prompt: list[int], count: int) -> list[int]:
    given = torch.tensor([prompt], device=model.device)
    made = model.generate(
        given, attention_mask=torch.ones_like(given), max_new_tokens=count, do_sample=False, eos_token_id=None
    )
    return [int(token) for token in made[0, len(prompt) :]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the Hugging Face Hub, or a folder")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--nodes", type=int, choices=(1, 2), default=1, help="2 goes through the network plugin")
    parser.add_argument("--tokens", type=int, default=24, help="to generate for each prompt")
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    prompts = [tokenizer.encode(text) for text in PROMPTS]
    context = multiprocessing.get_context("spawn")
    tickets, their_end = context.Pipe(duplex=False)
    prefiller = context.Process(target=prefill, args=(options, prompts, their_end), daemon=True)
    prefiller.start()
    their_end.close()

    model = load_model(options)
    with Agent(model.device) as agent:
        pool = Pool(model, agent, seed=2)
        outputs = [decode(model, pool, tickets.recv(), options.tokens) for _ in prompts]
    prefiller.join()

    matches = [
        made == generate_alone(model, given, options.tokens) for given, made in zip(prompts, outputs, strict=True)
    ]
    for text, made, match in zip(PROMPTS, outputs, matches, strict=True):
        print(f"{'same as' if match else 'DIFFERENT from'} one process: {text + tokenizer.decode(made)!r}")
    sys.exit(0 if all(matches) and prefiller.exitcode == 0 else 1)


if __name__ == "__main__":
    main()
