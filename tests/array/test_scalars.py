"""Scalars, read-only views and lost imaginary parts, as NumPy has them."""

import contextlib
import copy
import operator
import pickle
import warnings

import numpy as np
import pytest
from numpy.exceptions import ComplexWarning

import metalcore as mc
from harness.comparison import same

ZERO_D = """
    v[0]; m[1, 2]; v[v.argmax()]; v[xp.asarray(1)]; z[()]; v.flat[1]; next(iter(v)); xp.take(v, 1)
    v.sum(); v[:0].sum(); v.min(); v.prod(); v.mean(); v.std(); v.var(); v.argmax(); xp.ptp(v); z.max()
    xp.nanmax(v); xp.nanmean(v); xp.nansum(v); xp.average(v, weights=v); xp.count_nonzero(v); m.trace()
    v @ v; xp.dot(v, v); xp.vdot(v, v); xp.inner(v, v); xp.vecdot(v, v); xp.dot(z, z); np.add.reduce(v)
    xp.linalg.norm(v); xp.linalg.norm(m, 1); xp.linalg.matrix_norm(m); xp.searchsorted(v, 2.0)
    z + 1; 1 - z; -z; z ** 2; s * s; xp.sqrt(2.0); xp.sin(z); xp.sinc(z); xp.angle(z); xp.round(z, 1)
    xp.round(v.argmax()); xp.clip(z, 0, 9); xp.clip(z, None, None); xp.nan_to_num(z); xp.nan_to_num(c)
    s.astype("f4"); s.copy(); s.conj(); c.real; c.imag; s.real; s.imag; s.T; s.squeeze(); s.reshape(())
    xp.flip(z); xp.astype(s, "f4"); copy.copy(s); copy.deepcopy(s); pickle.loads(pickle.dumps(s))
    xp.unravel_index(4, (3, 3))[0]; xp.random.normal() * 0 + s; s.view("i8") // 2; s.to_device("cpu")
    z; z[...]; v[0, ...]; v[:1].reshape(()); v[:1].squeeze(); z.copy(); z.astype("f4"); z.T; z.real
    xp.asarray(2.0); xp.asarray(s); xp.array(s); xp.copy(s); s[...]; xp.zeros(()); xp.full((), s)
    xp.ones_like(s); xp.where(True, s, z); xp.tensordot(v, v, 1); pickle.loads(pickle.dumps(z))
    v[v.argmax(), ...]
"""
VIEWS = """
    xp.diag(m); xp.diagonal(m, 1); m.diagonal(); xp.linalg.diagonal(m); xp.broadcast_to(v, (2, 3))
    xp.broadcast_to(v, (3,)); xp.broadcast_to(v, (2, 3))[0]; v.imag; m.diagonal()[::-1]
    m.diagonal().reshape(3, 1).T; m.diagonal().view("i8"); (m * 1j).diagonal().real
    xp.asarray(m.diagonal()); xp.diag(v); m.diagonal().copy(); m.diagonal()[[0, 1]]; m.diagonal() + 1
    m.T; m[1]; (v * 1j).imag; xp.broadcast_arrays(v, v)[0]; m[v.argmax()]; m[:, v.argmin()]
"""
WRITES = """
    x += 1; x[...] = 0; x[:] = x[::-1].copy(); x[[0]] = 0; x[x == x] = 0; x.fill(0); x.sort()
    x **= 2; x.flat[0] = 0; x.real = 0; xp.add(x, x, out=x); np.copyto(x, 0)
"""


def cases(text):
    return [case.strip() for case in text.strip().replace("\n", ";").split(";")]


def names(xp):
    v, m = xp.asarray([1.0, 2.0, 3.0]), xp.asarray(np.arange(9.0).reshape(3, 3))
    arrays = {"v": v, "m": m, "z": xp.asarray(2.5), "s": v.sum(), "c": v.sum() * 1j}
    return {"xp": xp, "np": np, "copy": copy, "pickle": pickle, **arrays}


@pytest.mark.parametrize("case", cases(ZERO_D))
def test_in_place_operators_rebind_just_what_is_a_scalar_in_numpy(case):
    def run(xp):
        given = names(xp)
        first = second = eval(case, given)
        second += 1
        return second is first, [first, second, *(given[name] for name in "vmzsc")]

    (kept, ours), (numpy_kept, theirs) = run(mc), run(np)
    assert kept == numpy_kept
    for got, expected in zip(ours, theirs, strict=True):
        same(got, expected, ulps=4)


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "and",
        "or",
        "xor",
        "lshift",
        "rshift",
    ],
)
def test_a_scalar_may_change_dtype_and_shape_in_place(device, name):
    host, update = np.array([3, 4]), getattr(operator, f"i{name}")
    x = mc.asarray(host, device=device)
    total = x.sum()
    for _ in range(2):
        same(update(total, x), update(host.sum(), host), ulps=2)
    same(total, host.sum())


