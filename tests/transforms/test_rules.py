"""Every primitive's derivatives and batching, against PyTorch and finite differences."""

from functools import partial

import numpy as np
import pytest

import metalcore as mc
from harness.derivatives import check, close, torch
from harness.operands import drawn
from metalcore.graph.layout import layout_of
from metalcore.graph.operations import OPERATIONS
from metalcore.graph.primitives import Fold, LibraryPrimitive, Primitive
from metalcore.transforms.rules.elementwise import PARTIALS, STEPWISE
from metalcore.transforms.rules.table import ROWS

F = torch.nn.functional
FLOATS = {n: o for n, o in OPERATIONS.items() if o.ufunc and {"d->d", "dd->d"} & {*o.ufunc.types}}
ELEMENTWISE = [(n, k) for n, o in FLOATS.items() for k in "fc" if k in o.callees]


def subclasses(kind):
    return [each for sub in kind.__subclasses__() for each in (sub, *subclasses(sub))]


def test_every_primitive_has_a_derivative_or_a_reason():
    for name in mc.__all__:
        getattr(mc, name)
    assert mc.nn
    concrete = [
        kind
        for kind in subclasses(LibraryPrimitive)
        # A dataclass with slots leaves its first class behind.
        if "__slots__" in vars(kind)
        and not kind.__subclasses__()
        and kind.__module__.split(".")[1] in ("array", "nn", "transforms")
    ]
    assert {*concrete, *Primitive.__args__} - {LibraryPrimitive} <= ROWS.keys()
    # The rules of `Reduce` and `Scan` tell these apart, so a new fold needs a branch and a case.
    assert {*Fold.__args__} == {
        "sum",
        "cumsum",
        "prod",
        "max",
        "min",
        "fmax",
        "fmin",
        "argmax",
        "argmin",
    }
    assert FLOATS.keys() <= {*PARTIALS, *STEPWISE}


def elementwise(cases):
    rng = np.random.default_rng(1)
    dtype = "c16" if cases[0][1] == "c" else "f8"
    inputs = [drawn(rng, (3, 4), dtype, 0.1, 0.9), drawn(rng, 4, dtype, 0.1, 0.9)]
    positive = {"sqrt", "log", "log2", "log10", "pow"}

    def run(xp, x, y):
        results = []
        for name, _ in cases:
            theirs = {"fabs": "abs", "rint": "round", "sign": "sgn"} if xp is torch else {}
            first = x + 1 if name == "acosh" else x if name in positive else 2 * x - 1
            function = getattr(xp, theirs.get(name, name))
            if name in ("floor_divide", "nextafter") and xp is torch:
                found = function(first.detach(), y.detach())
                results.append(found + (first - first.detach()) * (name == "nextafter"))
            else:
                results.append(function(*(first, y)[: FLOATS[name].ufunc.nin]))
        return results

    return lambda x, y: run(mc, x, y), lambda x, y: run(torch, x, y), inputs


@pytest.mark.devices("cpu")
def test_real_elementwise_functions_together(device):
    check(*elementwise([case for case in ELEMENTWISE if case[1] == "f"]), device, "vjp")


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", "fc")
def test_elementwise_functions(device, kind):
    cases = [case for case in ELEMENTWISE if case[1] == kind]
    if kind == "c":  # PyTorch does not order complex numbers.
        cases = [case for case in cases if "max" not in case[0] and "min" not in case[0]]
        cases = [case for case in cases if case[0] != "rint"]
    check(*elementwise(cases), device)


def written(key, change):
    def write(x, y):
        x = x * 1
        x[key] = change(x[key], y)
        return x

    return write


def stencil(x, y):
    x = x * 1
    x[1:] += y * (x[1:] - x[:-1])
    x[:, :-1] -= x[:, 1:] * 0.5
    x[0, 0] = 3
    return x


def parts(x, y):
    z = x * (1 + 2j)
    z.imag[1] = y
    z.real[:2] += y * z.imag[1:].sum(0)
    return z


def padded(mode, widths):
    def theirs(x, y):
        rows, columns = (
            np.pad(np.arange(n), w, mode) for n, w in zip(x.shape, widths, strict=True)
        )
        return x[rows][:, columns]

    return lambda x, y: mc.pad(x, widths, mode), theirs


def on(x, places):
    return mc.asarray(places, device=x.device) if isinstance(x, mc.Array) else torch.tensor(places)


