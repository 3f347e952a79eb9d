"""One instruction on its way to C: its operands as expressions, and what it reads, writes and jumps to."""

import re
from collections.abc import Callable

from .parse import Instruction, Kernel, Scope, TranslationError

Registers = dict[tuple[Scope | None, str], int]

INTEGERS = tuple(f"{sign}{bits}" for sign in "bus" for bits in (8, 16, 32, 64))
FLOATS = ("f32", "f64")
HALVES = ("f16", "bf16")
CARRY = "carry flag"
SPECIAL = {
    "%globaltimer": "ptx_nanoseconds()",
    "%clock64": "ptx_nanoseconds()",
    "%clock": "ptx_nanoseconds()",
} | {
    f"%{name}.{axis}": f"t->{member}[{index}]"
    for name, member in {"tid": "thread", "ntid": "threads", "ctaid": "block", "nctaid": "blocks"}.items()
    for index, axis in enumerate("xyz")
}


def bits_of(kind: str) -> int:
    return int(kind.lstrip("busf"))


def c_type(kind: str) -> str:
    """The member of a register that holds a PTX type, which is also the name of a C type."""
    if kind == "pred":
        return "u8"
    return "u16" if kind in HALVES else kind.replace("b", "u")


def elements(operand: str) -> list[str]:
    return [element.strip() for element in operand.strip("{}").split(",")]


class Step:
    def __init__(self, kernel: Kernel, registers: Registers, instruction: Instruction) -> None:
        self.kernel, self.registers, self.instruction = kernel, registers, instruction
        self.name, *self.modifiers = instruction.opcode.split(".")
        self.operands = instruction.operands
        self.reads = self.writes = 0  # sets of registers, as bits
        self.targets: list[int] = []
        self.falls_through = True
        self.pause: str | None = None
        self.code = self.code_after_pause = ""

    def take(self, *choices: str) -> str:
        """Removes and returns the first modifier among the choices. One left over is an error."""
        for modifier in self.modifiers:
            if modifier in choices:
                self.modifiers.remove(modifier)
                return modifier
        return ""

    def need(self, *choices: str) -> str:
        if modifier := self.take(*choices):
            return modifier
        raise TranslationError("unknown form")

    def declaration(self, name: str) -> tuple[Scope | None, int] | None:
        if name == CARRY:
            return None, 1
        family = name.rstrip("0123456789") + "<>"
        for scope in self.instruction.scope.outwards():
            if bits := scope.register_bits.get(name) or scope.register_bits.get(family):
                return scope, bits
        return None

    def register(self, name: str) -> int | None:
        declared = self.declaration(name)
        return self.registers.setdefault((declared[0], name), len(self.registers)) if declared else None

    def constant(self, operand: str, kind: str) -> str:
        if re.fullmatch(r"0[fd][0-9A-Fa-f]+", operand):
            return f"(union ptx_register){{.u64 = 0x{operand[2:]}u}}.{c_type(kind)}"
        if kind not in FLOATS and re.fullmatch(r"-?(0[xX][0-9A-Fa-f]+|0|[1-9]\d*)U?", operand):
            value = int(operand.removesuffix("U"), 0) % 2**64
            return str(int(value != 0)) if kind == "pred" else f"({c_type(kind)}){value}u"
        if operand in SPECIAL:
            return f"({c_type(kind)}){SPECIAL[operand]}"
        for layout in (self.kernel.parameters, self.kernel.shared):
            if operand in layout.variables:
                return f"({c_type(kind)}){layout.variables[operand][0]}"
        raise TranslationError(f"unknown operand {operand}")

    def read(self, operand: str, kind: str) -> str:
        if operand.startswith("!"):
            return "!" + self.read(operand[1:], kind)
        index = self.register(operand)
        if index is None:
            return self.constant(operand, kind)
        self.reads |= 1 << index
        return f"r[{index}].{c_type(kind)}"

    def sources(self, *kinds: str) -> list[str]:
        if len(kinds) != len(self.operands) - 1:
            raise TranslationError("wrong number of operands")
        return [self.read(operand, kind) for operand, kind in zip(self.operands[1:], kinds, strict=True)]

    def write(self, operand: str, kind: str, value: str) -> str:
        if operand == "_":
            return f"(void)({value});"
        index = self.register(operand)
        if index is None:
            raise TranslationError(f"unknown register {operand}")
        self.writes |= 1 << index
        return f"r[{index}].{c_type(kind)} = {value};"

    def result(self, kind: str, value: str) -> str:
        return self.write(self.operands[0], kind, value)

    def jump(self, label: str) -> str:
        for scope in self.instruction.scope.outwards():
            if label in scope.labels:
                self.targets.append(scope.labels[label])
                return f"goto at_{scope.labels[label]};"
        raise TranslationError(f"unknown label {label}")


Handler = Callable[[Step], str]
