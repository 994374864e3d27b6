"""Small random MSL programs, each with what it must compute.

The model runs the 32 lanes of one SIMD group in step under a mask, as a GPU does. It evaluates from
left to right, shifts modulo 32, and saturates a float that becomes an integer.
"""

import math
import random

import numpy as np

LANES = 32
REALS = np.array(
    [0.75, -0.75, -1.5, 127.9, 128, -129, 255.5, 300, 32768, -40000, 70000, 2**31, -(2**31) - 256,
     2**32, 3e9, 1e19, -1e19, 2**63, np.inf, -np.inf, np.nan, 16777215, 42],
    np.float32,
)  # fmt: skip
INTEGERS = {
    "char": np.int8, "uchar": np.uint8, "short": np.int16, "ushort": np.uint16,
    "int": np.int32, "uint": np.uint32, "long": np.int64, "ulong": np.uint64,
}  # fmt: skip
BINARY = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "^": np.bitwise_xor, "|": np.bitwise_or,
    "<": np.less, "!=": np.not_equal,
}  # fmt: skip
PRELUDE = """#include <metal_stdlib>
using namespace metal;
uint next(thread uint& s) { s = s * 5 + 1; return s; }
uint blend(uint x, uint y, uint z) { return x * 7 + y * 3 + z; }
struct Box {
  uint v;
  Box(uint x) : v(x) {}
  Box(uint x, uint y) : v(x * 9 + y) {}
  Box operator-(Box other) const { return Box(v - other.v); }
  uint with(uint x, uint y) const { return v + x * 11 + y; }
};
uint total(uint x) { return simd_sum(x); }
uint twice(uint x) { if (x & 1) x = simd_max(x); return simd_sum(x); }
struct Sum { uint v; };
uint operator%(Sum x, uint y) { return simd_sum(x.v + y); }
struct Highest { uint operator()(uint x) const { return simd_max(x); } };
template <class F> uint apply(F f, uint x) { return f(x); }
template <class T> T narrowed(float x) { return x; }
""" + "".join(f"{kind} as_{kind}({kind} x) {{ return x; }}\n" for kind in INTEGERS)
CONVERSIONS = (
    "{T}({x})", "({T}){x}", "static_cast<{T}>({x})", "narrowed<{T}>({x})", "as_{T}({x})",
    "{T}2(float2({x})).y", "{T}3(0, {x}, 1).y",
)  # fmt: skip


def _words(values):
    return np.broadcast_to(values, LANES).astype(np.uint32)


def _saturated(real, dtype):
    """The sum of the two halves of the value, widened to 64 bits."""
    limits = np.iinfo(dtype)
    value = 0 if math.isnan(real) else int(max(min(float(real), limits.max), limits.min))
    return (value + (value >> 32)) % 2**32


def _sum(x, mask):
    return _words(x[mask].sum(dtype=np.uint32))


def _highest(x, mask):
    return _words(x[mask].max(initial=0))


def _twice(x, mask):
    odd = mask & (x & 1 == 1)
    return _sum(np.where(odd, _highest(x, odd), x), mask)


def _ballot(x, mask):
    return _words(sum(1 << lane for lane in range(LANES) if mask[lane] and x[lane] & 1))


ACROSS_LANES = {
    "simd_sum({})": _sum,
    "simd_max({})": _highest,
    "simd_prefix_inclusive_sum({})": lambda x, mask: np.cumsum(x * mask, dtype=np.uint32),
    "uint((simd_vote::vote_t)simd_ballot({} & 1))": _ballot,
    "total({})": _sum,
    "twice({})": _twice,
}
INDIRECT = {
    "(Sum{{{}}} % 0u)": _sum,
    "Highest()({})": _highest,
    "apply(Highest(), {})": _highest,
    "apply([](uint v) {{ return v & 1 ? simd_sum(v) : simd_max(v); }}, {})": lambda x, mask: (
        np.where(x & 1, _sum(x, mask & (x & 1 == 1)), _highest(x, mask & (x & 1 == 0)))
    ),
}
COMPOSED = {
    "blend({}, {}, {})": lambda x, y, z: x * 7 + y * 3 + z,
    "Box({}, {}).v": lambda x, y: x * 9 + y,
    "(Box({}) - Box({})).v": lambda x, y: x - y,
    "Box(3).with({}, {})": lambda x, y: 3 + x * 11 + y,
    "(uint2({}, {}) - uint2({}, {})).hi": lambda _, y, __, w: y - w,
    "uint4({}, 1, {}, {}).even.y": lambda _, z, __: z,
    "min({}, {})": np.minimum,
    "select({}, {}, {} > 9u)": lambda x, y, z: np.where(z > 9, y, x),
    "uint(half({} & 15) - half({} & 15) + 16)": lambda x, y: (x & 15) + 16 - (y & 15),
}