def windows(x, y):
    return x._as(layout_of((3, 2, 3), (4, 1, 1), 0)) * 2


def added_at(x, y, function=mc.add):
    total = x * 1
    function.at(total, on(x, [2, 0, 2]), x * y)
    return total


def special(xp):
    names = ["erf", "erfc", "erfinv", "gammaln", "digamma", "i0", "i1"]
    return lambda x, y: [getattr(xp.special, name)(x / 5 + 0.5) for name in names]


def repeated_places(x, y):
    x = x * 1
    x[on(x, [2, 0, 2])] = y * x
    return x


def last_of_repeated_places(x, y):
    return torch.stack([y * x[1], x[1], y * x[2]])


CASES = {
    "powers": lambda x, y: [x**3, x**-2, abs(x) ** 1.5, x**0, 2.0**x, x / y, 1 / x],
    "where": (lambda x, y: mc.where(x > y, x, y * 2), lambda x, y: torch.where(x > y, x, y * 2)),
    "clip": lambda x, y: x.clip(-1, 1),
    "slices": lambda x, y: [x[1:, ::2] * 2, x[1] * y, x.T * 2, x[2, 3] * y, x.reshape(2, 6)[:, 1:]],
    "reversal": (lambda x, y: x[::-1, ::-2].T * 2, lambda x, y: x.flip(0, 1)[:, ::2].T * 2),
    "broadcast": (lambda x, y: mc.broadcast_to(y, (2, 3, 4)), lambda x, y: y.expand(2, 3, 4)),
    "diagonal": lambda x, y: x.diagonal(1) * 2,
    "windows": (windows, lambda x, y: x.unfold(1, 3, 1) * 2),
    "empty": lambda x, y: [x[:0] * y, x[:0].sum() + y],
    "stencil": stencil,
    "write": written(np.s_[1:, ::2], lambda old, y: y[:2] * 2),
    "write of all": written(..., lambda old, y: y),
    "complex parts": parts,
    "complex": lambda x, y: [abs(x * 1j + y), (x * (2 + 1j)).conj() * (y + 1j)],
    "roll": (lambda x, y: mc.roll(x, (1, -1), (0, 1)), lambda x, y: x.roll((1, -1), (0, 1))),
    "pad": (
        lambda x, y: mc.pad(x, ((1, 0), (2, 1)), constant_values=3),
        lambda x, y: F.pad(x, (2, 1, 1, 0), value=3),
    ),
    **{
        f"pad {mode}": padded(mode, ((1, 7), (5, 2)))
        for mode in ("edge", "wrap", "reflect", "symmetric")
    },
    "concatenate": (
        lambda x, y: mc.concat([x, y[None], mc.ones_like(x)]),
        lambda x, y: torch.cat([x, y[None], torch.ones_like(x)]),
    ),
    "gather": lambda x, y: [x[on(x, [2, 0, 2])], x[:, on(x, [[1, 1], [3, -1]])]],
    "gather of points": lambda x, y: x[on(x, [2, 0, 2]), on(x, [1, 1, 1])],
    "gather of a row": lambda x, y: x[on(x, [1])] * y,
    "gather by values": lambda x, y: [x[:, y.argmax()] * 2, y[x.argmin(1)]],
    "scatter": (repeated_places, last_of_repeated_places),
    "scatter of columns": written((slice(None), [3, 1]), lambda old, y: old * y[:2]),
    "add at": (added_at, lambda x, y: x.index_add(0, on(x, [2, 0, 2]), x * y)),
    "maximum at": (
        lambda x, y: added_at(x, y, mc.maximum),
        lambda x, y: x.scatter_reduce(0, on(x, [[2] * 4, [0] * 4, [2] * 4]), x * y, "amax"),
    ),
    "sort": (lambda x, y: [mc.sort(x), mc.sort(x, 0)], lambda x, y: [x.sort()[0], x.sort(0)[0]]),
    "special functions": (special(mc), special(torch)),
    "short products": lambda x, y: [x @ y, x @ x.T, y @ y],
    "sums": lambda x, y: [x.sum(), x.sum(0) * y, x.mean(1)],
    "variance": lambda x, y: x.var(1, correction=1),
    "extremes": (lambda x, y: [x.max(), x.min(1)], lambda x, y: [x.amax(), x.amin(1)]),
    "products": lambda x, y: [x.prod(), x.prod(0), (x * 1j + y).prod(1)],
    "running extremes": (
        lambda x, y: (
            [f.accumulate(x, 1) for f in (mc.maximum, mc.fmin)] + [mc.minimum.accumulate(x)]
        ),
        lambda x, y: [x.cummax(1)[0], x.cummin(1)[0], x.cummin(0)[0]],
    ),
    "extremes without NaN": (
        lambda x, y: [mc.nanmax(x, 0), mc.fmin.reduce(x, 1)],
        lambda x, y: [x.amax(0), x.amin(1)],
    ),
    "running sums": lambda x, y: x.cumsum(1),
    "running products": lambda x, y: [x.cumprod(1), (x * 1j + y).cumprod(0)],
}
QUICK = {"stencil": "vjp jvp differences vmap", "gather": "vjp", "scatter": "vjp", "slices": "vjp"}


