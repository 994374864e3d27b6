"""The dtypes that Python's numbers take, alone and beside arrays."""

import threading

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import same
from metalcore import nn

HOST = np.array([0.1, 0.2, 0.3])


@pytest.fixture
def float32_default():
    mc.set_default_float(mc.float32)
    yield
    mc.set_default_float(mc.float64)


ALONE = """
    xp.zeros(2); xp.ones(2); xp.empty(0); xp.eye(2); xp.identity(2); xp.full(2, 0.1); xp.full(2, 0.1j)
    xp.asarray(0.1); xp.asarray([[0.1, 2]]); xp.array([0.1j]); xp.asarray([]); xp.zeros_like([0.1])
    xp.arange(1550.0, 1560.0, 0.001); xp.arange(1000.0, 1001.0, 1e-5); xp.linspace(0, 1, 7)
    xp.sqrt(2.0); xp.exp(0.3j); xp.add(1, 0.1); xp.add([0.2], [0.1])
    xp.sqrt([2.0]); xp.where(True, 0.1, 2); xp.where([True, False], 0.1, 0.2); xp.sum([0.1, 0.2])
    xp.fft.fftfreq(6, 0.1); xp.fft.rfftfreq(6); xp.asarray([np.float32(1), 0.1]); xp.clip(0.1, 0, 1)
    xp.asarray([xp.ones((), "f4"), xp.sqrt(2.0)])
"""
FAR_FROM_ONE = """
    xp.sqrt(2 * 9.109e-31 * (xp.linspace(1, 2, 3) * 1.602e-19)) / 1.055e-34
    xp.sqrt(6.626e-34 * 9.109e-31) * 1e32; xp.exp(100.0); xp.log10(1e-50); xp.isfinite(1e300)
"""
OTHER_DTYPES = """
    xp.arange(np.int8(3)); xp.arange(np.float32(3)); xp.where(0.5, 1, 2); xp.less(2**70, 1.0)
    xp.arange(0.5, 3, xp.inf); xp.arange(0.5, 3, -xp.inf); xp.arange(3, 0, -xp.inf)
    xp.arange(0, 1e-300, 1e300); xp.arange(1, 3, xp.inf, dtype=int); xp.arange(1.0, 1.0, xp.inf)
    xp.diff(xp.asarray([3, 1], xp.uint8), prepend=0); xp.asarray([1.0, -1.0]) // [-xp.inf, xp.inf]
"""
BESIDE = """
    np.append(x, 1700000001.0); np.append(0.1, x); np.append(x, [1e-50]); np.append(x, 0.1j)
    np.concatenate([x, L]); np.stack([L, x]); np.hstack([0.1, x]); np.vstack([x, L])
    np.dstack([x, L]); np.column_stack([L, x]); xp.asarray([x, L]); xp.asarray([[x[0]], [0.1]])
    x @ L; L @ x; np.matmul(x, L); np.dot(x, L); np.dot(0.1, x); np.inner(L, x); np.vdot(L, x)
    np.vecdot(x, L); np.tensordot(x, L, 1); np.outer(x, L); np.cross(x, L[::-1])
    np.linalg.outer(L, x); np.linalg.cross(L[::-1], x); np.multiply.outer(x, L)
    np.diff(x, prepend=[0.1]); np.diff(x, append=0.1); xp.diff(L, prepend=x); xp.gradient(L, x[0])
    np.where(x > 0.15, x, 2.085); np.where(x > 0.15, L, x[0]); np.clip(x, 0.15, L); xp.clip(L, x / 2, 1)
    np.average(x, weights=L); xp.average(L, weights=x); np.pad(x, 1, constant_values=0.1)
    np.full_like(x, 0.1); np.full_like(x, L); np.nan_to_num(x * np.nan, nan=0.1); np.gradient(x, 0.1)
    np.broadcast_arrays(x, 0.1)[1]; np.meshgrid(x, L)[1]; xp.linspace(x[0], 0.7, 4); np.round(x, 1)
    xp.arange(x[0], 0.7, 0.1); xp.fft.fftfreq(4, x[0]); x ** 0.1; 0.1 ** x; divmod(x, L[::-1])[1]
    np.searchsorted(x, 0.1); np.searchsorted(L, x, "right"); np.isin(x, L); np.isin(L, x)
    np.isclose(x, L, 0, 0); np.isclose(0.1, x, 0, 0); np.lexsort((x, [0.1 + 1e-12, 0.1, 0.1]))
    xp.asarray(np.array_equal(x, None)); xp.asarray(np.array_equal(x, L)); xp.asarray(np.allclose(L, x, 0, 0))
"""
INTO = """
    np.full(2, 0.1, like=x); np.array(L, like=x); np.asarray(L, like=x); np.zeros(2, like=x)
    np.arange(0.1, 0.4, 0.1, like=x); np.add(0.1, L, out=x); xp.sqrt(2.0, out=x); xp.power(L, 0.1, out=x)
    np.concatenate([x[:0] > 0, L], out=x); np.copyto(x, L[::-1]) or x; x.fill(0.1) or x
    x.__iadd__(L); x.__setitem__([2, 1, 0], L) or x; x.__setitem__(x > 0.15, 0.7) or x
    xp.sum(L, dtype=float); xp.prod(L, dtype=float); xp.mean(L, dtype=float); xp.var(L, dtype=float)
    xp.nansum(L, dtype=float); xp.nanmean(L, dtype=float); xp.cumsum(L, dtype=float)
    xp.cumulative_prod(L, dtype=float); xp.trace([L], dtype=float); xp.linalg.trace([L], dtype=float)
    xp.concatenate([L, L], dtype=float); xp.stack([L], dtype=float); xp.full(3, L, float)
    np.append((x > 0).astype(int), 0.1); (x > 0).astype(int) + L
"""
BINARY = [
    name
    for name in dir(mc)
    if isinstance(ufunc := getattr(np, name, None), np.ufunc)
    and (ufunc.signature, ufunc.nout) == (None, 1)
    and any(types.startswith("dd->") for types in ufunc.types)
]


