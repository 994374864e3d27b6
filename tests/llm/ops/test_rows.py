import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import metalcore as mc
from metalcore.llm import ops

# These are thin calls of arrays and `nn`, whose own tests run on every device.
pytestmark = pytest.mark.rarely("sanitizer", "metal")

SHAPES = [(1,), (33,), (3, 100), (2, 3, 24), (2, 4999)]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def test_rms_norm_matches_numpy_with_and_without_a_residual(device):
    for shape in SHAPES:
        x, residual, weight = normal(*shape), normal(*shape, seed=1), normal(shape[-1], seed=2)

        def expected(x, weight=weight):
            return x / np.sqrt((x.astype(np.float64) ** 2).mean(-1, keepdims=True) + 0.1) * weight

        on_device = mc.asarray(x, device=device)
        assert_allclose(ops.rms_norm(on_device, weight, 0.1).read(), expected(x), rtol=1e-5)
        normed, total = ops.add_rms_norm(on_device, residual, weight, 0.1)
        assert_array_equal(total.read(), x + residual)
        assert_allclose(normed.read(), expected(x + residual), rtol=1e-5)


def test_softmax_matches_numpy_and_never_overflows(device):
    for shape in SHAPES:
        x = 5 * normal(*shape) + 1000
        powers = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
        got = ops.softmax(mc.asarray(x, device=device)).read()
        assert_allclose(got, powers / powers.sum(-1, keepdims=True), rtol=1e-5)
    masked = np.array([[-np.inf] * 3, [0, -np.inf, 0]], np.float32)
    got = ops.softmax(mc.asarray(masked, device=device)).read()
    assert_array_equal(got, [[0, 0, 0], [0.5, 0, 0.5]])


def test_argmax_takes_the_first_largest_and_ignores_nan(device):
    for shape in SHAPES:
        x = normal(*shape).round() - 9
        x[..., 1::7] = np.nan
        assert_array_equal(ops.argmax(mc.asarray(x, device=device)).read(), np.nanargmax(x, -1))
    x = np.array([[np.nan, 3, np.nan, 5], [np.nan] * 4], np.float32)
    assert ops.argmax(mc.asarray(x, device=device)).read().tolist() == [3, 0]


def test_elementwise_steps_match_numpy(device):
    a, b = 4 * normal(3, 37), normal(3, 37, seed=1)
    a[0, :3] = -200, 200, 0
    x = mc.asarray(a, device=device)
    assert_allclose(ops.swiglu(x, b).read(), a / (1 + np.exp(-np.float64(a))) * b, 1e-5, 1e-30)
    assert_array_equal(ops.add(x, b).read(), a + b)
    assert_array_equal(ops.multiply(x, b).read(), a * b)
    assert_array_equal(ops.to_half(x).read(), a.astype(np.float16), strict=True)


@pytest.mark.parametrize("count", [3, pytest.param(4, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("gated", [False, True])
def test_convolution_gives_the_same_in_any_pieces(device, gated, count):
    x, taps = normal(9, 3 * 37 if gated else 37), normal(37, count, seed=1)
    b, c, u = np.split(x, 3, axis=1) if gated else (1, 1, x)
    expected = c * np.stack(
        [np.convolve(u, k[::-1])[:9] for u, k in zip((b * u).T, taps, strict=True)], 1
    )

    convolve = ops.gated_short_conv if gated else ops.short_conv
    state = mc.asarray(np.zeros((count - 1, 37), np.float32), device=device)
    pieces = [convolve(x[at], taps, state).read() for at in (0, slice(1, 7), slice(7, 8), 8)]
    assert_allclose(np.vstack(pieces), expected, atol=1e-5)
    assert_array_equal(state.read(), (b * u)[1 - count :])


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ops.rms_norm(normal(4), normal(5)), ValueError, r"rms_norm: expected shape \[4\]"),
        (lambda: ops.softmax(normal(2, 0)), ValueError, "last axis that is not empty"),
        (lambda: ops.argmax([1.0]), TypeError, "an array for x, got list"),
        (lambda: ops.swiglu(normal(3), normal(4)), ValueError, r"\[3\] for up, got \[4\]"),
        (lambda: ops.short_conv(normal(4), normal(4, 3), normal(2, 4)), TypeError, "in place"),
        (lambda: ops.short_conv(normal(4), normal(4, 99), normal(2, 4)), ValueError, "16 taps"),
    ],
)
def test_bad_arguments_are_named(device, call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.devices("sanitizer")
def test_arrays_on_two_devices_are_refused(device):
    with pytest.raises(ValueError, match="add: expected arguments on one device"):
        ops.add(mc.asarray(normal(3), device=device), mc.asarray(normal(3), device="null"))