def run_case(name, device, *modes):
    rng, case = np.random.default_rng(2), CASES[name]
    pair = case if isinstance(case, tuple) else (case, case)
    # PyTorch's trigamma has nine digits.
    tolerance = 1e-8 if name == "special functions" else 1e-11
    check(*pair, [drawn(rng, (3, 4)), drawn(rng, 4)], device, *modes, tolerance=tolerance)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("name", QUICK)
def test_common_operations(device, name):
    run_case(name, device, QUICK[name])


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", CASES)
def test_operations(device, name):
    run_case(name, device)


@pytest.mark.exhaustive
def test_corners_and_zeros_have_the_derivatives_of_pytorch(device):
    x = np.array([[2.0, 0, 2, 1], [0, 1, 0, -1]])

    def run(xp, x):
        top = x.max(1) if xp is mc else x.amax(1)
        found = [abs(x), xp.maximum(x, x * x), xp.hypot(x + 1e-300, x), x.prod(1), x.cumprod(1)]
        found += [xp.linalg.vector_norm(x - x, ord=p) for p in (2, 3)] + [(x - x).std()]
        found += [mc.maximum.accumulate(x, 1) if xp is mc else x.cummax(1)[0]]
        return [*found, top, abs(x) ** (x * x + 1)]

    check(lambda x: run(mc, x), lambda x: run(torch, x), [x], device, "vjp")


@pytest.mark.exhaustive
def test_sums_of_infinite_logarithms_have_the_limits_of_their_derivatives(device):
    x, y = mc.asarray([[-np.inf, np.inf, -np.inf], [-np.inf, 1, 1]], device=device)
    found = mc.vjp(mc.logaddexp, x, y)[1](np.ones(3))
    close(found, [np.array([0.5, 1, 0]), np.array([0.5, 0, 1])], 0)


@pytest.mark.exhaustive
def test_a_gradient_has_the_dtype_of_its_argument(device):
    x, y = np.float16([1, 2, 3]), np.float32([[1], [0.5]])
    both = mc.grad(lambda x, y: (x * y * np.float64(2)).sum(), (0, 1))
    found = both(mc.asarray(x, device=device), mc.asarray(y, device=device))
    close(found, [np.float16([3, 3, 3]), np.float32([[12], [12]])], 0)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [
        ((2, 20, 24), (24, 18), "f8"),
        ((20, 24), (2, 24, 18), "c16"),
        ((2, 1, 20, 24), (3, 24, 18), "f8"),
    ],
)
def test_matrix_products(device, left, right, dtype):
    rng = np.random.default_rng(3)

    def f(a, b):
        return [a @ b, a @ a.mT]

    check(f, f, [drawn(rng, left, dtype), drawn(rng, right, dtype)], device)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "dtype", "options"),
    [
        ("fft", "c16", {"n": 8}),
        ("fft", "f8", {"n": 4, "norm": "ortho"}),
        ("ifft", "c16", {"norm": "forward"}),
        ("rfft", "f8", {}),
        ("rfft", "f8", {"n": 9}),
        ("irfft", "c16", {}),
        ("irfft", "c16", {"n": 7}),
        ("ifft2", "c16", {}),
        ("rfft2", "f8", {"s": (4, 8)}),
        ("irfft2", "c16", {"s": (6, 6)}),
    ],
)
def test_fourier_transforms(device, name, dtype, options):
    ours, theirs = (partial(getattr(xp.fft, name), **options) for xp in (mc, torch))
    check(ours, theirs, [drawn(np.random.default_rng(4), (5, 6), dtype)], device)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("size", "dtype", "modes"), [(5, "c16", "vjp jvp"), (70, "f8", "vjp")])
