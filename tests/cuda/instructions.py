#!/usr/bin/env python3
"""Lists the wide accesses and the fences in the kernels' PTX, and fails where they are worse than docs/gpu.md says."""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path

REGISTER = re.compile(r"%\w+")
FENCE = re.compile(r"(fence|membar)\.\S+|\w+\.(acquire|release|acq_rel)\.\w+")

# Data is reached by generic addresses, so these leave out the kernels' own tables.
KINDS = {"ld": "loads", "ld.relaxed.sys": "polls", "multimem": "sums", "st": "stores"}
ACCESS = re.compile(r"(ld|st|ld\.relaxed\.sys|multimem(?=\.ld_reduce)\S*?)\.(?:v([24])\.)?[bsuf]+(\d+)(x2)?")

COPY = Counter({"loads of 16": 8, "stores of 16": 8})
AT_PORTS = Counter({"ld.acquire.sys": 1, "st.release.sys": 1})
FOR_LOANS = Counter({"ld.acquire.sys": 1, "membar.sys": 2})


def sum_loops(width):
    """One for up to two sources, and one for more."""
    return Counter({f"loads of {width}": 8 + 4, f"stores of {width}": 2})


def expect(name):
    """The fewest instructions that a kernel may have of each access, and the most of each fence."""
    kernel, _, element = name.partition("_")
    if kernel == "quick":
        return Counter({"loads of 16": 8, "polls of 8": 4}), Counter()
    if kernel == "round" or name == "run_bytes":
        return COPY, AT_PORTS + FOR_LOANS
    if kernel == "rows":  # a dispatch, messages of 6 real types, and rows of 2 wide and of 2 16-bit ones
        accesses = Counter({"loads of 16": 4 * (1 + 6 + 2), "loads of 8": 4 * 2, "stores of 16": 4 * (1 + 6 + 2)})
        return accesses, AT_PORTS + Counter({"st.release.sys": 1})  # for a complaint
    accesses, fences = COPY + sum_loops(8 if "8" in element else 16), AT_PORTS + FOR_LOANS
    if element in ("float16", "bfloat16", "float8_e4m3", "float8_e5m2"):
        accesses += sum_loops(16)  # of wide partial results
    if element in ("float32", "float16", "bfloat16"):
        accesses["sums of 16"], fences["fence.proxy.alias"] = 8, 2
    return accesses, fences


def read_kernels(path):
    """Each kernel's instructions, as opcode and operands."""
    for name, body in re.findall(r"\.entry weft_(\w+)(.*?)(?=\.entry|\Z)", path.read_text(), re.DOTALL):
        yield name, re.findall(r"^\s*(?:@\S+\s+)?([a-z][\w.:]*)\s*([^;\n]*);", body, re.MULTILINE)


def count_accesses(instructions):
    """By width in bytes. Loads count only where four or more are issued before the result of any is used."""
    found, in_flight, awaited = Counter(), Counter(), set()
    for opcode, operands in instructions:
        access = ACCESS.fullmatch(opcode)
        kind = access and KINDS.get(access[1], KINDS["multimem"])
        width = access and int(access[2] or 1) * int(access[3]) // (4 if access[4] else 8)
        if kind == "stores":
            found[f"stores of {width}"] += 1
        elif kind:
            in_flight[f"{kind} of {width}"] += 1
            awaited.update(REGISTER.findall(operands.partition("[")[0]))
            continue
        registers = REGISTER.findall(operands)
        if opcode.startswith("ld.") or awaited.isdisjoint(registers):
            continue
        if opcode.startswith("mov."):
            awaited.update(registers)
            continue
        found.update({what: count for what, count in in_flight.items() if count >= 4})
        in_flight, awaited = Counter(), set()
    return found


def describe(places):
    return ", ".join(f"{count} {what}" for what, count in sorted(places.items())) or "none"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="tests/cuda in a build tree")
    directory, faults = parser.parse_args().directory, []
    for file in ("run", "quick", "rows", "round"):
        kernels = dict(read_kernels(directory / f"{file}.ptx"))
        if not kernels:
            faults.append(f"{file}.ptx has no kernel")
        for name, instructions in kernels.items():
            accesses = count_accesses(instructions)
            fences = Counter(fence[0] for opcode, _ in instructions if (fence := FENCE.match(opcode)))
            print(f"{name}\n  {describe(accesses)}\n  fences: {describe(fences)}")
            fewest, most = expect(name)
            if fewest - accesses:
                faults.append(f"{name} lacks {describe(fewest - accesses)}")
            if fences - most:
                faults.append(f"{name} has more fences: {describe(fences - most)}")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