def test_nothing_writes_through_to_a_scalar(device):
    total = mc.asarray([1.0, 2.0], mc.float32, device=device).sum()
    for array in mc.asarray(total), total[None], total.reshape(1), np.asarray(total):
        array[...] = 0
    zero = device.compile("kernel void zero(device float* x) { x[0] = 0; }")["zero"]
    for write in (
        lambda: total.__setitem__(..., 0),
        lambda: total.fill(0),
        lambda: mc.sin(total, out=total),
        lambda: zero(total, grid=1),
    ):
        with pytest.raises(TypeError, match="expected a writable array, got a scalar"):
            write()
    assert float(total) == 3


def test_scalars_are_keys_and_random_ones_are_scalars():
    v = mc.asarray([1, 2, 2])
    assert {2: "found"}[v.max()] == "found" and len(set(v)) == 2
    for array in v, mc.asarray(1), mc.random.random(()):
        with pytest.raises(TypeError, match="unhashable"):
            hash(array)
    assert {mc.random.integers(1), mc.random.uniform(0, 0), mc.random.normal(0, 0)} == {0}


def test_jit_keeps_scalars_scalars(device):
    def step(t, clock, v):
        t += v.min()
        clock += 1
        return t

    ours, v = mc.jit(step), np.array([1.0, 2.0])
    results = []
    for function, x in (ours, mc.asarray(v, device=device)), (step, v):
        times, clock = [x.sum()], np.zeros_like(x[0])
        for _ in range(5):
            times.append(function(times[-1], clock, x))
        results.append([*map(float, times), float(clock)])
    assert results[0] == results[1]


def test_a_scalar_selects_a_row_under_jit_too():
    @mc.jit
    def clear(m):
        m[m[0].argmax()][0] = 0

    m = mc.asarray([[1, 2], [3, 4]])
    clear(m)
    assert m.tolist() == [[1, 2], [0, 4]]


@pytest.mark.parametrize("view", cases(VIEWS))
def test_views_are_read_only_where_numpys_are(view):
    def run(xp, write):
        given = names(xp)
        given["x"] = eval(view, given)
        try:
            exec(write, given)
        except ValueError as error:
            assert "read-only" in str(error)
            return True, [given[name] for name in "xvm"]
        return False, [given[name] for name in "xvm"]

    for write in cases(WRITES):
        (refused, ours), (numpy_refused, theirs) = run(mc, write), run(np, write)
        assert refused == numpy_refused, write
        for got, expected in zip(ours, theirs, strict=True):
            same(got, expected, context=write)


def test_a_read_only_view_follows_its_array_and_is_not_lent_for_writing(device):
    m = mc.zeros((2, 2), device=device)
    line = m.diagonal()
    m += 1
    assert line.tolist() == [1, 1] and not np.asarray(line).flags.writeable
    with contextlib.suppress(ValueError):  # A copy from private storage is read-only.
        np.from_dlpack(line, device="cpu")[...] = 5
    assert m.tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize(
    "case",
    cases("""
        c.astype(float); w.astype("f4"); w.astype(int); w.astype(bool); w.astype("c8"); v[:] = w
        v[0] = c; v[[0, 1, 2]] = w; v[v > 1] = c; v.fill(c); v.real = w; v.flat[:] = w; v[0] = 1j
        v[:] = np.ones(3, complex); v[0] = np.complex64(1j); xp.asarray(w, float); xp.full_like(v, c)
        w.sum(dtype=float); w.mean(dtype=float); w.cumsum(dtype=float); np.asarray(w, float); v += w
        np.copyto(v, w, casting="unsafe"); w.any(); abs(w); w.real; w.var(); xp.count_nonzero(w)
    """),
)
def test_dropping_an_imaginary_part_warns_as_numpy_does(case):
    def run(xp):
        given = names(xp)
        given["w"] = given["v"] * (1 + 1j)
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            try:
                exec(case, given)
            except TypeError:
                return TypeError
        return {each.category for each in said}

    assert run(mc) == run(np)


def test_the_warning_names_the_callers_line():
    with pytest.warns(ComplexWarning) as said:
        mc.asarray(mc.asarray([1j]), float)
    assert [each.filename for each in said] == [__file__]
