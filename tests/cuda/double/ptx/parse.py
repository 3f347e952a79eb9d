"""Reads PTX text into kernels, with their variables and instructions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

COMMENT_OR_HEADER = re.compile(r"//.*|^\s*\.(?:version|target|address_size|file|loc)\b.*", re.MULTILINE)
ENTRY = re.compile(r"(?:\.visible |\.weak )?\.entry\s+([\w$]+)\s*\(([^)]*)\)([^{]*)")
STATEMENT = re.compile(rf"\s*({ENTRY.pattern}|[{{}}]|[\w$]+:(?!:)|[^;]+;)")
VARIABLE = re.compile(
    r"(\.extern )?\.(?:param|shared)\s+(?:\.align (\d+) )?\.[busf](\d+)"
    r"(?: \.ptr(?: \.global)? \.align \d+)? ([\w$]+)(?:\[(\d*)\])?"
)
INSTRUCTION = re.compile(r"(?:@(!?[%\w$]+)\s+)?([a-z][\w.:]*)\s*(.*)", re.DOTALL)
OPERAND = re.compile(r"\{[^}]*\}|[^,\s][^,]*")


class TranslationError(Exception):
    """The PTX has something that the double does not model."""


@dataclass(eq=False)
class Scope:
    """What is declared between two braces. Inline assembly reuses names in scopes of its own."""

    parent: Scope | None = None
    register_bits: dict[str, int] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)
    branch_tables: dict[str, list[str]] = field(default_factory=dict)

    def outwards(self) -> Iterator[Scope]:
        yield self
        if self.parent:
            yield from self.parent.outwards()


@dataclass
class Instruction:
    line: int
    scope: Scope
    guard: str | None
    opcode: str
    operands: list[str]


@dataclass
class Layout:
    """The variables of one state space, as offset and size."""

    variables: dict[str, tuple[int, int]] = field(default_factory=dict)
    size: int = 0

    def declare(self, text: str) -> None:
        match = VARIABLE.fullmatch(text.strip())
        if not match or match[1]:
            raise TranslationError(f"unknown declaration: {text.strip()}")
        element = int(match[3]) // 8
        offset = self.size + -self.size % int(match[2] or element)
        size = element * int(match[5] or 1)
        self.variables[match[4]] = (offset, size)
        self.size = offset + size


@dataclass
class Kernel:
    name: str
    most_threads: int
    parameters: Layout = field(default_factory=Layout)
    shared: Layout = field(default_factory=Layout)
    instructions: list[Instruction] = field(default_factory=list)


def statements(text: str) -> Iterator[tuple[int, str]]:
    """Each statement with the number of its first line."""
    text = COMMENT_OR_HEADER.sub(lambda match: "\n" * match[0].count("\n"), text).rstrip()
    position, counted, line = 0, 0, 1
    while position < len(text):
        match = STATEMENT.match(text, position)
        if not match:
            raise TranslationError(f"unfinished statement after line {line}")
        line += text.count("\n", counted, match.start(1))
        counted, position = match.start(1), match.end()
        yield line, match[1].removesuffix(";").strip()


class Parser:
    def __init__(self) -> None:
        self.kernels: list[Kernel] = []
        self.common_shared: list[str] = []
        self.scope: Scope | None = None
        self.last_label = ""

    def read(self, line: int, text: str) -> None:
        if text == "{":
            self.scope = Scope(self.scope)
        elif self.scope:
            self.read_in_kernel(self.kernels[-1], self.scope, line, text)
        elif entry := ENTRY.match(text):
            self.begin_kernel(*entry.groups())
        elif text.startswith(".shared"):
            self.common_shared.append(text)
        else:
            raise TranslationError(f"unknown declaration: {text.splitlines()[0]}")

    def begin_kernel(self, name: str, parameters: str, tuning: str) -> None:
        bound = re.search(r"\.maxntid (\d+)(?:, (\d+), (\d+))?", tuning)
        if unknown := set(re.findall(r"\.\w+", tuning)) - {".maxntid", ".minnctapersm", ".maxnreg"}:
            raise TranslationError(f"unknown directive {min(unknown)}")
        kernel = Kernel(name, int(bound[1]) * int(bound[2] or 1) * int(bound[3] or 1) if bound else 1024)
        for parameter in filter(str.strip, parameters.split(",")):
            kernel.parameters.declare(parameter)
        for variable in self.common_shared:
            kernel.shared.declare(variable)
        self.kernels.append(kernel)

    def read_in_kernel(self, kernel: Kernel, scope: Scope, line: int, text: str) -> None:
        if text == "}":
            self.scope = scope.parent
        elif text.endswith(":"):
            self.last_label = text[:-1]
            scope.labels[self.last_label] = len(kernel.instructions)
        elif text.startswith(".branchtargets"):
            scope.branch_tables[self.last_label] = text.replace(",", " ").split()[1:]
        elif text.startswith(".shared"):
            kernel.shared.declare(text)
        elif registers := re.fullmatch(r"\.reg\s*\.(?:pred|[busf](8|16|32|64))\s+(.*)", text, re.DOTALL):
            for name in registers[2].split(","):
                scope.register_bits[re.sub(r"<\d+>", "<>", name.strip())] = int(registers[1] or 1)
        elif match := INSTRUCTION.fullmatch(text):
            operands = [operand.strip() for operand in OPERAND.findall(match[3])]
            kernel.instructions.append(Instruction(line, scope, match[1], match[2], operands))
        elif text and not text.startswith(".pragma"):
            raise TranslationError(f"unknown declaration: {text}")


def parse(text: str) -> list[Kernel]:
    parser = Parser()
    for line, statement in statements(text):
        try:
            parser.read(line, statement)
        except TranslationError as error:
            raise TranslationError(f"line {line}: {error}") from None
    return parser.kernels