def test_factorisations(device, size, dtype, modes):
    def run(xp, a, b):
        square = a @ a.conj().mT + on(a, np.eye(size))
        return [xp.linalg.solve(a, b), xp.linalg.cholesky(square)]

    inputs = [drawn(np.random.default_rng(5), (size, n), dtype) for n in (size, 2)]
    check(partial(run, mc), partial(run, torch), inputs, device, modes, 1e-9)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("shape", "dtype"), [((2, 5, 3), "c16"), ((3, 4), "f8"), ((19, 18), "f8")], ids=str
)
def test_spectra_and_qr(device, shape, dtype):
    def run(xp, a):
        """Products in which the vectors' free phases cancel."""
        u, s, vh = xp.linalg.svd(a, full_matrices=False)
        w, v = xp.linalg.eigh(a[..., :3, :3] + a[..., :3, :3].conj().mT)
        return [
            s,
            u[..., :2] @ vh[..., :2, :],
            w,
            v[..., :1] @ v[..., :1].conj().mT,
            *xp.linalg.qr(a),
        ]

    inputs = [drawn(np.random.default_rng(5), shape, dtype)]
    check(partial(run, mc), partial(run, torch), inputs, device, "vjp", 1e-8)


@pytest.mark.exhaustive
def test_mapped_factors_need_no_independent_columns(device):
    a = np.ones((2, 4, 3))
    q, r = mc.vmap(lambda x: tuple(mc.linalg.qr(x)))(mc.asarray(a, device=device))
    np.testing.assert_allclose(q.read() @ r.read(), a)


LINALG = {
    "solve": lambda xp, a: xp.linalg.solve(a, a[0]),
    "inv": lambda xp, a: [xp.linalg.inv(a), xp.linalg.matrix_power(a, -2)],
    "tensorsolve": lambda xp, a: [xp.linalg.tensorsolve(a, a[0]), xp.linalg.tensorinv(a, 1)],
    "det": lambda xp, a: [xp.linalg.det(a), xp.linalg.slogdet(a)[1]],
    "cholesky": lambda xp, a: xp.linalg.cholesky(a @ a.mT),
    "eigh": lambda xp, a: [xp.linalg.eigvalsh(a + a.mT), xp.linalg.eigh(a + a.mT)[1] ** 2],
    "svd": lambda xp, a: [xp.linalg.svdvals(a), xp.linalg.svd(a)[0] ** 2],
    "pinv": lambda xp, a: [xp.linalg.pinv(a[1:]), xp.linalg.cond(a)],
    "lstsq": lambda xp, a: xp.linalg.lstsq(a[:, 1:], a[:, :1])[0],
    "norms": lambda xp, a: [xp.linalg.matrix_norm(a, ord=p) for p in (2, "nuc", "fro")],
}


@pytest.mark.exhaustive
@pytest.mark.parametrize(("name", "size"), [*((name, 4) for name in LINALG), ("eigh", 18)])
def test_linear_algebra(device, name, size):
    a = drawn(np.random.default_rng(6), (size, size))
    check(partial(LINALG[name], mc), partial(LINALG[name], torch), [a], device, tolerance=1e-8)


@pytest.mark.exhaustive
def test_nested_maps_reach_lapack_and_gradients(device):
    a = drawn(np.random.default_rng(7), (2, 3, 4, 4))
    a[0, 0] += a[0, 0].T  # Alone, it has real eigenvalues.
    given = mc.asarray(a, device=device)
    values = mc.vmap(mc.vmap(mc.linalg.eigvals))(given).read()
    np.testing.assert_allclose(np.sort(abs(values)), np.sort(abs(np.linalg.eigvals(a))))
    ranks = mc.vmap(mc.linalg.matrix_rank)(given)
    np.testing.assert_array_equal(ranks.read(), np.linalg.matrix_rank(a))
    ours = mc.vmap(mc.vmap(mc.grad(lambda x: mc.linalg.inv(x).sum())))(given)
    x = torch.tensor(a, requires_grad=True)
    close(ours, torch.autograd.grad(torch.linalg.inv(x).sum(), x), 1e-9)


@pytest.mark.exhaustive
def test_a_singular_example_is_refused(device):
    a = np.stack([np.eye(3), np.ones((3, 3))])
    with pytest.raises(np.linalg.LinAlgError, match="inv: expected a matrix with an inverse"):
        mc.vmap(mc.vmap(mc.linalg.inv))(mc.asarray(a[None], device=device))
