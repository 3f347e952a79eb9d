"""Writes each kernel as a C function that returns where a thread pauses, and can go on from there."""

import json

from . import control, floats, integers, memory
from .parse import Instruction, Kernel, TranslationError, parse
from .step import FLOATS, HALVES, Handler, Registers, Step

HANDLERS: dict[str, Handler] = integers.HANDLERS | memory.HANDLERS | control.HANDLERS | {"cvt": floats.convert}


def handler_of(step: Step) -> Handler:
    if step.name in floats.HANDLERS and any(kind in step.modifiers for kind in FLOATS + HALVES):
        return floats.HANDLERS[step.name]
    if step.name not in HANDLERS:
        raise TranslationError("unknown opcode")
    return HANDLERS[step.name]


def translate_instruction(kernel: Kernel, registers: Registers, instruction: Instruction) -> Step:
    step = Step(kernel, registers, instruction)
    try:
        step.code = handler_of(step)(step)
        if step.modifiers:
            raise TranslationError(f"unknown modifier .{step.modifiers[0]}")
    except (TranslationError, ValueError, IndexError) as error:
        reason = error if isinstance(error, TranslationError) else "wrong number of operands"
        raise TranslationError(f"line {instruction.line}: {instruction.opcode}: {reason}") from None
    return step


def live_registers(steps: list[Step]) -> list[int]:
    """For each step, the registers whose values it or a later step may read."""
    live = [0] * (len(steps) + 1)
    changed = True
    while changed:
        changed = False
        for index in reversed(range(len(steps))):
            step = steps[index]
            certain = step.instruction.guard is None
            needed = live[index + 1] if step.falls_through or not certain else 0
            for target in step.targets:
                needed |= live[target]
            needed = step.reads | (needed & ~step.writes if certain else needed)
            changed |= needed != live[index]
            live[index] = needed
    return live


def members(registers: int) -> list[int]:
    return [index for index, bit in enumerate(reversed(f"{registers:b}")) if bit == "1"]


def body(steps: list[Step], pauses: list[int], path: str) -> list[str]:
    """The statements, which carry the PTX's line numbers into sanitizers' reports."""
    targets = {target for step in steps for target in step.targets}
    lines = [f"#line 1 {json.dumps(path)}"]
    for index, step in enumerate(steps):
        code = step.code
        if step.pause:
            number = pauses.index(index) + 1
            code += f" return {number}; resume_{number}:; {step.code_after_pause}"
        if step.instruction.guard:
            code = f"if ({step.read(step.instruction.guard, 'pred')}) {{ {code} }}"
        lines += [f"#line {step.instruction.line}", f"at_{index}: {code}" if index in targets else code]
    return [*lines, f"at_{len(steps)}: return 0;"]


def translate_kernel(kernel: Kernel, path: str) -> list[str]:
    registers: Registers = {}
    steps = [translate_instruction(kernel, registers, instruction) for instruction in kernel.instructions]
    pauses = [index for index, step in enumerate(steps) if step.pause]
    statements = body(steps, pauses, path)  # before the liveness, since it reads the guards
    live = live_registers(steps)
    kept = [members(live[index + 1]) for index in pauses]
    resumptions = " ".join(f"case {number + 1}: goto resume_{number + 1};" for number in range(len(pauses)))
    return [
        f"static int run_{kernel.name}(register struct ptx_thread *t, register union ptx_register *r, int from) {{",
        f"union ptx_vector v; switch (from) {{ {resumptions} }}",
        *statements,
        "}",
        f"PTX_EXPORT const struct ptx_kernel ptx_kernel_{kernel.name} = {{",
        f".run = run_{kernel.name}, .most_threads = {kernel.most_threads}, .registers = {len(registers)},",
        f".most_kept = {max(map(len, kept), default=0)}, .shared_size = {kernel.shared.size},",
        f".parameters_size = {kernel.parameters.size}, .parameters = (const struct ptx_parameter[]){{",
        *(f"{{{offset}, {size}}}," for offset, size in kernel.parameters.variables.values()),
        "{0, 0}}, .pauses = (const struct ptx_pause[]){{PTX_EXIT, 0, 0},",
        *(
            f"{{{steps[index].pause}, {len(saved)}, (const u32[]){{{', '.join(map(str, saved or [0]))}}}}},"
            for index, saved in zip(pauses, kept, strict=True)
        ),
        "}};",
    ]


def translate(text: str, path: str) -> str:
    lines = ['#include "machine/ptx.h"']
    for kernel in parse(text):
        lines += translate_kernel(kernel, path)
    return "\n".join(lines) + "\n"
