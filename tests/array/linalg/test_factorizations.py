"""Solvers and decompositions against NumPy."""

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import assert_close
from harness.operands import values
from metalcore.array.linalg import blocked, panels

on_cpu, sweep = pytest.mark.devices("cpu"), pytest.mark.exhaustive
la = mc.linalg


def adjoint(a):
    return a.conj().mT


def matrix(shape, dtype="f8", seed=0):
    return values(np.random.default_rng(seed), shape, dtype)


def close(got, expected, slack=300):
    assert_close(got, expected, slack=slack)


def both(device, name, *hosts, slack=300, **options):
    ours = getattr(la, name)(*(mc.asarray(x, device=device) for x in hosts), **options)
    close(ours, getattr(np.linalg, name)(*hosts, **options), slack)


def factor_each_way(device, shape, dtype):
    a, n = matrix(shape, dtype), shape[-1]
    mixed = (a + 6 * n**0.5 * np.eye(n)[::-1]).astype(dtype)
    both(device, "solve", mixed, matrix((n, 3), dtype))
    both(device, "cholesky", np.tril(adjoint(mixed) @ mixed))
    both(device, "qr", mixed)
    return mixed


def test_the_kernels_agree_with_numpy(device):
    factor_each_way(device, (2, 20, 20), "f4")


@sweep
@pytest.mark.parametrize(("shape", "dtype"), [((1, 141, 141), "c8"), ((2, 67, 67), "f8")])
def test_teams_of_threads_agree_with_numpy(device, monkeypatch, shape, dtype):
    monkeypatch.setattr(panels, "_uses_teams", lambda device, rows: True)
    factor_each_way(device, shape, dtype)


@sweep
@pytest.mark.parametrize(
    ("shape", "dtype"), [((3, 40, 37), "c16"), ((1, 2100, 19), "f4"), ((1, 2100, 64), "f8")]
)
def test_teams_choose_lapacks_pivots(device, monkeypatch, shape, dtype):
    lapack = pytest.importorskip("scipy.linalg")
    monkeypatch.setattr(panels, "_uses_teams", lambda device, rows: True)
    a = matrix(shape, dtype)
    a[0, :, 3] = 0
    packed, order, sign = (x.read() for x in blocked.lu(mc.asarray(a, device=device)))
    for number, each in enumerate(a):
        expected, swaps, _ = lapack.get_lapack_funcs("getrf", [each])(each)
        rows = np.arange(len(each))
        for k, other in enumerate(swaps):
            rows[[k, other]] = rows[[other, k]]
        assert order[number].tolist() == rows.tolist()
        assert sign[number] == (-1) ** np.count_nonzero(swaps != np.arange(len(swaps)))
        close(packed[number], expected)


@on_cpu
def test_many_small_systems_are_solved_at_once(device):
    a, b = matrix((1100, 3, 3)), matrix((1100, 3, 2))
    both(device, "solve", a, b, slack=1e5)
    a[1099, :, 1] = 0
    with pytest.raises(la.LinAlgError, match="singular"):
        la.solve(mc.asarray(a, device=device), b)


@sweep
@pytest.mark.parametrize(("n", "dtype"), [(8, "f4"), (3, "c16")])
def test_many_small_matrices(device, n, dtype):
    a = factor_each_way(device, (1100, n, n), dtype)
    both(device, "eigvalsh", a)
    both(device, "svdvals", a)


@sweep
@on_cpu
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((150, 150), "f8"), ((2, 70, 70), "c16"), ((3, 1, 4, 4), "c8"), ((0, 0), "f8")],
)
def test_square_matrices(device, shape, dtype):
    a = factor_each_way(device, shape, dtype)
    both(device, "inv", a)
    both(device, "solve", a, matrix(shape[-1:], dtype))
    both(device, "slogdet", a, slack=3000)
    both(device, "det", a / 60, slack=30000)
    both(device, "cholesky", np.triu(adjoint(a) @ a), upper=True)
    x = mc.asarray(a, device=device)
    close(la.solve_triangular(x[..., ::-1, :], x), np.linalg.solve(np.triu(a[..., ::-1, :]), a))


