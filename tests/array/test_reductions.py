import numpy as np
import pytest

import metalcore as mc
from harness.comparison import same
from harness.devices import dispatches
from harness.operands import DTYPES, bfloat16, random_shape, strided, values

NAMES = [
    "sum",
    "prod",
    "max",
    "min",
    "argmax",
    "argmin",
    "all",
    "any",
    "count_nonzero",
    "mean",
    "var",
    "std",
    "nansum",
    "nanmax",
]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def random_axes(rng, ndim):
    return tuple(int(axis) - ndim * (axis % 2) for axis in range(ndim) if rng.random() < 0.5)


def test_sums_over_any_axes_of_any_view(device, exhaustive):
    rng = np.random.default_rng(0)
    shapes = [random_shape(rng, 5) for _ in range(25 if exhaustive else 10)]
    shapes += [(70_001,), (3, 5000), (5000, 3), (300, 130), (9, 1100, 5), (1500, 16)] * (
        1 + exhaustive
    )
    for shape in shapes:
        host, axes = values(rng, shape, "f4").round(), random_axes(rng, len(shape))
        if host.size > 2000:
            axes = axes or (0,)
        keep = bool(rng.integers(2))
        array = (
            strided(rng, host, device) if rng.random() < 0.6 else mc.asarray(host, device=device)
        )
        same(array.sum(axes, keepdims=keep), host.sum(axes, keepdims=keep), context=(shape, axes))


@pytest.mark.devices("metal", "cuda")
def test_many_short_rows(device, exhaustive):
    for length in (2, 3, 16, 17, 100, 256, 511) if exhaustive else (3, 17, 256):
        host = values(np.random.default_rng(length), (9000 // length, length), "f4").round()
        array = mc.asarray(host, device=device)
        same(array.sum(1), host.sum(1))
        same(array[::-1, ::-1].argmax(1), host[::-1, ::-1].argmax(1))


def test_a_few_large_slices(device):
    host = values(np.random.default_rng(4), (2, 3, 1500), "i1", edges=True)
    array = mc.asarray(host, device=device)
    same(array.sum(1, keepdims=True), host.sum(1, keepdims=True))
    same(array.all(0), host.all(0))


def compare(device, name, dtype):
    rng = np.random.default_rng(1)
    for shape, axis in [((5, 7), 1), ((2, 700), None), ((3, 4, 5), -1)]:
        if name == "prod":
            shape = (*shape[:-1], 3)
        host = values(rng, shape, dtype, edges=name not in ("mean", "var", "std"))
        wide = host.astype("f4") if dtype in ("f2", bfloat16) else host
        expected = np.asarray(getattr(np, name)(wide, axis=axis))
        if wide is not host and expected.dtype == np.float32:
            expected = expected.astype(dtype)
        exact = name in ("max", "min", "nanmax")
        result = getattr(mc, name)(mc.asarray(host, device=device), axis=axis)
        same(result, expected, 0 if exact else 2 if wide is not host else 300, (name, shape))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("prod", "i2"),
        ("min", "u8"),
        ("argmin", "f8"),
        ("all", "c8"),
        ("mean", "f2"),
        ("sum", "c16"),
    ],
)
def test_a_sample_of_reductions(device, name, dtype):
    compare(device, name, np.dtype(dtype))


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    "name", ["any", "count_nonzero", "std", "nansum", "nanmax", "nanmean", "ptp"]
)
def test_the_other_reductions(device, name):
    compare(device, name, np.dtype("f4"))


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_reduction_for_every_dtype(device, dtype):
    for name in NAMES:
        if dtype.kind != "c" or not name.startswith("arg"):
            compare(device, name, dtype)


def test_nan_wins_and_ties_go_to_the_first(device):
    x = mc.asarray([3, np.nan, 1, 5], device=device)
    assert int(x.argmax()) == 1
    assert np.isnan(float(x.max()))
    host = np.random.default_rng(2).integers(9, size=(40, 3000)).astype("f4")
    for axis in (None, 0, 1):
        same(mc.asarray(host, device=device).argmax(axis), host.argmax(axis))


def test_empty_axes(device):
    x = mc.zeros((2, 0), device=device)
    assert (float(x.sum()), x.sum(1).tolist(), x.prod(1).tolist()) == (0, [0, 0], [1, 1])
    assert (bool(x.all()), bool(x.any()), x.max(0).shape) == (True, False, (0,))
    for name in ("max", "argmin"):
        with pytest.raises(ValueError, match=name):
            getattr(x, name)(1)


@pytest.mark.devices("cpu", "cuda")
def test_a_long_sum_does_not_drift(device):
    assert float(mc.ones(2**25, device=device).sum()) == 33_554_432
    tenths = mc.full((2**22, 2), 0.1, device=device).sum(0)
    np.testing.assert_allclose(tenths.read(), 2**22 * float(np.float32(0.1)), rtol=1e-5)


def test_an_expression_fuses_into_its_reduction(device):
    host = values(np.random.default_rng(3), (6, 20), "f4").round()
    x = mc.asarray(host, device=device)
    assert dispatches(device, lambda: ((x[1:] - x[:-1]) * 2).sum(1)) == 1
    same(((x[1:] - x[:-1]) * 2).sum(1), ((host[1:] - host[:-1]) * 2).sum(1))


@pytest.mark.devices("cpu")
def test_bad_axes(device):
    x = mc.zeros((2, 3), device=device)
    with pytest.raises(np.exceptions.AxisError, match="sum"):
        x.sum(2)
    with pytest.raises(ValueError, match="distinct"):
        x.sum((0, -2))
    with pytest.raises(TypeError):
        x.sum(0.5)


@pytest.mark.devices("cuda")
def test_an_array_of_more_than_2_to_the_32_elements(device):
    size = 2**32 + 16
    x = mc.zeros(size, "u1", device=device)
    x += 1
    x[[-2]] = 7
    assert (int(x.sum()), int(x.argmax())) == (size + 6, size - 2)
    assert int(x.reshape(-1, 16).T.reshape(-1)[15 * (size // 16) - 1]) == 7
