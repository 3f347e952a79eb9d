"""Prepares the libraries, has them take turns, and reports."""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from .drawing import draw
from .libraries import HERE, TOP, Workshop
from .method import Failure, Layout, Library, Method, measure, usable_cpus
from .options import CROWDED_SIZES, SIZES, list_of, parse, size
from .results import Results, Series, report

PACKAGES = {"openmpi": ["openmpi-bin", "libopenmpi-dev"], "mpich": ["mpich", "libmpich-dev"], "none": []}


def install_and_build(options: argparse.Namespace) -> None:
    packages = [package for peer in options.peers for package in PACKAGES[peer]] + ["torch"] * (options.gloo == "")
    if subprocess.run([HERE / "prepare", *packages], stdout=sys.stderr).returncode != 0:
        raise Failure("cannot install the peers and build Weft")


def make_libraries(options: argparse.Namespace, workshop: Workshop) -> list[Library]:
    libraries = [workshop.weft()]
    if "openmpi" in options.peers:
        libraries.append(workshop.mpi("Open MPI", "mpicc.openmpi", "mpirun.openmpi"))
    if "mpich" in options.peers:
        # It spins without yielding, so that in a crowd each step of a call takes one of the scheduler's slices.
        libraries.append(workshop.mpi("MPICH", "mpicc.mpich", "mpiexec.hydra", bears_crowds=False))
    libraries += [workshop.mpi(name, mpicc, mpirun) for name, mpicc, mpirun in options.mpi]
    if options.gloo is not None:
        libraries.append(workshop.gloo(options.gloo or str(TOP / "build/pytorch/bin/python")))
    return libraries


def make_layouts(options: argparse.Namespace) -> list[Layout]:
    layouts: dict[str, Layout] = {}
    for name in options.layouts:
        for ranks in options.crowd if name == "crowded" else options.ranks:
            cpus = usable_cpus()[: min(2, ranks - 1) if name == "crowded" else ranks]
            sizes = options.sizes or list_of(size)(CROWDED_SIZES if ranks > len(cpus) else SIZES)
            layout = Layout(name, ranks, tuple(cpus), tuple(sorted(sizes)))
            layouts[layout.title] = layout
    return list(layouts.values())


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{len(os.sched_getaffinity(0))} CPUs of {model[1] if model else platform.machine()}"


def take_turn(library: Library, layout: Layout, method: Method, row: list[Series]) -> None:
    try:
        times = iter(measure(library, layout, method))
    except Failure as failure:
        raise Failure(f"{library.name} ({layout.title}) {failure}") from None
    for series in row:
        series.rounds.setdefault(library.name, []).append([next(times) for _ in series.sizes])


def compare(options: argparse.Namespace, libraries: list[Library], saved: Path) -> Results:
    """Saves the results after each round, so that a failure loses only its own."""
    method = Method(options.collectives, options.milliseconds / 1000, options.alloc == "library", options.timeout)
    layouts = make_layouts(options)
    results = Results(
        describe_machine(),
        "each library's own memory" if method.library_memory else "malloc buffers",
        {library.name: library.version for library in libraries},
        [Series(layout.title, name, list(layout.sizes)) for layout in layouts for name in method.collectives],
    )
    for done in range(options.rounds):
        print(f"Round {done + 1} of {options.rounds}", file=sys.stderr)
        for layout in layouts:
            present = [library for library in libraries if library.bears_crowds or not layout.is_crowded]
            first = done % len(present)
            for library in present[first:] + present[:first]:
                take_turn(library, layout, method, results.by_layout()[layout.title])
        results.save(saved)
    return results


def main() -> None:
    options = parse()
    output = options.output or TOP / "build"
    output.mkdir(parents=True, exist_ok=True)
    if options.show:
        results = Results.load(options.show)
    else:
        if not options.build:
            install_and_build(options)
        with tempfile.TemporaryDirectory(prefix="weft-compare-") as folder:
            workshop = Workshop(Path(folder), (options.build or TOP / "build").resolve())
            results = compare(options, make_libraries(options, workshop), output / "compare.json")
    (output / "compare.svg").write_text(draw(results), encoding="utf-8")
    print(report(results))
    print(f"\nThe drawing is {output / 'compare.svg'}.", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (Failure, OSError) as problem:
        sys.exit(f"bench/compare: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)
