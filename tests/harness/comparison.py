"""Results against an oracle's. Every comparison but that of bits is `assert_within`."""

import ml_dtypes
import numpy as np

import metalcore as mc
from metalcore.transforms.trees import flatten


def host(x):
    """An array of ours, of NumPy's or of PyTorch's, as NumPy's."""
    if hasattr(x, "resolve_conj"):
        x = x.detach().resolve_conj().resolve_neg().cpu()
        short = str(x.dtype) == "torch.bfloat16"
        return x.float().numpy().astype(ml_dtypes.bfloat16) if short else x.numpy()
    return x.read() if isinstance(x, mc.Array) else np.asarray(x)


def eps(dtype):
    return 0.0 if np.dtype(dtype).kind in "biu" else float(ml_dtypes.finfo(np.dtype(dtype)).eps)


def assert_within(got, expected, share=0, *, floor=0, rtol=0, atol=0, dtype=None, context=""):
    """Asserts equal shapes, dtypes and integers, and floats within a bound of the expected ones.

    The bound is `share` of the largest finite value or of `floor`, plus `rtol` of each value, plus
    `atol`. `dtype` is the result's, where the oracle worked in another. Both may be nested.
    """
    if isinstance(got, tuple | list | dict):
        got, expected = flatten(got)[0], flatten(expected)[0]
        mc.eval(*(x for x in got if isinstance(x, mc.Array)))
        bounds = {"floor": floor, "rtol": rtol, "atol": atol, "dtype": dtype}
        for number, pair in enumerate(zip(got, expected, strict=True)):
            assert_within(*pair, share, **bounds, context=f"{context} {number}")
        return
    got, expected = host(got), host(expected)
    assert (got.shape, got.dtype) == (expected.shape, np.dtype(dtype or expected.dtype)), context
    if got.dtype.kind in "biu":
        np.testing.assert_array_equal(got, expected, str(context))
        return
    with np.errstate(all="ignore"):
        got, expected = (x.astype("c16" if x.dtype.kind == "c" else "f8") for x in (got, expected))
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=floor) if share else 0
        np.testing.assert_allclose(got, expected, rtol, atol + share * largest, True, str(context))


def same(array, expected, ulps=0, context=""):
    """An array of ours with equal values, or each within this many roundings."""
    assert isinstance(array, mc.Array), context
    bound = ulps * eps(array.dtype)
    assert_within(array, expected, rtol=bound, atol=bound / 8, context=context)


def assert_close(got, expected, dtype=None, slack=None):
    """For sums: within one rounding, and `slack` roundings of the largest value.

    The default suits short sums, which 16-bit floats work in float32.
    """
    unit = eps(dtype or flatten(got)[0][0].dtype)
    share = 32 * min(unit, 2**-23) if slack is None else slack * unit
    assert_within(got, expected, share, rtol=unit, dtype=dtype)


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
