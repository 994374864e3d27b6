"""Host data for tests of arrays, and comparison with NumPy."""

import ml_dtypes
import numpy as np

import metalcore as mc

bfloat16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{width}") for kind in "iu" for width in (1, 2, 4, 8)]
FLOATS = [np.dtype("f2"), bfloat16, np.dtype("f4"), np.dtype("f8")]
COMPLEX = [np.dtype("c8"), np.dtype("c16")]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS, *COMPLEX]


def values(rng, shape, dtype, edges=False):
    """Random values; with `edges`, a quarter are zeros, extremes, infinities or NaNs."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        return np.asarray(rng.normal(size=shape) + 1j * rng.normal(size=shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        plain = rng.integers(max(info.min, -9), 10, shape, dtype)
        special = np.array([0, 1, info.max, info.min, info.max - 1, info.bits], dtype)
    else:
        plain = np.asarray(2 * rng.normal(size=shape), dtype)
        special = np.array([0, -0.0, 1, -1, 0.5, 2.5, np.inf, -np.inf, np.nan], dtype)
    return np.where(rng.random(shape) < 0.25 * edges, rng.choice(special, shape), plain)


def random_shape(rng, most=4, longest=6):
    return tuple(map(int, rng.integers(1, longest + 1, rng.integers(most + 1))))


def strided(rng, host, device):
    """`host` on the device, as a view with its axes permuted, stepped and reversed."""
    order = rng.permutation(host.ndim)
    steps = [int(step) for step in rng.choice([1, 1, 2, -1, -3], host.ndim)]
    moved = host.transpose(order)
    key = (*(slice(None, None, step) for step in steps), ...)
    whole = np.zeros(
        [n * abs(step) for n, step in zip(moved.shape, steps, strict=True)], host.dtype
    )
    whole[key] = moved
    return mc.asarray(whole, device=device)[key].transpose(np.argsort(order))


def same(array, expected, ulps=0, context=""):
    """Asserts an equal shape and dtype, and values that are equal or this close."""
    expected = np.asarray(expected)
    assert isinstance(array, mc.Array), context
    assert (array.shape, array.dtype) == (expected.shape, expected.dtype), context
    got = array.read()
    if expected.dtype.kind in "biu":
        return np.testing.assert_array_equal(got, expected, str(context))
    info = ml_dtypes.finfo(expected.dtype)
    wide = np.result_type(np.float32 if expected.dtype == bfloat16 else expected.dtype, np.float64)
    tolerance = ulps * float(info.eps)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            got.astype(wide), expected.astype(wide), tolerance, tolerance / 8, err_msg=str(context)
        )


def dispatches(device, work):
    """How many commands `work` queues, with what it defers."""
    device.synchronize()
    before = device.counters().commands
    result = work()
    device.synchronize()
    del result
    return device.counters().commands - before
