"""Operands for testing arithmetic, and kernels that apply one of many expressions to them."""

import itertools

import numpy as np

EMULATED = {"METALCORE_EMULATE_FLOAT64": 1}


class Expressions:
    """One kernel for a table of MSL expressions of `a`, `b` and `c`, so that it compiles once."""

    def __init__(self, device, operand, expressions, defines=None, result=None):
        self.device, self.names = device, list(expressions)
        cases = "\n".join(
            f"case {i}: out[i] = {text}; break;" for i, text in enumerate(expressions.values())
        )
        source = f"""
            #include <metalcore/math.h>
            using metalcore::bits_of;
            using metalcore::complex;
            using metalcore::f64;
            namespace math = metalcore::math;
            using T = {operand};
            kernel void apply(device const T* as, device const T* bs, device const T* cs,
                              device {result or operand}* out, constant int& which,
                              uint i [[thread_position_in_grid]]) {{
              const T a = as[i], b = bs[i], c = cs[i];
              switch (which) {{ {cases} }}
            }}"""
        self.kernel = device.compile(source, defines=defines)["apply"]

    def __call__(self, name, *operands, dtype=None):
        buffers = [self.device.buffer(x).view(None) for x in operands]
        out = self.device.empty(len(operands[0]), dtype or operands[0].dtype)
        arguments = (buffers * 3)[:3]
        self.kernel(*arguments, out.view(None), self.names.index(name), grid=len(operands[0]))
        return out.numpy()


def edges(dtype=np.float64):
    """Zeros, infinities, NaN, the ends of the subnormal and normal ranges, and their neighbours."""
    info = np.finfo(dtype)
    marks = [info.smallest_subnormal, info.tiny, info.eps / 2, info.eps, 0.5, 1, 1.5, 2, 2.5, 3]
    marks += [np.sqrt(info.tiny), np.sqrt(info.max), 1 / info.eps, 2 / info.eps, info.max / 2]
    marks = np.array([*marks, info.max], dtype)
    with np.errstate(all="ignore"):
        near = [np.nextafter(marks, dtype(0)), marks, np.nextafter(marks, dtype(np.inf))]
    sizes = np.unique(np.concatenate(near))
    return np.concatenate([sizes, -sizes, [dtype(np.nan)]])


def every_choice(values, arity):
    return list(np.array(list(itertools.product(values, repeat=arity)), values.dtype).T.copy())


def hard_doubles(rng, count, exponents):
    """With these exponent fields. Most have runs of equal bits, which make ties and long carries."""
    fraction = rng.integers(0, 2**52, count, np.uint64)
    run = (1 << rng.integers(0, 53, count, np.uint64)) - (
        1 << rng.integers(0, 53, count, np.uint64)
    )
    low = (1 << rng.integers(0, 53, count, np.uint64)) - 1
    kinds = [fraction, run, fraction & ~low, fraction | low, fraction & low]
    fraction = np.choose(rng.integers(0, len(kinds), count), kinds) & (2**52 - 1)
    sign = rng.integers(0, 2, count, np.uint64) << 63
    return (sign | np.clip(exponents, 0, 2046).astype(np.uint64) << 52 | fraction).view(np.float64)


def assert_same_bits(got, expected, *operands):
    """Any NaN stands for any other."""
    unsigned = f"u{got.itemsize}"
    with np.errstate(invalid="ignore"):
        wrong = (got.view(unsigned) != expected.view(unsigned)) & (
            (got == got) | (expected == expected)
        )
    rows = [[x[i] for x in (*operands, got, expected)] for i in np.flatnonzero(wrong)[:5]]
    assert not rows, f"{wrong.sum()} wrong; operands, result and expected: {rows}"


def ulps(got, exact):
    """The error of each result; infinite where a NaN, an infinity or a zero's sign is wrong."""
    with np.errstate(all="ignore"):
        rounded = exact.astype(got.dtype)
        below_max = np.nextafter(np.finfo(got.dtype).max, got.dtype.type(0))
        error = np.abs(got - exact) / np.spacing(np.minimum(np.abs(rounded), below_max))
    error = np.where(np.isfinite(rounded), error, np.where(got == rounded, 0, np.inf))
    error = np.where(np.isnan(error) | (np.signbit(got) != np.signbit(rounded)), np.inf, error)
    return np.where(np.isnan(got) & np.isnan(rounded), 0, error).astype(np.float64)
