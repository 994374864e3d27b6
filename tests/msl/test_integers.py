"""The integer functions, against their definitions in Python's unbounded integers."""

import itertools

import numpy as np
import pytest

TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "long": "i8",
    "ulong": "u8",
}
SAMPLED = ("char", "ushort2", "int", "ulong")


def definitions(info):
    width = info.bits

    def bits(x):
        return format(x % 2**width, f"0{width}b")

    def saturated(x):
        return min(max(x, info.min), info.max)

    def quotient(x, y):
        return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)

    def field(x):
        value = x >> 2 & 31
        return value - 32 if info.min and value > 15 else value

    return {
        "abs(x)": lambda x, y, z: abs(x),
        "absdiff(x, y)": lambda x, y, z: abs(x - y),
        "addsat(x, y)": lambda x, y, z: saturated(x + y),
        "subsat(x, y)": lambda x, y, z: saturated(x - y),
        "madsat(x, y, z)": lambda x, y, z: saturated(x * y + z),
        "hadd(x, y)": lambda x, y, z: (x + y) >> 1,
        "rhadd(x, y)": lambda x, y, z: (x + y + 1) >> 1,
        "mulhi(x, y)": lambda x, y, z: x * y >> width,
        "madhi(x, y, z)": lambda x, y, z: (x * y >> width) + z,
        "clz(x)": lambda x, y, z: width - len(bits(x).lstrip("0")),
        "ctz(x)": lambda x, y, z: width - len(bits(x).rstrip("0")),
        "popcount(x)": lambda x, y, z: bits(x).count("1"),
        "reverse_bits(x)": lambda x, y, z: int(bits(x)[::-1], 2),
        "rotate(x, y)": lambda x, y, z: int((2 * bits(x))[y % width :][:width], 2),
        "extract_bits(x, 2, 5)": lambda x, y, z: field(x),
        "insert_bits(x, y, 2, 5)": lambda x, y, z: x & ~124 | y << 2 & 124,
        "max(x, y)": lambda x, y, z: max(x, y),
        "min3(x, y, z)": min,
        "median3(x, y, z)": lambda *all: sorted(all)[1],
        "select(x, y, x < z)": lambda x, y, z: y if x < z else x,
        "(x >> 1) / (y | 1)": lambda x, y, z: quotient(x >> 1, y | 1),
        "(x >> 1) % (y | 1)": lambda x, y, z: (x >> 1) - quotient(x >> 1, y | 1) * (y | 1),
    }


@pytest.mark.parametrize(
    "kind",
    [*SAMPLED, *(pytest.param(k, marks=pytest.mark.exhaustive) for k in TYPES if k not in SAMPLED)],
)
def test_functions_follow_their_definitions(expect, kind):
    dtype = np.dtype(TYPES[kind.rstrip("2")])
    info = np.iinfo(dtype)
    edges = [
        info.min,
        info.min + 1,
        0,
        1,
        info.max // 2,
        info.max - 1,
        info.max,
        -1 if info.min else 2,
    ]
    random = np.random.default_rng(0).integers(info.min, info.max, (200, 3), dtype)
    rows = [*itertools.product(edges, repeat=3), *random.tolist()]
    shape = (-1, 2) if kind.endswith("2") else -1
    table = {
        expression: np.array([f(*row) % 2**info.bits for row in rows], np.uint64).reshape(shape)
        for expression, f in definitions(info).items()
    }
    x, y, z = (column.reshape(shape) for column in np.array(rows, dtype).T)
    expect(table, kind, x=x, y=y, z=z)


def test_a_shift_counts_modulo_the_width(expect):
    n = np.arange(130, dtype=np.uint32)
    x = np.full(130, 0x80000003, np.uint32)
    table = {
        "x << n": x << n % 32,
        "x >> n + 1": x >> (n + 1) % 32,
        "int(x) >> n": x.view(np.int32) >> (n % 32).astype(np.int32),
        "ulong(x) << n >> 32": x.astype(np.uint64) << (n % 64).astype(np.uint64) >> np.uint64(32),
        "uchar(x) << n": np.uint32(3) << n % 32,
        "(uchar2(x) << uchar2(n)).y": np.uint8(3) << (n % 8).astype(np.uint8),
        "(uint2(x) >> n).y": x >> n % 32,
    }
    expect(table, "uint", x=x, n=n)


def test_dividing_by_zero_does_not_trap(expect):
    x = np.arange(-4, 5, dtype=np.int32)
    table = {
        "select(12 / x, 7, x == 0)": [-3, -4, -6, -12, 7, 12, 6, 4, 3],
        "mad24(x, 3, 1)": 3 * x + 1,
    }
    expect(table, "int", x=x)
