"""The translator's refusals, and instructions whose edges a compiler seldom reaches."""

import subprocess
from pathlib import Path

import pytest

from plant import plant
from ptx.emit import translate
from ptx.parse import TranslationError

DOUBLE = Path(__file__).parent.parent

# Prints what the kernel stores, and ruins the registers at each pause as other threads would.
HARNESS = """
#include <stdio.h>
#include <string.h>
void ptx_store(struct ptx_thread *t, const union ptx_vector *v, u64 a, u32 m) { printf("%x", v->u32[0]); }
void ptx_trap(struct ptx_thread *t) { __builtin_abort(); }
int main(void) {
    union ptx_register r[64], before[64];
    for (int at = 0; (at = ptx_kernel_k.run(0, r, at));) {
        const struct ptx_pause *pause = &ptx_kernel_k.pauses[at];
        memcpy(before, r, sizeof r);
        memset(r, 0x55, sizeof r);
        for (u32 i = 0; i < pause->count; i++) r[pause->kept[i]] = before[pause->kept[i]];
    }
}
"""


def kernel(body: str, name: str = "k") -> str:
    return f".visible .entry {name}()\n{{\n.reg .b32 %r<9>; .reg .pred %p<3>;\n{body}\nret;\n}}\n"


@pytest.fixture(scope="module")
def numbers(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("numbers") / "numbers.o"
    subprocess.run(["cc", "-c", f"-I{DOUBLE}", DOUBLE / "machine/numbers.c", "-o", path], check=True)
    return path


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("shl.b32 %r0, 1, 32;", 0),
        ("shr.s32 %r0, -8, 99;", 0xFFFFFFFF),
        ("div.s32 %r0, -2147483648, -1;", 0x80000000),
        ("mul.hi.s32 %r0, -2, 3;", 0xFFFFFFFF),
        ("add.cc.u32 %r1, -1, 1; addc.u32 %r0, 4, 0;", 5),
        ("sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 4, 0;", 3),
        ("bfe.s32 %r0, 0xF80, 4, 8;", 0xFFFFFFF8),
        ("bfi.b32 %r0, 0xAB, -1, 8, 4;", 0xFFFFFBFF),
        ("prmt.b32 %r0, 0x11228344, 0x55667788, 0x9740;", 0xFF558844),
        ("lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x1A;", 0x1A),
        ("shf.r.clamp.b32 %r0, 1, 2, 40;", 2),
        ("clz.b32 %r1, 0; popc.b32 %r2, 7; add.s32 %r3, %r1, %r2; brev.b32 %r0, %r3;", 0xC4000000),
        ("min.f32 %r0, 0f00000000, 0f80000000;", 0x80000000),
        ("max.f32 %r0, 0f7FC00000, 0f3F800000;", 0x3F800000),
        ("max.NaN.f32 %r0, 0f7FC00000, 0f3F800000;", 0x7FFFFFFF),
        ("cvt.rzi.s32.f32 %r0, 0f7F800000;", 0x7FFFFFFF),
        ("{ .reg .b32 x; mov.b32 x, 1; { .reg .b32 x; mov.b32 x, 2; } mov.b32 %r0, x; }", 1),
        ("mov.b32 %r0, 1; T: .branchtargets A, B; brx.idx %r0, T; A: mov.b32 %r0, 7; B:", 1),
        ("mov.b32 %r0, 3; setp.eq.s32 %p1, 0, 1; nanosleep.u32 1; @%p1 mov.b32 %r0, 4;", 3),
        (
            "mov.b32 %r0, 0; mov.b32 %r1, 3;"
            "L: add.s32 %r0, %r0, %r1; nanosleep.u32 1; setp.lt.u32 %p1, %r0, 8; @%p1 bra L;",
            9,
        ),
    ],
)
def test_instruction(body: str, expected: int, numbers: Path, tmp_path: Path) -> None:
    source = translate(kernel(f"{body} st.global.u32 [0], %r0;"), "k.ptx") + HARNESS
    command = ["cc", f"-I{DOUBLE}", str(numbers), "-xc", "-", "-lm", "-o", str(tmp_path / "k")]
    subprocess.run(command, input=source, text=True, check=True)
    assert int(subprocess.check_output(tmp_path / "k", timeout=10), 16) == expected


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("shfl.sync.idx.b32 %r0, %r1, 0, 31, -1;", "line 4: shfl.sync.idx.b32: unknown opcode"),
        ("ld.global.nc.u32 %r0, [%r1];", "non-coherent"),
        ("add.sat.s32 %r0, %r1, %r2;", "unknown modifier .sat"),
        ("add.rz.f32 %r0, %r1, %r2;", "unknown modifier .rz"),
        ("ld.acquire.cluster.u32 %r0, [%r1];", "unknown form"),
        ("mov.u32 %r0, %smid;", "unknown operand %smid"),
        ("add.s32 %r0, %r1;", "wrong number of operands"),
        ("fence.proxy.alias; fence.proxy.async;", "fence.proxy.async: unknown form"),
        ("multimem.ld_reduce.min.v4.f16x2 {%r0, %r1, %r2, %r3}, [0];", "unknown form"),
        ("multimem.ld_reduce.add.acc::f32.v4.f32 {%r0, %r1, %r2, %r3}, [0];", "unknown modifier .acc::f32"),
        ("multimem.st.release.sys.v4.f32 [0], {%r0, %r1, %r2, %r3};", "unknown modifier .release"),
        ("bar.sync 1, 32;", "only barrier 0"),
        (".local .align 4 .b8 depot[8];", "unknown declaration"),
    ],
)
def test_refusal(body: str, words: str) -> None:
    with pytest.raises(TranslationError, match=words):
        translate(kernel(body), "k.ptx")


def test_a_fault_goes_only_where_it_is_told() -> None:
    release, relaxed = "st.release.sys.u32 [%r1], 1;", "st.relaxed.sys.u32 [%r1], 1;"
    first = kernel(release, "first")
    text = first + kernel(release + release, "second")
    assert plant(text, "release", "second", 1) == kernel(release + relaxed, "second")
    with pytest.raises(LookupError):
        plant(text, "acquire")


def test_a_dropped_vote_keeps_its_result() -> None:
    assert plant("bar.sync 0;bar.red.and.pred %p1, 0, %p2;", "barrier") == "mov.pred %p1, %p2;"
