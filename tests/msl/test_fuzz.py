"""Mutated shaders end in a result or a CompileError: never a crash, a hang or another exception.

The work is done by a child, `python test_fuzz.py STAGE FIRST COUNT`, which prints each seed before
it tries it. With a count of 1 it prints the mutant too.
"""

import faulthandler
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from metalcore import CompileError
from metalcore._core import Source
from metalcore.check import check

SECONDS_FOR_ONE = 60
SEEDS = [
    b"""#include <metal_stdlib>
using namespace metal;
#define JOIN(a, b) a##b
#define CALL(f, ...) f(0 __VA_OPT__(,) __VA_ARGS__)
#define NAME(T) "sum_" #T
#if defined(__METAL__) && __has_include(<metal_stdlib>) && (1 << 2) / 2 ? 'a' : -1
#pragma METAL fp contract(off)
#elif 0
#error no
#endif
#line 20 "other.metal"
constant bool flag [[function_constant(0)]];
constant constexpr uint N = 4, table[2] = {1, 0x2u};
namespace ops { template <class T, int K = 2> struct Sum {
  static constant constexpr T zero = T(0);
  T operator()(T a, thread const T& b) const { return flag ? a + b : max(a, b); }
}; }
float load(device const float* p) { return *p; }
float load(threadgroup const float* p) { return as_type<float>(uint(p[1])); }
template <class T> [[max_total_threads_per_threadgroup(64)]] kernel void sum(
    device T* x [[buffer(0)]], constant float4& v [[buffer(1), function_constant(flag)]],
    threadgroup float* shared [[threadgroup(0)]], uint2 at [[thread_position_in_grid]]) {
  threadgroup T JOIN(ti, le)[N * 2], one;
  _Pragma("unroll") for (uint i = 0; i < N; ++i) tile[i] = ops::Sum<T>{}(x[i], 1.5h);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  float4 w = float4(v.xy, 1.0, load(shared)); w.zw += w.xx;
  switch (at.x) { case 1: { x[0] = CALL(clamp, 1, 2); break; } default: x[1] = simd_sum(w.x); }
  os_log_default.log("%d", at.y);
}
template [[host_name(NAME(float))]] kernel decltype(sum<float>) sum<float>;
typedef decltype(sum<half>) sum_t;
template [[host_name("sum_half")]] kernel sum_t sum<half>;
""",
    *(
        (Path(__file__).parents[2] / name).read_bytes()
        for name in ("examples/blur.metal", "tests/runtime/kernels.metal")
    ),
]
SPLICES = [
    *b'( ) [ ] { } < > [[ ]] ; , :: ... # ## " \' \\ /* */ // = ? : * & -> . R"( 0x 1e 08'.split(),
    *b"kernel template typename struct namespace operator decltype typedef using enum".split(),
    *b"device threadgroup constant thread auto 18446744073709551616 __VA_ARGS__".split(),
    *(b"\n#" + word + b" " for word in b"define if else endif include line pragma undef".split()),
    *(b"\n", b"\r", b"\\\n", b"\0", b"\xff", b"\xef\xbb\xbf", b"\xe8\xa1", b"\xc2\xa0"),
]


def mutant(seed):
    rng = random.Random(seed)
    pieces = re.findall(rb"\w+\s*|.", rng.choices(SEEDS, (4, 1, 1))[0], re.DOTALL)
    for _ in range(rng.choice((1, 1, 1, 2, 3, 8))):
        at, other = rng.randrange(len(pieces) + 1), rng.randrange(len(pieces) + 1)
        span = slice(at, at + rng.choice((1, 1, 1, 2, 5, 20)))
        match rng.randrange(16):
            case 0:
                del pieces[at:]
            case 1:
                pieces[span] = [rng.randbytes(rng.randint(1, 4))]
            case 2:
                pieces[span] *= rng.choice((2, 2, 3, 40, 300, 3000))
            case 3 | 4 | 5:
                del pieces[span]
            case 6 | 7 | 8:
                pieces[span] = pieces[other : other + rng.choice((1, 1, 4, 30))]
            case kind:
                pieces[at : at + kind % 2] = [rng.choice(SPLICES), b" "]
    return b"".join(pieces)


def front_end(text):
    """True if it lowers. Inlining is the Metal driver's stage, and lowering the other two's."""
    source = Source.from_text(text, {}, [])
    for stage in (source.inline_includes, source.lower):
        try:
            result = stage()
        except CompileError:
            result = None
    return bool(result)


def strict_check(text):
    found = check(text.decode(errors="replace") + "\n", version="3.2")
    assert all(diagnostic.line >= 0 and diagnostic.message for diagnostic in found)
    return not found


STAGES = {"front_end": (front_end, 2000, 100_000), "check": (strict_check, 60, 2000)}


@pytest.mark.parametrize("stage", STAGES)
def test_mutants_end_in_a_result_or_a_compile_error(stage, exhaustive):
    if stage == "check":
        pytest.importorskip("clang.cindex")
    attempt, few, many = STAGES[stage]
    assert attempt(SEEDS[0])
    count = many if exhaustive else few
    command = [sys.executable, __file__, stage, "0", str(count)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    last = result.stdout.splitlines()[-1:]
    assert result.returncode == 0, f"seed {last}:\n{result.stderr}"
    # Both outcomes must be common, or the mutations are too mild or too wild to test anything.
    assert 0.02 < int(last[0].removesuffix(" passed")) / count < 0.98


if __name__ == "__main__":
    first, count = map(int, sys.argv[2:])
    passed = 0
    faulthandler.enable()
    for seed in range(first, first + count):
        print(mutant(seed).decode(errors="replace") if count == 1 else seed, flush=True)
        faulthandler.dump_traceback_later(SECONDS_FOR_ONE, exit=True)
        passed += STAGES[sys.argv[1]][0](mutant(seed))
    print(passed, "passed")
