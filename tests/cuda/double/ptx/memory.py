"""Loads, stores, atomics and fences. Each calls the double, which checks the access."""

import re

from .parse import TranslationError
from .step import FLOATS, INTEGERS, Handler, Step, bits_of, c_type, elements

SPACES = ("global", "shared", "param")
SCOPES = ("cta", "gpu", "sys")


def address(step: Step, operand: str) -> str:
    match = re.fullmatch(r"\[\s*([%\w$]+)\s*(?:\+\s*(-?\d+))?\s*\]", operand)
    if not match:
        raise TranslationError(f"unknown address {operand}")
    declared = step.declaration(match[1])
    base = step.read(match[1], f"u{declared[1] if declared else 64}")
    return f"{base} + {match[2]}" if match[2] else base


def manner(step: Step, size: int, order: str, scope: str) -> str:
    space = step.take(*SPACES) or "generic"
    return " | ".join([str(size), *(f"PTX_{word.upper()}" for word in (space, order, scope))])


def transfer(step: Step, ordering: str, values: list[str]) -> tuple[str, str]:
    """The type of each value that a load or a store moves, and the manner of the access."""
    if step.take("nc"):
        raise TranslationError("a non-coherent load may miss what a peer wrote")
    kind = step.need(*INTEGERS, *FLOATS)
    size = len(values) * bits_of(kind) // 8
    if len(values) != int(step.take("v2", "v4")[1:] or 1) or size > 16:
        raise TranslationError("unknown form")
    step.take("ca", "cg", "cs", "lu", "cv", "wb", "wt")  # hints to the caches, which order nothing
    order = step.take("weak", "volatile", "relaxed", ordering) or "weak"
    scope = "sys" if order in ("weak", "volatile") else step.need(*SCOPES)
    return kind, manner(step, size, order.replace("volatile", "relaxed"), scope)


def load(step: Step) -> str:
    targets = elements(step.operands[0])
    kind, how = transfer(step, "acquire", targets)
    held_as = kind if kind in FLOATS else "u64"  # the register may be wider than the type
    writes = (step.write(target, held_as, f"v.{c_type(kind)}[{i}]") for i, target in enumerate(targets))
    return f"ptx_load(t, &v, {address(step, step.operands[1])}, {how}); {' '.join(writes)}"


def store(step: Step) -> str:
    sources = elements(step.operands[1])
    kind, how = transfer(step, "release", sources)
    reads = (f"v.{c_type(kind)}[{i}] = {step.read(source, kind)};" for i, source in enumerate(sources))
    return f"{' '.join(reads)} ptx_store(t, &v, {address(step, step.operands[0])}, {how});"


def multimem_load(step: Step, kind: str, how: str) -> str:
    step.need("add")
    given = kind.removesuffix("x2").upper()
    accumulator = "F32" if kind != "f32" and step.take("acc::f32") else given
    writes = (step.write(target, "u32", f"v.u32[{i}]") for i, target in enumerate(elements(step.operands[0])))
    place = address(step, step.operands[1])
    return f"ptx_multimem_sum(t, &v, {place}, {how}, PTX_{given}, PTX_{accumulator}); {' '.join(writes)}"


def multimem_store(step: Step, how: str) -> str:
    reads = (f"v.u32[{i}] = {step.read(source, 'u32')};" for i, source in enumerate(elements(step.operands[1])))
    return f"{' '.join(reads)} ptx_multimem_store(t, &v, {address(step, step.operands[0])}, {how});"


def multimem(step: Step) -> str:
    stores, kind = step.need("ld_reduce", "st") == "st", step.need("f32", "f16x2", "bf16x2")
    if len(elements(step.operands[int(stores)])) != int(step.need("v4")[1:]):
        raise TranslationError("unknown form")
    step.take("global")
    order = step.take("weak", "relaxed") or "weak"
    if order == "relaxed":
        step.need("sys")
    how = f"16 | PTX_GLOBAL | PTX_{order.upper()} | PTX_SYS"
    return multimem_store(step, how) if stores else multimem_load(step, kind, how)


def atomic(step: Step) -> str:
    target, place, operand = step.operands if step.name == "atom" else ["_", *step.operands]
    operation, kind = step.need("add", "inc", "exch"), step.need(*INTEGERS)
    order = step.take("relaxed", "acquire", "release", "acq_rel") or "relaxed"
    how = manner(step, bits_of(kind) // 8, order, step.take(*SCOPES) or "gpu")
    call = f"ptx_atomic(t, PTX_{operation.upper()}, {step.read(operand, kind)}, {address(step, place)}, {how})"
    return step.write(target, kind, call)


def fence(step: Step) -> str:
    if step.take("proxy"):
        step.need("alias")
        return "ptx_alias_fence(t);"
    step.take("sc", "acq_rel")
    return f"ptx_fence(t, PTX_{step.need('gl', *SCOPES).replace('gl', 'gpu').upper()});"


def convert_address(step: Step) -> str:
    sign, space = "-" if step.take("to") else "+", step.need(*SPACES)
    (value,) = step.sources(step.need("u64"))
    return step.result("u64", value if space == "global" else f"{value} {sign} PTX_{space.upper()}_WINDOW")


HANDLERS: dict[str, Handler] = {
    "ld": load,
    "st": store,
    "atom": atomic,
    "red": atomic,
    "multimem": multimem,
    "fence": fence,
    "membar": fence,
    "cvta": convert_address,
}
