"""Floating-point arithmetic and conversions. Results round to nearest; other modes are not known."""

from .integers import COMPARISONS
from .step import FLOATS, HALVES, INTEGERS, Handler, Step, bits_of, c_type

OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
ROUND_TO_INTEGER = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
PAIRS = {"f16x2": 16, "bf16x2": 16, "e4m3x2": 8, "e5m2x2": 8}  # the bits of each half


def widen(kind: str, value: str) -> str:
    return value if kind in FLOATS + INTEGERS else f"ptx_widen({value}, PTX_{kind.upper()})"


def narrow(kind: str, value: str, saturate: bool = False) -> str:
    if kind in FLOATS:
        return f"ptx_canonical({value})" if kind == "f32" else value
    return f"ptx_narrow({value}, PTX_{kind.upper()}, {int(saturate)})"


def numbers(step: Step, kind: str, count: int) -> list[str]:
    return [widen(kind, source) for source in step.sources(*[kind] * count)]


def arithmetic(step: Step) -> str:
    kind = step.need(*FLOATS, *HALVES)
    step.take("rn")
    return step.result(kind, narrow(kind, f" {OPERATORS[step.name]} ".join(numbers(step, kind, 2))))


def rounded_function(step: Step) -> str:
    step.need("rn")
    kind = step.need(*FLOATS)
    arguments = ", ".join(numbers(step, kind, 3 if step.name == "fma" else 1))
    function = "1 / " if step.name == "rcp" else f"__builtin_{step.name}{'f' if kind == 'f32' else ''}"
    return step.result(kind, narrow(kind, f"{function}({arguments})"))


def change_sign(step: Step) -> str:
    bits = bits_of(step.need(*FLOATS, *HALVES))
    (value,), sign = step.sources(f"u{bits}"), f"((u64)1 << {bits - 1})"
    return step.result(f"u{bits}", f"{value} ^ {sign}" if step.name == "neg" else f"{value} & ~{sign}")


def copy_sign(step: Step) -> str:
    bits = bits_of(step.need(*FLOATS))
    (signed, size), sign = step.sources(f"u{bits}", f"u{bits}"), f"((u64)1 << {bits - 1})"
    return step.result(f"u{bits}", f"({signed} & {sign}) | ({size} & ~{sign})")


def extreme(step: Step) -> str:
    kind = step.need(*FLOATS, *HALVES)
    left, right = numbers(step, kind, 2)
    return step.result(kind, narrow(kind, f"ptx_{step.name}({left}, {right}, {int(bool(step.take('NaN')))})"))


def compare(step: Step) -> str:
    left, right = numbers(step, step.need(*FLOATS, *HALVES), 2)
    unordered = f"__builtin_isunordered({left}, {right})"
    tests = {"nan": unordered, "num": f"!{unordered}"}
    for name, operator in COMPARISONS.items():
        tests[name] = f"{left} {operator} {right}" + (f" && !{unordered}" if name == "ne" else "")
        tests[name + "u"] = f"{left} {operator} {right} || {unordered}"
    return step.result("pred", tests[step.need(*tests)])


def convert_pair(step: Step, target: str, source: str) -> str:
    step.need("rn")
    bits, saturate = PAIRS[target], bool(step.take("satfinite"))
    if source in PAIRS:
        (pair,) = step.sources(f"u{2 * PAIRS[source]}")
        half = f"(u{PAIRS[source]})"
        values = [widen(source[:-2], f"{half}({pair} >> {shift})") for shift in (PAIRS[source], 0)]
    else:
        values = step.sources(source, source)
    high, low = (narrow(target[:-2], value, saturate) for value in values)
    return step.result("u64", f"{high} << {bits} | {low}")


def convert_to_integer(step: Step, target: str, source: str) -> str:
    (value,) = numbers(step, source, 1)
    if source not in INTEGERS:
        rounded = f"__builtin_{ROUND_TO_INTEGER[step.need(*ROUND_TO_INTEGER)]}({value})"
        value = f"ptx_saturate({rounded}, {bits_of(target)}, {int(target[0] == 's')})"
    return step.result("u64", f"({c_type(target)}){value}")  # the register may be wider than the type


def convert(step: Step) -> str:
    kinds = (*INTEGERS, *FLOATS, *HALVES, *PAIRS)
    target = step.need(*kinds)
    if target in PAIRS:
        return convert_pair(step, target, step.need("f32", *PAIRS))
    source = step.need(*INTEGERS, *FLOATS, *HALVES)
    if target in INTEGERS:
        return convert_to_integer(step, target, source)
    (value,) = numbers(step, source, 1)
    if (rounding := step.take("rn", *ROUND_TO_INTEGER)) in ROUND_TO_INTEGER:
        value = f"__builtin_{ROUND_TO_INTEGER[rounding]}({value})"
    return step.result(target, narrow(target, value, target in HALVES and bool(step.take("satfinite"))))


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(OPERATORS, arithmetic),
    **dict.fromkeys(("fma", "sqrt", "rcp"), rounded_function),
    **dict.fromkeys(("neg", "abs"), change_sign),
    **dict.fromkeys(("min", "max"), extreme),
    "copysign": copy_sign,
    "setp": compare,
}
