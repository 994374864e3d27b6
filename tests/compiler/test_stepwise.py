import numpy as np
import pytest

import metalcore as mc
from harness.comparison import same
from metalcore import compiler
from metalcore.array import kernels


@pytest.fixture
def plans(monkeypatch):
    """The listings that have been planned."""
    made, planned = [], compiler.planned
    monkeypatch.setattr(compiler, "planned", lambda *args: made.append(args[1]) or planned(*args))
    compiler.forget()
    return made


def cholesky(xp, a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= (a[i, :j] * a[j, :j]).sum()
            a[i, j] /= a[j, j]
        a[i, i] = xp.sqrt(a[i, i] - (a[i, :i] * a[i, :i]).sum())
    return a


def test_a_triangular_loop_is_right_and_hardly_planned(device, plans):
    start = np.random.default_rng(0).random((24, 24))
    start = start @ start.T + 24 * np.eye(24)
    a = mc.asarray(start, device=device)
    before, row = a * 1, a[3]
    cholesky(mc, a)
    np.testing.assert_allclose(np.tril(a.read()), np.linalg.cholesky(start), 1e-12)
    same(before, start)
    same(row, a.read()[3])
    assert sum(map(len, plans)) < 300


def test_one_larger_step_does_not_have_a_long_loop_planned(device, plans):
    host = np.ones((100, 100), "f4")
    x = mc.asarray(host, device=device)
    for each in host, x:
        each += each
        for n in range(1, 40):
            each[n, :n] += each[n - 1, :n]
    same(x, host)
    assert not plans


def test_a_loop_over_columns_compiles_one_kernel(device):
    def added(x, n):
        x[:, n + 1] += x[:, n]

    x = mc.asarray(np.ones((9000, 40), "f4"), device=device)
    assert len({mc.explain(added, x, n).kernels[0].source for n in range(3)}) == 1


def test_a_loop_that_repeats_is_planned_in_the_end(device, plans):
    x = mc.zeros(7, "f4", device=device)
    for _ in range(60):
        for _ in range(100):
            x += 1
        mc.eval(x)
    same(x, np.full(7, 6000, "f4"))
    assert len(plans) == 1


def test_overlapping_and_pinned_writes(device, monkeypatch, plans):
    monkeypatch.setattr(compiler.settings, "stepwise", True)
    host = np.arange(30.0).reshape(5, 6)
    x = mc.asarray(host, device=device)
    memory = kernels.writing(x)
    for each in (host, x):
        each[1:] = each[:-1]
        each[:, ::-1] = each
        each[2, 1:] *= each[2, :-1]
    same(x, host)
    np.testing.assert_array_equal(memory.read().view(np.float64), host.ravel())
    assert not plans


FOLDS = [((3000,), None), ((40, 7), 0), ((7, 40), 1), ((100, 5), 0), ((6, 5, 30), (0, 2))]


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
@pytest.mark.parametrize(("shape", "axis"), FOLDS)
def test_a_sum_has_the_bits_of_a_planned_one(device, monkeypatch, plans, shape, axis, dtype):
    host = np.random.default_rng(1).standard_normal(shape[::-1]).astype(dtype).T
    x = mc.asarray(host.T, device=device).T

    def results():
        compiler.forget()
        y = mc.sin(x)
        return (y / y.sum(axis, keepdims=True)).read(), (x * x).sum(axis).read()

    planned = results()
    monkeypatch.setattr(compiler.settings, "stepwise", True)
    plans.clear()
    for got, wanted in zip(results(), planned, strict=True):
        assert got.tobytes() == wanted.tobytes()
    assert not plans
    np.testing.assert_allclose(planned[1], (host * host).sum(axis), 2e-2 if dtype == "f2" else 1e-5)


def test_many_arrays_and_long_steps_share_few_launches(device, monkeypatch, plans):
    monkeypatch.setattr(compiler.settings, "stepwise", True)
    hosts = [np.arange(3000.0 if n == 7 else 30.0) + n for n in range(20)]
    arrays = [mc.asarray(host, device=device) for host in hosts]
    with device.profile() as profile:
        for each in hosts, arrays:
            for n in range(40):
                each[n % 20][n // 2 :] += (each[n // 2][:9] * each[-n // 3][9:18]).sum() / 2**20
    for got, expected in zip(arrays, hosts, strict=True):
        same(got, expected, ulps=8)
    assert not plans and len(profile.records) < 30


def test_a_loop_over_ragged_rows_is_hardly_planned(device, plans):
    rng = np.random.default_rng(0)
    ends = np.cumsum([0, *rng.integers(0, 9, 150)])
    hosts = rng.integers(-50, 50, ends[-1]), rng.random(ends[-1]), rng.random(50), np.zeros(150)
    arrays = [mc.asarray(host, device=device) for host in hosts]
    for columns, entries, x, y in hosts, arrays:
        for row in range(150):
            part = slice(ends[row], ends[row + 1])
            y[row] = entries[part] @ x[columns[part]]
    same(arrays[-1], hosts[-1], ulps=8)
    assert sum(map(len, plans)) < 100


STEPPED = {
    "gathers": [
        "x[i]",
        "x[:, i]",
        "x[..., i[::-1]]",
        "x[i, j]",
        "x[i, :, j]",
        "x[i[:, None], j]",
        "x[::-2, i, j]",
    ],
    "scatters": [
        "put(x, i, 7)",
        "put(x, (..., j), x[..., 1:4] * 1.5)",
        "put(x[0], [0, 3], x[0, [3, 0]])",
    ],
    "rolls and joins": [
        "xp.roll(x, (2, -9), (0, 2))",
        "xp.roll(x[:, :1], 3, 1)",
        "xp.concatenate([x[:, ::-2], x[:, :1], x.astype('f4')], 1)",
        "xp.stack([i, j], 1)",
        "xp.arange(3, 40, 2, device=x.device)",
    ],
    "pads": [
        f"xp.pad(x[:{n}, 0], ((8, 1), (0, 17)), {mode!r})"
        for mode in ["constant", "edge", "wrap", "reflect", "symmetric"]
        for n in (1, 3)
    ],
    "kernels written by hand": [
        "xp.sort(x[::-1, 2] % 13) + 1",
        "add_at(xp, x[0, 0], j, i.astype('i2'))",
    ],
}


def put(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def add_at(xp, x, places, values):
    xp.add.at(x := x.copy(), places, values)
    return x


@pytest.mark.parametrize("family", STEPPED)
def test_other_primitives_run_a_node_at_a_time(device, monkeypatch, plans, family):
    monkeypatch.setattr(compiler.settings, "stepwise", True)
    x = np.arange(210, dtype="i2").reshape(7, 6, 5)
    hosts = {"x": x, "i": np.array([3, -1, 0]), "j": np.uint8([4, 4, 1])}
    arrays = {name: mc.asarray(host, device=device) for name, host in hosts.items()}
    for names, xp in (hosts, np), (arrays, mc):
        names |= {"x": names["x"].T, "xp": xp, "put": put, "add_at": add_at}
    results = [eval(text, arrays) for text in STEPPED[family]]
    mc.eval(*results)
    for text, got in zip(STEPPED[family], results, strict=True):
        same(got, eval(text, hosts))
    assert not plans


def test_a_bad_index_among_steps_spoils_only_what_comes_from_it(device, monkeypatch, plans):
    monkeypatch.setattr(compiler.settings, "stepwise", True)
    host = np.arange(6.0)
    x, indices = mc.asarray(host, device=device), mc.asarray([1, 8], device=device)
    before = x * 2 + 1
    bad, good = (x + 1)[indices + 1] * 2, (x + 1)[indices[:1] + 1] * 2
    x += (x + 1) * 3
    with pytest.raises(IndexError, match="index 9 is out of bounds for axis 0 with size 6"):
        device.synchronize()
    with pytest.raises(IndexError):
        bad.read()
    same(before, host * 2 + 1)
    same(good, np.array([6.0]))
    same(x, host + (host + 1) * 3)
    assert not plans
