"""Elementwise work inside a matrix product's kernel, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import metalcore as mc
from harness.devices import dispatches, posing
from metalcore import nn


def whole(*shape, dtype="f4"):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


def layer(xp, a, b, c):
    return xp.maximum(a @ b + c, 0)


def both(xp, a, b, c):
    product = a @ b
    return product, product > c


def check(device, function, hosts, most):
    arrays = [mc.asarray(host, device=device) for host in hosts]
    assert len(mc.explain(function, mc, *arrays).kernels) == most
    got, want = function(mc, *arrays), function(np, *hosts)
    for ours, theirs in zip(got, want, strict=True) if type(got) is tuple else [(got, want)]:
        np.testing.assert_array_equal(ours.read(), theirs, strict=True)


def test_a_layer_is_one_dispatch(device):
    hosts = whole(70, 24), whole(24, 32), whole(32)
    check(device, layer, hosts, 1)
    arrays = [mc.asarray(host, device=device) for host in hosts]
    assert dispatches(device, lambda: layer(mc, *arrays)) == 1


A, B = whole(70, 24), whole(24, 32)
CASES = {
    "few columns": (layer, [whole(50, 40), whole(40, 3), whole(3)], 1),
    "a split sum": (layer, [whole(8, 20000), whole(20000, 32), whole(32)], 1),
    "batches": (layer, [whole(3, 70, 24), whole(3, 24, 32), whole(32)], 1),
    "two results": (both, [A, B, whole(70, 32)], 1),
    "slices": (lambda xp, a, b, c: a @ b * c[3] - c[16:48], [A, B, whole(64)], 1),
    "a slice off its run": (lambda xp, a, b, c: a @ b + c[1:33], [A, B, whole(64)], 2),
    "a vector down the rows": (layer, [A, B, whole(70, 1)], 2),
    "a transposed result": (lambda xp, a, b: (a @ b).T + 1, [A, B], 2),
}


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("case", CASES)
def test_what_an_epilogue_reads(device, case):
    check(device, *CASES[case])


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", [np.float32, np.float16], ids=str)
@pytest.mark.parametrize("case", CASES)
def test_the_engines_of_a_gpu(device, case, dtype):
    function, hosts, most = CASES[case]
    on = posing(device, ["gpu"]) if device.driver == "cpu" else device
    check(on, function, [host.astype(dtype) for host in hosts], most)


@pytest.mark.devices("cpu", "cuda")
def test_a_product_in_an_epilogue_rounds_before_the_next_sum(device):
    c = np.random.default_rng(0).standard_normal(32, np.float32)
    check(device, lambda xp, a, b, c: a @ b * 0.3 + c, [A, B, c], 1)


@pytest.mark.devices("cpu", "cuda")
def test_short_floats_round_where_they_are_written(device):
    dtype = ml_dtypes.bfloat16
    hosts = [x.astype(dtype) for x in (9 * A, 7 * B, whole(32) + 0.5)]
    a, b, c = (mc.asarray(host, device=device) for host in hosts)
    sums, bias = 63 * A @ B, hosts[2].astype("f4")
    once, twice = (x.astype(dtype) for x in (sums + bias, sums.astype(dtype).astype("f4") + bias))
    assert (once != twice).any()
    np.testing.assert_array_equal(nn.linear(a, b.T, c).read(), once)
    np.testing.assert_array_equal((a @ b + c).read(), twice)


@pytest.mark.devices("cpu")
def test_library_primitives_run_under_a_pure_jit(device):
    calls = []

    def network(x, w):
        calls.append(None)
        y = nn.max_pool2d(nn.conv2d(x, w, padding=1), 2)
        y = nn.scaled_dot_product_attention(y, y, y)
        return mc.sort(mc.fft.rfft(y @ y.mT).real)

    pure, w = mc.jit(network, pure=True), mc.asarray(whole(2, 3, 3, 3), device=device)
    inputs = [mc.asarray(whole(1, 3, 16, 16) + n, device=device) for n in range(3)]
    got = [pure(x, w).read() for x in inputs]
    assert len(calls) == 1
    np.testing.assert_array_equal(got[2], network(inputs[2], w).read())