@sweep
@on_cpu
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((2, 7, 4), "c16"), ((3, 5), "f4"), ((90, 3), "f8"), ((80, 70), "f8"), ((0, 3), "f8")],
)
def test_oblong_matrices(device, shape, dtype):
    a = matrix(shape, dtype)
    for mode in "complete", "r", "raw":
        both(device, "qr", a, mode=mode, slack=3000)
    a[..., 1] = a[..., 0]
    for full in True, False:
        ours = la.svd(mc.asarray(a, device=device), full)
        assert [x.shape for x in ours] == [x.shape for x in np.linalg.svd(a, full)]
        (u, s, vh), k = (x.read() for x in ours), min(shape[-2:])
        close(s, np.linalg.svdvals(a))
        close(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a)
        for gram in adjoint(u) @ u, vh @ adjoint(vh):
            close(gram, np.broadcast_to(np.eye(gram.shape[-1], dtype=dtype), gram.shape))
    both(device, "pinv", a, rtol=1e-5, slack=3000)
    if a.size:
        both(device, "matrix_rank", a)
    if a.ndim == 2:
        both(device, "lstsq", a, matrix(shape[:1], dtype), rcond=1e-5, slack=3000)


@on_cpu
@pytest.mark.parametrize(
    ("shape", "dtype", "scale"),
    [
        ((50, 8, 8), "f8", 1e-200),
        pytest.param((4, 16, 16), "c8", 1e10, marks=sweep),
        pytest.param((30, 30), "c16", 1, marks=sweep),
    ],
)
def test_eigh_diagonalises_from_one_triangle(device, shape, dtype, scale):
    half = matrix(shape, dtype) * scale
    a = half + adjoint(half)
    w, v = (x.read() for x in la.eigh(mc.asarray(np.triu(a), device=device), UPLO="U"))
    close(w, np.linalg.eigvalsh(a))
    close(v * w[..., None, :] @ adjoint(v), a)


@sweep
@on_cpu
def test_the_other_names(device):
    a, t = matrix((4, 4)), matrix((2, 3, 6))
    for name in "eig", "eigvals", "eigvalsh", "cond":
        both(device, name, a)
    close(la.eigvals(mc.asarray(a + a.T, device=device)), np.linalg.eigvals(a + a.T) + 0j)
    both(device, "det", np.array([[1, 2], [3, 4]]))
    both(device, "cond", a, p=1)
    both(device, "lstsq", matrix((9, 4)), matrix((9, 2), seed=1))
    both(device, "tensorinv", t, slack=3000)
    both(device, "tensorsolve", t, matrix((2, 3)), slack=3000)
    chain = [a[0], a, a[:, :2], t[:, 0], t[0].T]
    close(la.multi_dot([mc.asarray(x, device=device) for x in chain]), np.linalg.multi_dot(chain))
    singular = mc.ones((4, 4), device=device)
    assert (la.cond(singular, 1), la.det(singular), *la.slogdet(singular)) == (
        np.inf,
        0,
        0,
        -np.inf,
    )


@on_cpu
def test_a_profile_shows_the_time_of_lapack(device):
    a = mc.asarray(matrix((20, 20)), device=device)
    with device.profile() as profile:
        mc.eval(la.eigvals(a), la.eigvals(a))
    calls = [record for record in profile.records if record.name == "host_lapack_eigvals"]
    assert len(calls) == 2 and 0 <= calls[0].start < calls[1].start and calls[0].duration > 0


@on_cpu
def test_bad_matrices_raise_and_nan_does_not_hang(device):
    ones = mc.ones((2, 20, 20), mc.float32, device=device)
    for call in lambda: la.solve(ones, ones[0, :, :3]), lambda: la.cholesky(-ones):
        with pytest.raises(la.LinAlgError):
            call()
    assert np.isnan(la.solve(ones * np.nan, ones[0, :, :3]).read()).all()
    for name in "cholesky", "svd", "eig":
        with pytest.raises(la.LinAlgError):
            getattr(la, name)(ones * np.nan)
    with pytest.raises(ValueError, match="right sides"):
        la.solve(ones, ones[0, :3])


@sweep
@pytest.mark.parametrize("teams", [False, True])
def test_wide_bad_matrices_raise(device, monkeypatch, teams):
    monkeypatch.setattr(panels, "_uses_teams", lambda device, rows: teams)
    n = 67 + teams  # Programs are kept by shape.
    a = mc.eye(n, device=device)
    a[-2, -2] = 0
    for function in la.inv, la.cholesky:
        with pytest.raises(la.LinAlgError):
            function(a)
    a[3] = np.nan
    assert np.isnan(la.det(a).read()) and np.isnan(la.qr(a).R.read()).any()


@sweep
@on_cpu
def test_a_wide_cholesky_has_the_gradient_of_finite_differences(device):
    half, weights, way = (matrix((70, 70), seed=seed) for seed in range(3))
    a = half @ half.T + 70 * np.eye(70)
    got = mc.grad(lambda x: (la.cholesky(x) * weights).sum())(mc.asarray(a, device=device))
    low, high = ((np.linalg.cholesky(a + h * way) * weights).sum() for h in (-1e-5, 1e-5))
    np.testing.assert_allclose((got.read() * way).sum(), (high - low) / 2e-5, 1e-6)
