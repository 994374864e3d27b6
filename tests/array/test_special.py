"""`metalcore.special` against SciPy."""

import math

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import assert_within, eps

special = pytest.importorskip("scipy.special")

EDGES = [0, np.inf, -np.inf, np.nan, 1, 2, -1, -3, 1e-20]
WIDE = np.concatenate([np.linspace(-30.025, 29.975, 1201), np.geomspace(1e-6, 80, 200), EDGES])
UNIT = np.concatenate([np.linspace(-1, 1, 401), 1 - np.geomspace(1e-15, 1, 60), WIDE])
# The inputs, the error in epsilons, and the size below which the error is absolute.
CASES = {
    "erf": (WIDE, 4, 0),
    "erfc": (WIDE[np.abs(WIDE) < 6], 32, 0),
    "erfinv": (UNIT, 16, 0),
    "gamma": (WIDE, 128, 1e-30),
    "gammaln": (WIDE, 64, 1),
    "digamma": (WIDE, 256, 1),
    "i0": (WIDE, 32, 0),
    "i1": (WIDE, 32, 0),
    "j0": (WIDE, 16, 1),
    "j1": (WIDE, 16, 1),
    "expit": (WIDE, 4, 0),
    "logit": (UNIT, 8, 0),
    "ndtr": (WIDE[np.abs(WIDE) < 6], 64, 0),
}


def check(device, name, dtype):
    inputs, epsilons, floor = CASES[name]
    x = inputs.astype(dtype)
    got, bound = getattr(mc.special, name)(mc.asarray(x, device=device)), epsilons * eps(dtype)
    with np.errstate(over="ignore"):
        expected = getattr(special, name)(x.astype("f8")).astype(dtype)
    assert_within(got, expected, rtol=bound, atol=bound * floor)


@pytest.mark.parametrize("name", ["erfinv", "gammaln"])
def test_each_driver_agrees_with_scipy(device, name):
    check(device, name, "f4")


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", CASES)
def test_values_agree_with_scipy(device, name, dtype):
    check(device, name, dtype)


@pytest.mark.devices("cpu")
def test_the_far_tail_of_erfc_keeps_its_digits(device):
    x = np.linspace(6, 26, 50)
    np.testing.assert_allclose(
        mc.special.erfc(mc.asarray(x, device=device)), special.erfc(x), 1e-12
    )


@pytest.mark.devices("cpu")
def test_logsumexp_and_xlogy_at_their_edges(device):
    a = np.array([[1000, 1001, -np.inf], [-np.inf] * 3, [np.inf, 0, 1], [-2, 0.5, 3]])
    x, b = mc.asarray(a, device=device), np.array([1, -2, 0.5])
    np.testing.assert_allclose(mc.special.logsumexp(x, 1), special.logsumexp(a, 1))
    signed = mc.special.logsumexp(x[::3], 1, b, return_sign=True)
    np.testing.assert_allclose(
        [v.read() for v in signed], special.logsumexp(a[::3], 1, b, return_sign=True)
    )
    p, q = np.array([0, 0, 0, 2, 2.0]), np.array([0, np.nan, np.inf, 0, 3])
    np.testing.assert_allclose(
        mc.special.xlogy(mc.asarray(p, device=device), q), special.xlogy(p, q)
    )


@pytest.mark.devices("cpu")
def test_scipys_functions_run_on_the_device_or_say_how_to_run(device):
    x = mc.asarray([1.0, 5, 21], device=device)
    assert special.gamma(x).read().tolist() == [1, 24, math.factorial(20)]
    with pytest.raises(TypeError, match=r"jv: .*x\.read\(\)"):
        special.jv(2, x)


@pytest.mark.exhaustive
@pytest.mark.devices("cpu")
@pytest.mark.parametrize("name", CASES)
def test_derivatives_agree_with_differences_of_scipys_values(device, name):
    x, theirs = np.linspace(0.1, 0.9, 5), getattr(special, name)
    got = mc.grad(lambda x: getattr(mc.special, name)(x).sum())(mc.asarray(x, device=device))
    assert_within(got, (theirs(x + 1e-6) - theirs(x - 1e-6)) / 2e-6, 1e-7)