class Generator:
    """Each method gives text, and a function of the variables and the mask that models it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.across_lanes = ACROSS_LANES | (INDIRECT if seed % 2 else {})

    def expression(self, depth):
        if depth <= 0:
            return self.random.choice([self.value, self.effect])()
        kinds = [self.binary, self.composed, self.shift, self.conversion, self.choice, self.across]
        return self.random.choices(kinds, [3, 3, 1, 1, 3, 3])[0](depth - self.random.randint(1, 2))

    def value(self):
        name = self.random.choice(["a", "b", "t", f"{self.random.randrange(99)}u"])
        return name, lambda state, _: state[name] if name in state else _words(int(name[:-1]))

    def effect(self):
        name = self.random.choice("ab")
        form, step, gives_old = self.random.choice(
            [
                ("next({})", lambda x: x * 5 + 1, False),
                ("{}++", lambda x: x + 1, True),
                ("(--{})", lambda x: x - 1, False),
                ("({} += 3)", lambda x: x + 3, False),
            ]
        )

        def run(state, mask):
            old = state[name]
            state[name] = np.where(mask, step(old), old)
            return old if gives_old else state[name]

        return form.format(name), run

    def applied(self, form, function, depth, count):
        texts, runs = zip(*(self.expression(depth) for _ in range(count)), strict=True)
        return form.format(*texts), lambda state, mask: _words(
            function(*[run(state, mask) for run in runs])
        )

    def binary(self, depth):
        sign, function = self.random.choice(list(BINARY.items()))
        return self.applied(f"uint({{}} {sign} {{}})", function, depth, 2)

    def composed(self, depth):
        form, function = self.random.choice(list(COMPOSED.items()))
        return self.applied(form, function, depth, form.count("{}"))

    def shift(self, depth):
        sign, function = self.random.choice([("<<", np.left_shift), (">>", np.right_shift)])
        if self.random.random() < 0.5:
            return self.applied(f"({{}} {sign} {{}})", lambda x, n: function(x, n % 32), depth, 2)
        n = self.random.randrange(70)
        return self.applied(f"({{}} {sign} {n})", lambda x: function(x, n % 32), depth, 1)

    def conversion(self, depth):
        kind, dtype = self.random.choice(list(INTEGERS.items()))
        cast = self.random.choice(CONVERSIONS).format(T=kind, x=f"reals[{{}} % {len(REALS)}]")
        table = np.array([_saturated(real, dtype) for real in REALS])
        return self.applied(f"folded({cast})", lambda n: table[n % len(REALS)], depth, 1)

    def condition(self, depth):
        text, run = self.expression(depth)
        bit = 1 << self.random.randrange(3)
        return (
            f"(({text} + t) & {bit})",
            lambda state, mask: (run(state, mask) + state["t"]) & bit != 0,
        )

    def choice(self, depth):
        (test, holds), (first, one), (second, other) = (
            self.condition(depth - 1),
            self.expression(depth),
            self.expression(depth),
        )
        form = self.random.choice(["?:", "?:", "&&", "||"])

        def run(state, mask):
            taken = holds(state, mask)
            if form == "&&":
                return _words(taken & (one(state, mask & taken) != 0))
            if form == "||":
                return _words(taken | (one(state, mask & ~taken) != 0))
            return np.where(taken, one(state, mask & taken), other(state, mask & ~taken))

        text = f"({test} ? {first} : {second})" if form == "?:" else f"uint({test} {form} {first})"
        return text, run

    def across(self, depth):
        form, function = self.random.choice(list(self.across_lanes.items()))
        text, run = self.expression(depth)
        return form.format(text), lambda state, mask: function(run(state, mask), mask)

    def statement(self, depth):
        kind = self.random.choice(["assign", "assign", "if", "for"]) if depth else "assign"
        if kind == "assign":
            text, value = self.expression(3)

            def assign(state, mask):
                state["r"] = np.where(mask, state["r"] * 31 + value(state, mask), state["r"])

            return f"r = r * 31 + {text};", assign
        first, one = self.statement(depth - 1)
        if kind == "for":

            def loop(state, mask):
                for turn in range(2):
                    one(state, mask & (turn < state["t"] % 3))

            return f"for (uint n = 0; n < t % 3; ++n) {{ {first} }}", loop
        (test, holds), (second, other) = self.condition(1), self.statement(depth - 1)

        def branch(state, mask):
            taken = holds(state, mask)
            one(state, mask & taken)
            other(state, mask & ~taken)

        return f"if {test} {{ {first} }} else {{ {second} }}", branch


def program(seed, cases):
    """A source whose kernel `k(out, reals)` runs on 32 threads, its cases, and the right `out`."""
    generator = Generator(seed)
    lanes = np.arange(LANES, dtype=np.uint32)
    source = PRELUDE + "uint folded(long x) { return uint(x) + uint(x >> 32); }\n"
    texts, expected = [], []
    for case in range(cases):
        text, run = generator.statement(2)
        state = {"t": lanes, "a": lanes + 1, "b": lanes * 3, "r": lanes * 0}
        run(state, np.ones(LANES, bool))
        source += (
            f"uint case{case}(device const float* reals, uint t) {{\n"
            f"  uint a = t + 1, b = t * 3, r = 0;\n  {text}\n  return r ^ a * 17 ^ b * 19;\n}}\n"
        )
        texts.append(text)
        expected.append(state["r"] ^ state["a"] * 17 ^ state["b"] * 19)
    calls = "".join(f"  out[{case * LANES} + t] = case{case}(reals, t);\n" for case in range(cases))
    source += (
        "kernel void k(device uint* out, device const float* reals,"
        f" uint t [[thread_position_in_grid]]) {{\n{calls}}}\n"
    )
    return source, texts, np.array(expected)
