"""The command line."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .method import COLLECTIVES, MOST_BYTES, MOST_RANKS

T = TypeVar("T")
LAYOUTS = ("shm", "net", "crowded")
SIZES, CROWDED_SIZES = "8,64,512,4K,32K,256K,2M,16M", "64,4K,256K,2M"


def size(word: str) -> int:
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) *(?:([KMG])i?)?B?", word, re.IGNORECASE)
    value = int(float(found[1]) * 1024 ** " KMG".index((found[2] or " ").upper())) if found else 0
    if not 4 <= value <= MOST_BYTES:
        raise argparse.ArgumentTypeError(f"{word!r} is not a size from 4 to 4G, such as 1000 or 64K")
    return value


def number(least: int, most: int) -> Callable[[str], int]:
    def parse(word: str) -> int:
        if not word.isdecimal() or not least <= int(word) <= most:
            raise argparse.ArgumentTypeError(f"{word!r} is not a number from {least} to {most}")
        return int(word)

    return parse


def one_of(*names: str) -> Callable[[str], str]:
    def parse(word: str) -> str:
        if word not in names:
            raise argparse.ArgumentTypeError(f"{word!r} is not one of {', '.join(names)}")
        return word

    return parse


def list_of(item: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    return lambda words: tuple(dict.fromkeys(item(word.strip()) for word in words.split(",")))


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/compare",
        description="Times Weft beside MPI and Gloo on this machine, in one timing loop, and draws the ratios. "
        "Lists are separated by commas. WEFT_ settings in the environment apply.",
    )
    add, ranks = parser.add_argument, number(2, MOST_RANKS)
    add("--layouts", type=list_of(one_of(*LAYOUTS)), default=LAYOUTS, help=f"of {', '.join(LAYOUTS)} (all)")
    add(
        "--collectives",
        type=list_of(one_of(*COLLECTIVES)),
        default=COLLECTIVES,
        help=f"of {', '.join(COLLECTIVES)} (all)",
    )
    add("--sizes", type=list_of(size), help=f"of the larger buffer ({SIZES}; on too few CPUs, {CROWDED_SIZES})")
    add("--ranks", type=list_of(ranks), default=(2,), help="for shm and net (2)")
    add("--crowd", type=list_of(ranks), default=(8,), help="ranks for crowded, which share 2 CPUs (8)")
    add("--rounds", type=number(1, 1000), default=5, help="in which the libraries take turns (5)")
    add("--milliseconds", type=number(1, 60_000), default=30, help="of samples for each size in each round (30)")
    add("--alloc", choices=("malloc", "library"), default="malloc", help="library: weft_mem_alloc and MPI_Alloc_mem")
    add(
        "--peers",
        type=list_of(one_of("openmpi", "mpich", "none")),
        default=("openmpi", "mpich"),
        help="Debian's openmpi and mpich (both), or none",
    )
    add("--mpi", nargs=3, action="append", default=[], metavar=("NAME", "MPICC", "MPIRUN"), help="a further MPI")
    add(
        "--gloo",
        nargs="?",
        const="",
        metavar="PYTHON",
        help="also Gloo, of that Python's PyTorch, or of one that it installs (5 GB)",
    )
    add("--build", type=Path, help="use the Weft that is built or installed there, and install nothing")
    add("--timeout", type=number(1, 86_400), default=600, help="seconds for one library's turn (600)")
    add("--output", type=Path, help="the folder for compare.json and compare.svg (build)")
    add("--show", type=Path, metavar="JSON", help="measure nothing, but print and draw an earlier run")
    options = parser.parse_args()

    names = [name for name, _, _ in options.mpi] + ["Weft", "Gloo"]
    names += [name for peer, name in (("openmpi", "Open MPI"), ("mpich", "MPICH")) if peer in options.peers]
    if len(set(names)) < len(names):
        parser.error("each --mpi needs a name that no other library has")
    return options