def cases(*texts):
    return [case.strip() for text in texts for case in text.strip().replace("\n", ";").split(";")]


def both(case, host=HOST, device=None):
    """What we and NumPy make of it."""
    given = {"np": np, "L": HOST.tolist()}
    ours = eval(case, {**given, "xp": mc, "x": mc.asarray(host, device=device)})
    return ours, eval(case, {**given, "xp": np, "x": host.copy()})


@pytest.mark.parametrize("case", cases(ALONE, FAR_FROM_ONE, OTHER_DTYPES))
def test_python_numbers_alone_give_numpys_dtypes_and_values(case):
    same(*both(case), ulps=4)


@pytest.mark.parametrize("case", cases(ALONE))
def test_the_default_float_can_be_float32(case, float32_default):
    ours, theirs = both(case)
    same(ours, theirs.astype("c8" if theirs.dtype.kind == "c" else "f4"), ulps=4)


@pytest.mark.parametrize("default", ["float64", "float32"])
def test_python_floats_keep_their_digits_beside_float64(default, float32_default):
    mc.set_default_float(default)
    binary = [f"xp.{name}({pair})" for name in BINARY for pair in ("x, 0.1", "L[::-1], x")]
    for case in cases(BESIDE, INTO) + binary:
        same(*both(case), ulps=16, context=case)


def test_float32_beside_python_numbers_has_numpys_dtypes():
    weak = "x * 0.1; 2 - x; x * 1j; xp.where(x > 0, x, 0.1); xp.clip(x, 0, 0.2); x.mean() / 3.0"
    for case in cases(weak, "np.isclose(x, 0.1, 0, 0); x + L; np.append(x, 0.1); x @ L"):
        same(*both(case, HOST.astype("f4")), ulps=4, context=case)


def test_nothing_widens_float32_under_that_default(float32_default):
    x = mc.asarray(HOST, mc.float32)
    for case in "x + L", "np.append(x, 0.1)", "x @ L", "mc.average(x, weights=L)":
        assert eval(case, {"np": np, "mc": mc, "x": x, "L": HOST.tolist()}).dtype == mc.float32


@pytest.mark.devices("cpu", "cuda")
def test_random_numbers_take_the_default_or_their_parameters_dtype(device, float32_default):
    centre = mc.asarray(np.full(4, 1550.123456789), device=device)
    for default in mc.float32, mc.float64:
        mc.set_default_float(default)
        for draw in mc.random.random, mc.random.standard_normal, mc.random.normal:
            assert draw(size=2, device=device).dtype == default
        for drawn in mc.random.normal(centre, 1e-9), mc.random.uniform(centre, centre + 1e-9):
            assert drawn.dtype == mc.float64 and 0 < float(abs(drawn - centre).max()) < 1e-8


def test_the_default_holds_in_every_thread_and_in_jit(float32_default):
    seen = []
    thread = threading.Thread(target=lambda: seen.append(mc.zeros(1).dtype))
    thread.start()
    thread.join()
    assert seen == [mc.float32] and mc.get_default_float() == mc.float32
    assert mc.__array_namespace_info__().default_dtypes()["complex floating"] == mc.complex64

    step, mask = mc.jit(lambda mask: mc.where(mask, 0.1, 0.2)), mc.asarray([True])
    for default in mc.float32, mc.float64:
        mc.set_default_float(default)
        for _ in range(4):
            same(step(mask), np.array([0.1], default))


@pytest.mark.parametrize("dtype", [mc.float16, mc.int32, mc.complex64, None])
def test_other_defaults_are_refused(dtype):
    with pytest.raises(ValueError, match="set_default_float: expected float32 or float64"):
        mc.set_default_float(dtype)
    assert mc.get_default_float() == mc.float64


def test_networks_stay_float32():
    assert nn.Linear(2, 2)([[1.0, 2.0]]).dtype == nn.relu([0.5]).dtype == mc.float32
    fused = nn.fuse(nn.Conv2d(1, 1, 1, bias=False), nn.BatchNorm2d(1).eval())
    assert {x.dtype for x in fused.state_dict().values()} == {mc.float32}
