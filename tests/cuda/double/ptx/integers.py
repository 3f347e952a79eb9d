"""Integer and bit instructions. Sums and products are unsigned in C, where they wrap as in PTX."""

from .parse import TranslationError
from .step import CARRY, FLOATS, INTEGERS, Handler, Step, bits_of, c_type, elements

OPERATORS = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^"}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
UNSIGNED_COMPARISONS = {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}


def unsigned(kind: str) -> str:
    return kind.replace("s", "u")


def sum_with_carry(step: Step, kind: str, left: str, sign: str, right: str) -> str:
    total = f"{left} {sign} {right}"
    if step.name in ("addc", "subc", "madc"):
        total += f" {sign} {step.read(CARRY, 'pred')}"
    if not step.take("cc"):
        return step.result(kind, total)
    carry = step.write(CARRY, "pred", f"(wide >> {bits_of(kind)}) & 1")
    return f"{{ u128 wide = (u128){total}; {step.result(kind, 'wide')} {carry} }}"


def add(step: Step) -> str:
    kind = unsigned(step.need(*INTEGERS))
    left, right = step.sources(kind, kind)
    return sum_with_carry(step, kind, left, OPERATORS[step.name[:3]], right)


def multiply(step: Step) -> str:
    part, kind = step.need("lo", "hi", "wide"), step.need(*INTEGERS)
    bits = bits_of(kind)
    result = f"u{2 * bits if part == 'wide' else bits}"
    left, right, *addend = step.sources(kind, kind, *([] if step.name == "mul" else [result]))
    if part == "hi":
        product = f"({result})((u128){left} * (u128){right} >> {bits})"
    else:
        product = f"({result})((u64){left} * (u64){right})"
    return sum_with_carry(step, result, product, "+", addend[0]) if addend else step.result(result, product)


def divide(step: Step) -> str:
    kind = step.need(*INTEGERS)
    left, right = step.sources(kind, kind)
    operator, by_minus_one = ("/", f"-(u64){left}") if step.name == "div" else ("%", "0")
    value = f"(u64)({left} {operator} {right})"
    if kind[0] == "s":  # the CPU traps where the GPU does not
        value = f"{right} == -1 ? {by_minus_one} : {value}"
    return step.result(unsigned(kind), f"{right} == 0 ? ~(u64)0 : {value}")


def extreme(step: Step) -> str:
    kind = step.need(*INTEGERS)
    left, right = step.sources(kind, kind)
    return step.result(kind, f"{left} {'<' if step.name == 'min' else '>'} {right} ? {left} : {right}")


def unary(step: Step) -> str:
    kind = step.need("pred", *INTEGERS)
    (value,) = step.sources(kind)
    forms = {
        "not": f"!{value}" if kind == "pred" else f"~{value}",
        "neg": f"-(u64){value}",
        "abs": f"{value} < 0 ? -(u64){value} : (u64){value}",
    }
    return step.result(unsigned(kind), forms[step.name])


def logic(step: Step) -> str:
    kind = step.need("pred", *INTEGERS)
    return step.result(kind, f" {OPERATORS[step.name]} ".join(step.sources(kind, kind)))


def shift(step: Step) -> str:
    kind = step.need(*INTEGERS)
    value, count = step.sources(kind, "u32")
    if kind[0] == "s":
        return step.result(kind, f"(s64){value} >> ({count} < 63 ? {count} : 63)")
    operator = "<<" if step.name == "shl" else ">>"
    return step.result(kind, f"{count} < 64 ? (u64){value} {operator} {count} : 0")


def funnel_shift(step: Step) -> str:
    step.need("b32")
    low, high, count = step.sources("u32", "u32", "u32")
    count = f"({count} & 31)" if step.need("wrap", "clamp") == "wrap" else f"({count} < 32 ? {count} : 32)"
    both = f"((u64){high} << 32 | {low})"
    return step.result("u32", f"{both} << {count} >> 32" if step.need("l", "r") == "l" else f"{both} >> {count}")


def count_bits(step: Step) -> str:
    kind = step.need("b32", "b64")
    (value,) = step.sources(kind)
    return step.result("u64", f"ptx_{step.name}({value}, {bits_of(kind)})")


def find_bit(step: Step) -> str:
    kind = step.need("u32", "u64")
    (value,) = step.sources(kind)
    zeros = f"ptx_clz({value}, {bits_of(kind)})"
    found = zeros if step.take("shiftamt") else f"{bits_of(kind) - 1} - {zeros}"
    return step.result("u32", f"{value} ? {found} : ~0u")


def extract_field(step: Step) -> str:
    kind = step.need(*INTEGERS)
    arguments = ", ".join(step.sources(unsigned(kind), "u8", "u8"))
    return step.result(kind, f"ptx_bfe({arguments}, {bits_of(kind)}, {int(kind[0] == 's')})")


def insert_field(step: Step) -> str:
    kind = step.need("b32", "b64")
    return step.result(kind, f"ptx_bfi({', '.join(step.sources(kind, kind, 'u8', 'u8'))})")


def mix_words(step: Step) -> str:
    kinds = [step.need("b32")] * (4 if step.name == "lop3" else 3)
    return step.result("u32", f"ptx_{step.name}({', '.join(step.sources(*kinds))})")


def select(step: Step) -> str:
    kind = step.need(*INTEGERS, *FLOATS)
    chosen, other, condition = step.sources(kind, kind, "pred")
    return step.result(kind, f"{condition} ? {chosen} : {other}")


def compare(step: Step) -> str:
    kind, operators = step.need(*INTEGERS), COMPARISONS | UNSIGNED_COMPARISONS
    return step.result("pred", f" {operators[step.need(*operators)]} ".join(step.sources(kind, kind)))


def move(step: Step) -> str:
    kind = step.need("pred", *INTEGERS, *FLOATS)
    targets, sources = map(elements, step.operands)
    if len(targets) == len(sources) == 1:
        return step.write(targets[0], kind, step.read(sources[0], kind))
    if min(len(targets), len(sources)) > 1:
        raise TranslationError("unknown form")
    bits = bits_of(kind) // max(len(targets), len(sources))
    if len(sources) > 1:
        parts = (f"({c_type(kind)}){step.read(part, f'u{bits}')} << {i * bits}" for i, part in enumerate(sources))
        return step.result(kind, " | ".join(parts))
    whole = step.read(sources[0], kind)
    return " ".join(step.write(part, f"u{bits}", f"{whole} >> {i * bits}") for i, part in enumerate(targets))


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("add", "addc", "sub", "subc"), add),
    **dict.fromkeys(("mul", "mad", "madc"), multiply),
    **dict.fromkeys(("div", "rem"), divide),
    **dict.fromkeys(("min", "max"), extreme),
    **dict.fromkeys(("not", "neg", "abs"), unary),
    **dict.fromkeys(("and", "or", "xor"), logic),
    **dict.fromkeys(("shl", "shr"), shift),
    **dict.fromkeys(("clz", "popc", "brev"), count_bits),
    **dict.fromkeys(("prmt", "lop3"), mix_words),
    "shf": funnel_shift,
    "bfind": find_bit,
    "bfe": extract_field,
    "bfi": insert_field,
    "selp": select,
    "setp": compare,
    "mov": move,
}
