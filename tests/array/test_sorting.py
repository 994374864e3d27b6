"""Sorts, searches and sets, against NumPy."""

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import same
from harness.operands import bit_patterns
from metalcore import compiler
from metalcore.array import scan_launch
from metalcore.graph import dtypes

# Either side of each change of algorithm, and rows of several tiles and of several chunks.
SHAPES = [(1,), (3, 2), (70, 9), (2, 128), (129,), (2048,), (2, 2049), (9000,)]
LONG = (34_000,)


def comparable(x):
    with np.errstate(invalid="ignore"):
        return x.astype(np.float32) if x.dtype == mc.bfloat16 else x


def stable_order(x, descending=False):
    if descending:
        return x.shape[-1] - 1 - stable_order(x[..., ::-1])[..., ::-1]
    return np.argsort(comparable(x), stable=True)


def check_sorts(device, dtype, shapes):
    for index, shape in enumerate(shapes):
        host, descending = bit_patterns(shape, dtype, index), index % 3 == 1
        x, order = mc.asarray(host, device=device), stable_order(host, descending)
        same(mc.argsort(x, descending=descending), order)
        got = mc.sort(x, descending=descending).read()
        assert got.dtype == host.dtype
        assert got.tobytes() == np.take_along_axis(host, order, -1).tobytes()


# A kernel is compiled for each width, not for each dtype.
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "float32", "int64", "float64"])
def test_sorts_match_numpy_bit_for_bit(device, dtype):
    check_sorts(device, dtype, SHAPES if dtype in ("int8", "float32", "float64") else SHAPES[2::4])


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("dtype", [mc.float16, mc.bfloat16, mc.int16, mc.complex64], ids=str)
def test_other_dtypes(device, dtype):
    check_sorts(device, dtype, SHAPES)


@pytest.mark.not_on("metal")
def test_a_row_of_several_chunks(device):
    check_sorts(device, "float32", [LONG])


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", dtypes.MSL_TYPES, ids=str)
def test_every_dtype(device, dtype):
    is_quick = device.driver != "metal" and "sanitizer" not in device.features
    check_sorts(device, dtype, [*SHAPES, LONG, *[(1030, 4200), (9_000_001,)] * is_quick])


@pytest.mark.devices("sanitizer")
def test_the_threadgroup_kernels_have_no_race(device, monkeypatch):
    monkeypatch.setattr(scan_launch, "uses_simd_groups", lambda device: True)
    compiler.forget()
    check_sorts(device, "int16", [(70, 9), (1100,)])
    # Two tiles in a chunk, as in a row of hundreds of millions.
    monkeypatch.setattr("metalcore.array.sort_launch.split", lambda *_: (8192, 2))
    check_sorts(device, "int16", [(9000,)])


@pytest.mark.devices("metal", "cuda")
def test_a_gpu_without_simd_groups(device, monkeypatch):
    monkeypatch.setattr(scan_launch, "uses_simd_groups", lambda device: False)
    compiler.forget()
    check_sorts(device, "int8", [(70, 9), (2, 9000)])
    mask = bit_patterns((3000,), bool)
    same(mc.flatnonzero(mc.asarray(mask, device=device)), np.flatnonzero(mask))


@pytest.mark.devices("cpu", "cuda")
def test_axes_views_and_numpys_spellings(device):
    host = bit_patterns((4, 5, 6), np.float32)
    x = mc.asarray(host, device=device)
    for axis in (0, 1, -1, None):
        same(np.sort(x[::-1], axis), np.sort(host[::-1], axis))
        same(np.argsort(x, axis, kind="stable"), np.argsort(host, axis, kind="stable"))
    same(mc.sort(x[:, :0]), host[:, :0])
    same(np.lexsort(tuple(x), axis=0), np.lexsort(tuple(host), axis=0))
    x.sort()
    same(x, np.sort(host))


def check_search(device, dtype):
    for length in (0, 1, 2, 37, 1000):
        host, needles = bit_patterns((length,), dtype), bit_patterns((7, 11), dtype)
        host = host[stable_order(host)]
        for side in ("left", "right"):
            got = mc.searchsorted(mc.asarray(host, device=device), needles, side=side)
            same(got, np.searchsorted(comparable(host), comparable(needles), side))


@pytest.mark.parametrize("dtype", ["int64", "float64", "complex64"])
def test_searchsorted_matches_numpy(device, dtype):
    check_search(device, dtype)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", dtypes.MSL_TYPES, ids=str)
def test_search_of_every_dtype(device, dtype):
    check_search(device, dtype)


