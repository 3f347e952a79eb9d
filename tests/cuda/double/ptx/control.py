"""Branches, and the instructions at which a thread pauses so that others can run."""

from .parse import TranslationError
from .step import Handler, Step


def branch(step: Step) -> str:
    step.take("uni")
    step.falls_through = False
    return step.jump(step.operands[0])


def branch_by_index(step: Step) -> str:
    step.need("idx")
    step.take("uni")
    step.falls_through = False
    index, name = step.operands
    for scope in step.instruction.scope.outwards():
        if name in scope.branch_tables:
            cases = (f"case {i}: {step.jump(label)}" for i, label in enumerate(scope.branch_tables[name]))
            return f"switch ({step.read(index, 'u32')}) {{ {' '.join(cases)} default: ptx_trap(t); }}"
    raise TranslationError(f"unknown table {name}")


def finish(step: Step) -> str:
    step.falls_through = False
    return "ptx_trap(t);" if step.name == "trap" else "return 0;"


def sleep(step: Step) -> str:
    step.need("u32")
    step.pause = "PTX_SLEEP"
    return ""


def barrier(step: Step) -> str:
    step.take("cta")
    step.take("aligned")
    step.pause = "PTX_BARRIER"
    votes = step.need("sync", "red") == "red"
    if (step.operands[1:-1] if votes else step.operands) != ["0"]:
        raise TranslationError("only barrier 0 of the whole block is known")
    if not votes:
        return ""
    operation = step.need("and", "or", "popc")
    outcome = {"and": "t->tally == 0", "or": "t->tally != 0", "popc": "t->tally"}[operation]
    step.code_after_pause = step.result(step.need("pred", "u32"), outcome)
    return f"t->vote = {'!' if operation == 'and' else ''}{step.read(step.operands[-1], 'pred')};"


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("ret", "exit", "trap"), finish),
    **dict.fromkeys(("bar", "barrier"), barrier),
    "bra": branch,
    "brx": branch_by_index,
    "nanosleep": sleep,
}
