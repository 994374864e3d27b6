"""What is built from matmul and array operations, against NumPy. It adds no kernels of its own."""

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import assert_close
from harness.operands import values

pytestmark = pytest.mark.devices("cpu", "cuda")
INF = float("inf")


def pytest_generate_tests(metafunc):
    if "dtype" in metafunc.fixturenames:
        others = [pytest.param(d, marks=pytest.mark.exhaustive) for d in (mc.float64, mc.complex64)]
        metafunc.parametrize("dtype", [mc.float32, *others], ids=str)


def compare(device, dtype, function, *shapes, slack=None):
    """Through NumPy's own functions, which hand our arrays to ours."""
    hosts = [values(np.random.default_rng(n), shape, dtype) for n, shape in enumerate(shapes)]
    got = function(*(mc.asarray(host, device=device) for host in hosts))
    assert isinstance(got, mc.Array)
    assert_close(got, function(*hosts), slack=slack)


def test_sums_of_products(device, dtype):
    for function, left, right in [
        (np.dot, (2, 3, 4), (5, 4, 3)),
        (np.dot, (2, 4), (4,)),
        (np.dot, (), (3,)),
        (np.inner, (2, 3), (5, 3)),
        (np.tensordot, (3, 2, 3), (2, 3, 3)),
        (lambda a, b: np.tensordot(a, b, 0), (2,), (3,)),
        (lambda a, b: np.tensordot(a, b, ([2, 0], [0, -1])), (2, 3, 4), (4, 3, 2)),
        (np.linalg.vecdot, (2, 1, 3), (4, 3)),
        (lambda a, b: np.linalg.vecdot(a, b, axis=-2), (3, 1), (2, 3, 4)),
        (np.outer, (2, 2), (3,)),
        (np.linalg.outer, (2,), (3,)),
        (np.linalg.cross, (4, 3), (3,)),
        (lambda a, b: np.cross(a, b, axisa=0, axisc=0), (3, 4), (4, 3)),
    ]:
        compare(device, dtype, function, left, right)


def test_the_first_of_complex_vectors_is_conjugated(device):
    compare(device, mc.complex64, np.vdot, (2, 3), (6,))
    compare(device, mc.complex64, np.linalg.vecdot, (2, 3), (3,))


def test_diagonals_and_traces_are_of_the_last_axes(device):
    for offset in (-1, 0, 2, 9):
        for function in (np.linalg.diagonal, np.linalg.trace):
            compare(device, mc.float32, lambda x, f=function, k=offset: f(x, offset=k), (2, 3, 4))
    compare(device, mc.float32, np.linalg.matrix_transpose, (2, 3, 4))


def test_norms(device, dtype):
    def norm(shape, *how):
        compare(device, dtype, lambda x: np.linalg.norm(x, *how), shape)

    for order in (None, 0, 1, 3, INF, -INF):
        norm((4, 5), order, 1, True)
    for order in ("fro", 1, -1, INF, -INF):
        norm((3, 2, 5), order, (2, 0), True)
    norm((2, 3, 4))
    norm((0, 3), None, 0)


def test_norms_from_singular_values(device, dtype):
    for shape, order in [((2, 5, 7), 2), ((2, 7, 5), -2), ((2, 5, 7), "nuc")]:
        compare(device, dtype, lambda x, o=order: np.linalg.matrix_norm(x, ord=o), shape)
    rank_one = np.full((2, 5, 7), 1e30, dtype)
    got = mc.linalg.matrix_norm(mc.asarray(rank_one, device=device), ord="nuc")
    np.testing.assert_allclose(got.read(), 1e30 * 35**0.5, rtol=1e-5)


def test_powers(device, dtype):
    for power in (0, 1, 6, 7, -1, -2):
        compare(
            device, dtype, lambda x, n=power: np.linalg.matrix_power(x, n), (2, 3, 3), slack=512
        )
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        mc.linalg.matrix_power(mc.asarray(np.ones((2, 3, 3), dtype), device=device), -1)


def test_bad_input_is_named(device):
    x = mc.empty((2, 3), device=device)
    for call, message in [
        (lambda: mc.dot(x, x), r"dot: .*\(2, 3\) and \(2, 3\)"),
        (lambda: mc.tensordot(x, x, axes=3), "from 0 to 2 axes"),
        (lambda: mc.vecdot(x, x[:, :1]), r"vecdot: .*\(2, 3\) and \(2, 1\)"),
        (lambda: mc.linalg.outer(x, x), "two vectors"),
        (lambda: mc.linalg.cross(x, x, axis=0), "size 3"),
        (lambda: mc.linalg.matrix_power(x, 2), r"\(..., n, n\), got \(2, 3\)"),
        (lambda: mc.linalg.matrix_norm(x, ord=3), "'fro', 'nuc'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
