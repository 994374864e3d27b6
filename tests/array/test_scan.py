"""Scans and nonzero, against NumPy."""

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import same
from metalcore.array import scan_launch
from metalcore.graph import dtypes

# Short and long rows, whole and partial chunks, and few and many columns.
SHAPES = [
    ((1,), 0),
    ((33,), 0),
    ((1024,), 0),
    ((5, 1153), 1),
    ((140_001,), 0),
    ((70, 7), -1),
    ((2, 300, 3), 1),
    ((200, 1100), 0),
]
SAMPLED = [("int8", "sum"), ("float32", "sum"), ("float64", "sum"), ("complex64", "prod")]


def numbers(shape, dtype, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    rng = np.random.default_rng(seed)
    values = rng.integers(-3, 4, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.integers(-3, 4, shape)
    return values.astype(dtype)


def units(shape, dtype):
    """Factors whose products are exact in any order, or wrap."""
    choices = {"c": [1, -1, 1j, -1j], "f": [1, -1]}.get(dtypes.kind_of(np.dtype(dtype)), [1, 3, -1])
    return np.random.default_rng(1).choice(choices, shape).astype(dtype)


def check_scan(device, dtype, name):
    make = numbers if name == "sum" else units
    for index, (shape, axis) in enumerate(SHAPES):
        x, options = make(shape, dtype), {"axis": axis, "include_initial": index % 2 == 0}
        got = getattr(mc, f"cumulative_{name}")(mc.asarray(x, device=device), **options)
        oracle = getattr(np, f"cumulative_{name}")
        if x.dtype in (mc.float16, mc.bfloat16):
            same(got, oracle(x.astype(np.float32), **options).astype(dtype))
        else:
            same(got, oracle(x, **options))


@pytest.mark.not_on("metal")
@pytest.mark.parametrize(("dtype", "name"), SAMPLED)
def test_scans_match_numpy(device, dtype, name):
    check_scan(device, dtype, name)


@pytest.mark.devices("metal")
def test_scans_match_numpy_in_emulated_float64(device):
    check_scan(device, *next(case for case in SAMPLED if np.dtype(case[0]) == "f8"))


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["sum", "prod"])
@pytest.mark.parametrize("dtype", dtypes.MSL_TYPES, ids=str)
def test_every_dtype(device, dtype, name):
    check_scan(device, dtype, name)


@pytest.mark.devices("sanitizer")
def test_the_simd_group_kernels_have_no_race(device, monkeypatch):
    monkeypatch.setattr(scan_launch, "uses_simd_groups", lambda device: True)
    mask = numbers(70_000, np.int8) > 1
    same(mc.flatnonzero(mc.asarray(mask, device=device)), np.flatnonzero(mask))


@pytest.mark.parametrize("size", [5, 2000])
def test_special_values_carry_forward(device, size):
    x = np.full(size, -0.0, np.float32)
    x[-3:] = np.inf, -np.inf, 1
    got = mc.cumsum(mc.asarray(x, device=device)).read()
    assert np.signbit(got[:-3]).all() and got[-3] == np.inf and np.isnan(got[-2:]).all()


@pytest.mark.not_on("sanitizer")
def test_half_precision_is_summed_in_float32(device):
    got = mc.cumsum(mc.asarray(np.ones(20, mc.bfloat16) / 3, device=device))
    same(got, (np.arange(1, 21) * float(mc.bfloat16.type(1 / 3))).astype(mc.bfloat16))


@pytest.mark.devices("cpu", "cuda")
def test_numpys_spellings_views_and_dtypes(device):
    host = numbers((6, 5), np.int8) * 40
    x = mc.asarray(host, device=device)
    same(np.cumsum(x.T[::-1]), np.cumsum(host.T[::-1]))
    same(x.cumsum(0, np.int8), host.cumsum(0, np.int8))
    same(x.cumprod(axis=1), host.cumprod(axis=1))
    same(mc.cumsum(x, dtype=bool), np.cumsum(host, dtype=bool))
    same(mc.cumsum(x[0, 0]), np.cumsum(host[0, 0]))
    for axis in (0, 1):
        options = {"axis": axis, "include_initial": True}
        same(mc.cumulative_prod(x[:0], **options), np.cumulative_prod(host[:0], **options))


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
def test_flatnonzero_matches_numpy(device, share):
    for size in (0, 1, 255, 1025, 140_001):
        mask = np.random.default_rng(size).random(size) < share
        same(mc.flatnonzero(mc.asarray(mask, device=device)), np.flatnonzero(mask))


@pytest.mark.devices("cpu", "cuda")
def test_nonzero_gives_an_index_for_each_axis(device):
    host = numbers((4, 5, 6), np.float32)
    host[0, 0, :2] = np.nan, -0.0
    x = mc.asarray(host, device=device)
    for ours, theirs in ((x, host), (x[:, :0], host[:, :0])):
        for got, expected in zip(ours.nonzero(), theirs.nonzero(), strict=True):
            same(got, expected)
    same(np.argwhere(x), np.argwhere(host))


@pytest.mark.devices("cpu")
def test_bad_arguments_are_refused(device):
    x = mc.asarray(np.ones((2, 2)), device=device)
    with pytest.raises(ValueError, match=r"cumulative_sum: expected an axis.*\(2, 2\)"):
        mc.cumulative_sum(x)
    with pytest.raises(np.exceptions.AxisError):
        mc.cumprod(x, axis=2)
    with pytest.raises(ValueError, match="0-d"):
        mc.nonzero(x[0, 0])
