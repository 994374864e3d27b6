"""Each template, at sizes where it takes its tuned form, against NumPy."""

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import same
from harness.devices import dispatches
from metalcore import check as checker
from metalcore import compiler


def whole(*shape, dtype="f4", seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(dtype)


def stencil(xp, x):
    return sum(xp.roll(x, shift, axis) for axis in range(x.ndim) for shift in (1, -1)) - 6 * x


def leapfrog(xp, e, h):
    h[:-1, :-1] -= e[1:, :-1] - e[:-1, 1:]
    e[1:, 1:] += h[1:, 1:] - h[:-1, :-1]
    return e, h


def streaming(xp, g):
    density = g.sum(0)
    return xp.stack([xp.roll(g[k] - density, (k - 1, 1 - k), (0, 1)) for k in range(3)])


def centred(xp, x, axis=1):
    y = x - x.max(axis, keepdims=True)
    return y * 2 - y.sum(axis, keepdims=True)


def forces(xp, p):
    gaps = p[None] - p[:, None]
    return (gaps * (gaps * gaps).sum(2)[..., None]).sum(1)


def padded(xp, x):
    wide = xp.pad(xp.pad(x, 1), (2, 1), "reflect")
    return wide[2:, 1:-1] - wide[1:-1, 2:]


CASES = {
    "stencil of a stencil": (lambda xp, x: stencil(xp, stencil(xp, x)), [whole(70, 301)], 2),
    "3-D stencil": (stencil, [whole(19, 21, 37)], 1),
    "updates": (leapfrog, [whole(90, 131), whole(90, 131, seed=1)], 2),
    "rolled stack": (streaming, [whole(3, 70, 130)], 1),
    "padding": (padded, [whole(100, 90, dtype="i4")], 1),
    "transpose": (lambda xp, x, y: x.T - y, [whole(130, 75), whole(75, 130)], 1),
    "rows": (centred, [whole(21, 700)], 1),
    "short rows": (centred, [whole(700, 13, dtype="f8")], 1),
    "long rows": (centred, [whole(3, 5001, dtype="i8")], 1),
    "columns": (lambda xp, x: centred(xp, x, 0), [whole(40, 300)], 1),
    "pairs": (forces, [whole(120, 3)], 1),
    "everything": (lambda xp, x: (stencil(xp, x).sum(), x.argmax()), [whole(60, 600)], 6),
    "places in columns": (lambda xp, x: x.argmin(0), [whole(300, 70, dtype="i2")], 3),
    "gather": (lambda xp, x, at: x[at].sum(1), [whole(19), whole(900, 16, dtype="i4")], 1),
    "scan": (lambda xp, x: xp.cumsum(x * 2, 1) - x, [whole(30, 333)], 1),
    "scan of columns": (lambda xp, x: xp.cumsum(x, 0) + 1, [whole(50, 200, dtype="i8")], 1),
    "scan into a sum": (lambda xp, x: abs(xp.cumsum(x, 1)).sum(1), [whole(30, 333)], 1),
    "scan of columns into a maximum": (
        lambda xp, x: xp.cumsum(x, 0).max(0) - x[0],
        [whole(50, 200)],
        1,
    ),
    "long scan": (lambda xp, x: xp.cumsum(x), [whole(40_001)], 3),
    "short rows compared": (lambda xp, x: x.max(1) * x.argmin(1), [whole(900, 11, dtype="i4")], 1),
    "any of each row": (lambda xp, x: (x > 8).any(1) ^ (x > -9).all(1), [whole(300, 40)], 1),
    "windows": (
        lambda xp, x: xp.lib.stride_tricks.sliding_window_view(xp.pad(x, 15), 31).sum(1),
        [whole(3000)],
        2,
    ),
    "square windows": (
        lambda xp, x, k: (xp.lib.stride_tricks.sliding_window_view(x, (6, 6)) * k).sum((2, 3)),
        [whole(30, 300), whole(6, 6)],
        1,
    ),
    "strided stencil": (lambda xp, x: x[:-2:2] * x[1:-1:2] - x[2::2], [whole(20_001)], 1),
    "computed places": (
        lambda xp, x, y: x[xp.clip(xp.floor(y * y / 3 - y), -9, 9).astype("i4")] * y,
        [whole(19), whole(9000)],
        1,
    ),
    "pairs but the diagonal": (
        lambda xp, x: (xp.where(xp.eye(300, dtype=bool, device=x.device), 0, x[:, None] * x)).sum(
            1
        ),
        [whole(300)],
        1,
    ),
    "complex rows": (lambda xp, x: (x * 1j + 1).sum(1), [whole(100, 100)], 1),
    "half rows": (centred, [whole(130, 64, dtype="f2") % 3], 1),
}


def check(device, name):
    function, hosts, most = CASES[name]
    arrays = [mc.asarray(host, device=device) for host in hosts]
    results = []
    count = dispatches(device, lambda: results.append(function(mc, *arrays)))
    expected = function(np, *(host.copy() for host in hosts))
    many = isinstance(expected, tuple)
    for ours, theirs in zip(
        *((results[0], expected) if many else (results, [expected])), strict=True
    ):
        same(ours, theirs, context=name)
    assert count <= most


@pytest.mark.parametrize("name", CASES)
def test_a_template(device, name):
    check(device, name)


@pytest.fixture
def sized(monkeypatch):
    """Kernels have their sizes compiled in, and threads take several points."""
    monkeypatch.setattr(compiler.programs, "SIZED_FROM", 0)
    monkeypatch.setattr(compiler.settings, "small", 64)
    monkeypatch.setattr(compiler.emit.writer, "TURNS_FROM", 0)
    monkeypatch.setattr(compiler.simplify, "CACHED_TERMS", 0)
    compiler.forget()
    yield
    compiler.forget()


@pytest.mark.devices("metal", "cuda")
@pytest.mark.parametrize("name", ["3-D stencil", "updates", "transpose", "rows", "long scan"])
def test_a_template_with_its_sizes(device, sized, name):
    check(device, name)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", CASES)
def test_every_template_with_its_sizes(device, sized, name):
    check(device, name)


@pytest.mark.devices("metal")
def test_generated_kernels_pass_the_checker(device):
    pytest.importorskip("clang.cindex", reason="the checker needs libclang")
    for name in ("updates", "transpose", "long rows", "gather", "scan", "places in columns"):
        function, hosts, _ = CASES[name]
        arrays = [mc.asarray(host, device=device) for host in hosts]
        for kernel in mc.explain(function, mc, *arrays).kernels:
            assert checker.check(kernel.source) == [], name


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("terms", [64, 115, 1024 + 40])
def test_a_sum_keeps_its_bits_once_its_sizes_are_compiled_in(device, terms):
    def formula(xp, x):
        return xp.sqrt((x * x).sum(1)) / x.max(1)

    host = np.random.default_rng(terms).random((203, terms), np.float32)
    x = mc.asarray(host, device=device)
    compiler.forget()
    first = formula(mc, x).read()
    compiler.forget()
    with compiler.tuning.at_once():
        np.testing.assert_array_equal(formula(mc, x).read(), first)
    np.testing.assert_allclose(first, formula(np, host), 1e-6)


def test_a_costly_function_of_bytes_is_looked_up(device, sized):
    def gamma(xp, x):
        light = (x / np.float32(255)) ** 2.2
        return xp.sqrt(light) + light * x

    host = np.random.default_rng(0).integers(256, size=(90, 100), dtype=np.uint8)
    x = mc.asarray(host, device=device)
    assert "gather" in mc.explain(gamma, mc, x).summary()
    np.testing.assert_allclose(gamma(mc, x).read(), gamma(np, host), 1e-5)
