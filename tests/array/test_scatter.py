"""`ufunc.at`, and the primitive under it."""

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import same
from harness.operands import DTYPES, bfloat16, strided, values
from metalcore.array.scatter_fold import ScatterFold, scatter_fold

on_cpu = pytest.mark.devices("cpu")


def check(device, name, host, key, given, ulps=0):
    x = strided(np.random.default_rng(1), host, device)
    items = key if isinstance(key, tuple) else (key,)
    moved = tuple(mc.asarray(i, device=device) if isinstance(i, np.ndarray) else i for i in items)
    getattr(mc, name).at(x, moved, *given)
    expected = host.copy()
    with np.errstate(all="ignore"):
        getattr(np, name).at(expected, key, *given)
    same(x, expected, ulps, (name, key))


@pytest.mark.parametrize(
    ("count", "width", "length"), [(3, 1, 9000), (40, 5, 300), (5000, 2, 70), (7, 1, 1)]
)
def test_every_repeat_is_added(device, count, width, length):
    rng = np.random.default_rng(0)
    x = mc.ones((count, width), mc.float32, device=device)
    places = rng.integers(-min(count, 30), min(count, 30), length)
    given = rng.integers(-9, 9, (length, width)).astype("f4")
    mc.add.at(x, mc.asarray(places, device=device), given)
    expected = np.ones((count, width), "f4")
    np.add.at(expected, places, given)
    same(x, expected)


@on_cpu
@pytest.mark.parametrize("way", ["_by_parts", "_by_sorting"])
@pytest.mark.parametrize(("count", "width", "length"), [(5, 1, 600_000), (900, 70, 3000)])
def test_both_launchers_give_the_sums_with_the_same_bits_each_run(
    device, monkeypatch, way, count, width, length
):
    monkeypatch.setattr(ScatterFold, "_by_parts", getattr(ScatterFold, way))
    length += way == "_by_sorting"  # Programs are kept by shape.
    rng = np.random.default_rng(0)
    places, given = rng.integers(-1, count + 1, length), rng.random((length, width), "f4")
    expected = np.zeros((count + 1, width))
    np.add.at(expected, places, given)
    old = np.zeros((count, width), "f4")
    runs = [
        scatter_fold("sum", *(mc.asarray(v, device=device) for v in (old, places, given))).read()
        for _ in range(3)
    ]
    np.testing.assert_allclose(runs[0], expected[:count], 1e-5)
    assert len({run.tobytes() for run in runs}) == 1


TALLIES = [
    pytest.param(
        *case, dtype, marks=[] if case[1] > 10**5 and dtype == "f4" else [pytest.mark.exhaustive]
    )
    for case in [(12, 20_001), (5000, 20_001), (4500, 150_001)]
    for dtype in ["f4", "f8", "i4", "i8"]
]


@pytest.mark.parametrize(("count", "length", "dtype"), TALLIES)
def test_atomics_give_each_total_to_its_own_precision(device, monkeypatch, count, length, dtype):
    """In one band of threadgroup memory, in the device's, and in several bands."""
    monkeypatch.setattr(ScatterFold, "_by_parts", ScatterFold._by_atomics)
    monkeypatch.setattr("metalcore.array.scatter_fold._WORTH_SORTING", 0)
    rng = np.random.default_rng(0)
    places, old = rng.integers(-1, count + 1, length), values(rng, count, dtype)
    if dtype[0] == "i":
        given = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, places.size, dtype)
    else:
        limits = np.finfo(dtype)
        scales = np.geomspace(limits.tiny * 2**30, limits.max / 2**20, count + 2)
        given = (rng.normal(size=places.size) ** 5 * scales[places] / 1e3).astype(dtype)
        places[:5], given[:5] = [0, 1, 2, 2, 3], [np.inf, -np.inf, np.inf, -np.inf, np.nan]
        old[:] = 0
    expected = np.append(old, old[0]).astype(np.longdouble if dtype[0] == "f" else dtype)
    with np.errstate(invalid="ignore"):
        np.add.at(expected, places, given)
    got = scatter_fold("sum", *(mc.asarray(v, device=device) for v in (old, places, given)))
    same(got, expected[:count].astype(dtype), ulps=4)


@on_cpu
def test_memory_grows_with_the_indices_and_not_the_target(device):
    x = mc.zeros(1 << 24, mc.float32, device=device)
    places = mc.asarray([5, 9, 5], device=device)
    device.synchronize()
    with device.profile() as profile:
        mc.add.at(x, places, 2)
    assert max(np.prod(record.grid) for record in profile.records) < 1000
    assert x[4:10].tolist() == [0, 4, 0, 0, 0, 2]


@on_cpu
@pytest.mark.parametrize("size", [4, 400])
def test_an_index_out_of_range_raises_and_changes_nothing(device, size):
    x = mc.zeros(size, mc.float32, device=device)
    with pytest.raises(IndexError):
        mc.add.at(x, mc.asarray([1, size], device=device), 1)
        x.read()
    assert not x.read().any()


KEYS = [
    np.array([1, 1, -1, 0]),
    (slice(None), np.array([[0, 2], [2, 2]])),
    (np.array([0, 0, 3]), slice(1, None), np.array([1, 1, 0])),
    (..., [2, 2], None),
    (2, 1, 0),
    slice(None, None, 2),
    np.arange(40) % 3 == 0,
    np.zeros(0, int),
]


@on_cpu
@pytest.mark.parametrize("name", ["add", pytest.param("divide", marks=pytest.mark.exhaustive)])
def test_keys_select_as_in_numpy(device, exhaustive, name):
    rng = np.random.default_rng(0)
    host = values(rng, (40, 3, 5), "f4")
    for key in KEYS if exhaustive else KEYS[1:3]:
        check(device, name, host, key, [values(rng, host[key].shape[-1:], "f4")])


@pytest.mark.exhaustive
@on_cpu
@pytest.mark.parametrize("dtype", [d for d in DTYPES if d != bfloat16], ids=str)
@pytest.mark.parametrize("name", ["add", "multiply", "maximum", "fmin"])
def test_each_fold_in_each_dtype(device, name, dtype):
    rng = np.random.default_rng(0)
    host, given = (values(rng, n, dtype, edges=True) for n in (9, 20))
    check(device, name, host, rng.integers(0, 9, 20), [given], ulps=16)


@on_cpu
def test_other_functions_apply_once_for_each_repeat(device):
    check(device, "negative", np.arange(4), np.array([0, 1, 1, 2, 1, 2]), [])
    check(device, "add", np.arange(4), np.array([1, 1, 2]), [np.array([0.6, 0.6, -3.5])])