@pytest.mark.devices("cpu", "cuda")
def test_search_does_not_round_what_it_seeks(device):
    host = np.array([0.3, 0.1, 0.2], np.float32)
    x = mc.asarray(host, device=device)
    got = mc.searchsorted(x, 0.1, side="right", sorter=mc.argsort(x))
    assert got.shape == () and int(got) == 0  # float32(0.1) is above 0.1.
    same(np.isin(x, [0.1, float(host[2])]), np.array([False, False, True]))


@pytest.fixture
def repeats():
    return np.random.default_rng(0).choice(np.float32([3, -1, 0.5, np.nan, np.inf]), (9, 2))


@pytest.mark.not_on("sanitizer")
def test_unique_matches_numpy(device, repeats):
    for host in (repeats, repeats[:0], repeats[0, 0]):
        x = mc.asarray(host, device=device)
        values_, indices, inverse, counts = np.unique_all(host)
        same(mc.unique_values(x), values_)
        expected = [values_, indices, inverse, counts, values_, counts, values_, inverse]
        got = [*mc.unique_all(x), *mc.unique_counts(x), *mc.unique_inverse(x)]
        for ours, theirs in zip(got, expected, strict=True):
            same(ours, theirs)


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_numpys_unique(device, repeats, axis):
    host = repeats if axis is None else np.nan_to_num(repeats, nan=3, posinf=3)
    got = np.unique(mc.asarray(host, device=device), True, True, True, axis)
    for ours, theirs in zip(got, np.unique(host, True, True, True, axis), strict=True):
        same(ours, theirs)


@pytest.mark.devices("cpu", "cuda")
def test_isin_matches_numpy(device, repeats):
    x = mc.asarray(repeats, device=device)
    for members in ([], [3], [np.nan, -1, 7, 0.5, -1]):
        members = np.float32(members)
        same(mc.isin(x, members), np.isin(repeats, members))
        same(mc.isin(x, members, invert=True), np.isin(repeats, members, invert=True))


@pytest.mark.devices("cpu")
def test_bad_arguments_are_refused(device):
    x = mc.asarray(np.float32([[2, 1], [4, 3]]), device=device)
    with pytest.raises(np.exceptions.AxisError):
        mc.sort(x, axis=2)
    with pytest.raises(ValueError, match="kind"):
        mc.argsort(x, kind="bogus")
    with pytest.raises(ValueError, match="1-D"):
        mc.searchsorted(x, 1)
    with pytest.raises(ValueError, match="side"):
        mc.searchsorted(x[0], 1, side="middle")
    with pytest.raises(ValueError, match="sorter of shape"):
        mc.searchsorted(x[0], 1, sorter=[0])
    with pytest.raises(IndexError):
        mc.searchsorted(x[0], x[1], sorter=[0, 2]).read()
    with pytest.raises(ValueError, match="one shape"):
        mc.lexsort([x, x[0]])
    with pytest.raises(ValueError, match="at most"):
        mc.sort(mc.broadcast_to(x[0, 0], (2**32,)))


@pytest.mark.parametrize(
    "dtype", ["f4", *(pytest.param(d, marks=pytest.mark.exhaustive) for d in ("f8", "i8", "u1"))]
)
@pytest.mark.devices("cpu", "cuda")
def test_a_few_quantiles_of_long_rows_are_selected_without_sorting(device, dtype):
    host = (
        (np.random.default_rng(0).normal(size=(3, 40_002)) * 40)
        .astype("i8" if dtype == "u1" else dtype)
        .astype(dtype)
    )
    if dtype[0] == "f":
        host[1, 5:9], host[2, :2] = np.nan, (-np.inf, -0.0)
    x = mc.asarray(host, device=device)
    with device.profile() as profile:
        median = mc.median(x, 1).read()
    assert "scatter" not in {record.name for record in profile.records}
    np.testing.assert_array_equal(median, np.median(host, 1))
    q, how = [0, 0.3, 1], {"axis": 1, "method": "lower"}
    np.testing.assert_array_equal(mc.nanquantile(x, q, **how), np.nanquantile(host, q, **how))


@pytest.mark.exhaustive
@pytest.mark.devices("cpu")
def test_a_selected_median_maps_and_has_a_gradient(device):
    host = np.random.default_rng(0).normal(size=(2, 40_001))
    got = mc.vmap(mc.grad(mc.median))(mc.asarray(host, device=device))
    np.testing.assert_array_equal(got.read(), host == np.median(host, 1, keepdims=True))
