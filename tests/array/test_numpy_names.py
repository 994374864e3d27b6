"""Calls that are run once with `xp` as metalcore and once as NumPy, or SciPy for `special`.

Each call meets float64. `--exhaustive` runs every row of the tables, and adds other dtypes, strided
operands, NaN and empty arrays.
"""

import inspect
import io
import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import assert_within
from harness.operands import strided

pytestmark = pytest.mark.devices("cpu", "cuda")

GENERAL = """
xp.median(t, (0, 2), keepdims=True); xp.median(v); xp.nanmedian(m, 0); xp.percentile(m, [10, 75.5], 1)
xp.quantile(v, 0.3); xp.nanquantile(m, [[0.2, 1]], 0, keepdims=True); xp.nanpercentile(v, 40)
xp.partition(v, 3)[3]; v[xp.argpartition(v, 3)[3]]; xp.sort_complex(v); xp.nanprod(m, 0)
xp.nancumsum(m); xp.nancumprod(m, 1); xp.nanargmax(m, 1); xp.nanargmin(v); xp.nanvar(m, 0, ddof=1)
xp.nanstd(v); xp.cov(m); xp.cov(v, v[::-1], bias=True); xp.corrcoef(m, rowvar=False)
xp.cov(m, fweights=[1, 2, 3, 1], aweights=[0.5, 1, 2, 1]); xp.cov(v)
xp.einsum("ij,kj", m, m); xp.einsum("ii->i", s); xp.einsum("ii", s); xp.einsum("...j,j->...", t, m[0])
xp.einsum("aij,jk,kl,ml->mai", t, s, s, m); xp.einsum(m, [0, 1], s, [1, 2], [2, 0])
xp.einsum("ij,ij->j", m[:1], m); xp.einsum("i,j->ij", v, w); xp.einsum("ijk->ki", t); xp.einsum(",i", 2, v)
xp.einsum("bij,bkj->kib", xp.tile(t, (1, 4, 3)), xp.tile(t, (1, 3, 3))); xp.einsum_path("ij,jk,k", m, s, s[0])[0]
xp.kron(m, w); xp.matvec(t, m[0]); xp.vecmat(m[:, 0], t)
xp.convolve(v, w); xp.convolve(w, v, "same"); xp.convolve(v, w[:2], "same"); xp.convolve(v, w, "valid")
xp.correlate(v, w); xp.correlate(w[:2], v, "same"); xp.correlate(v, w[:2], "same"); xp.correlate(w, v, "full")
xp.interp(m, [-2, 0, 0.5], w); xp.interp(v, [-1, 0, 1], w, -7, 9); xp.interp(v, [3, 1, 2], w, period=2.5)
xp.interp(0.25, [0, 1, 2], w); xp.trapezoid(m, axis=0, dx=0.5); xp.trapezoid(m, w, axis=0); xp.trapezoid(m, m)
xp.unwrap(3 * m); xp.unwrap(3 * v, period=4); xp.ediff1d(m, to_begin=w); xp.gradient(v, edge_order=2)
xp.gradient(m, [0, 1, 3], 0.5, edge_order=2); xp.gradient(v, xp.arange(7) ** 2)
xp.lib.stride_tricks.sliding_window_view(m, (2, 3)); xp.polyval(w, m); xp.polyval([1, 2], 3); xp.polyadd(v, w)
xp.polysub(w, v); xp.polymul(v, w); xp.polydiv(v, [2, 1, 1]); xp.polyder(v, 2); xp.polyint(w, 2, [1, 2])
xp.vander(w); xp.vander(w, 2, True); xp.poly(w); xp.union1d(v, w); xp.setxor1d(v, v[2:])
xp.intersect1d(m, m[1:], return_indices=True); xp.setdiff1d(v, v[::2])
xp.select([v > 1, v < 0], [v, 2], -1); xp.choose(i % 3, [v, 5, v * v]); xp.choose(i, [v, 1], mode="clip")
xp.piecewise(v, [v < 0, v > 1], [lambda x: x * x, 3, lambda x: x + 1]); xp.compress([0, 1, 1], m, 0)
xp.extract(m > 0, m); m.compress([1, 0, 1]); xp.put(m, [1, -1, 5], w[:2]) or m; m.put([13], 2, "wrap") or m
xp.putmask(m, m > 0, w) or m; xp.place(m, m > 0, w) or m; xp.fill_diagonal(m.T, w[:2], True) or m
xp.put_along_axis(m, xp.asarray([[1], [0], [3]]), 9, 1) or m; xp.copyto(m, m[0], where=m > 0) or m
xp.fill_diagonal(s, 1) or s; xp.fliplr(t); xp.flipud(v); xp.rot90(t, 3, (2, 1)); xp.rollaxis(t, 0, 2)
xp.atleast_3d(v, m); xp.hsplit(m, 2); xp.vsplit(m, [1]); xp.dsplit(t, 2); xp.block([[m, m[:, :1]], [v[:5]]])
xp.resize(m, (2, 9)); xp.delete(m, [0, -1], 1); xp.delete(v, slice(1, None, 2)); xp.delete(v, v > 0)
xp.insert(m, 1, w, 1); xp.insert(m, [3, 0], 7, 1); xp.insert(v, -2, w); xp.insert(m, [1], w[:, None], 1)
xp.trim_zeros(xp.pad(v, 2), "f"); xp.trim_zeros(xp.pad(m, 1)); xp.apply_along_axis(xp.diag, 1, t[:1, :, :2])
xp.apply_over_axes(xp.sum, t, [0, 2]); xp.diagflat(m[:2, :2], 1); xp.r_[v, 0, 1:3]; xp.c_[w, m]
xp.r_["0,2", w, w]; xp.r_["1,2,0", w, w]; xp.linspace(w, 2, 4, axis=1, retstep=True); xp.logspace(w, 1, 3)
xp.histogram(v); xp.histogram(m, 5, (-1, 1), True, m * m); xp.histogram(v, [-2, 0, 0.5, 3])
xp.histogram(m, "auto"); xp.histogramdd(m.T, (2, 3, 2)); xp.histogramdd([v, v], 2); xp.histogram2d(v, v, 3)
xp.histogram_bin_edges(v, 4); xp.digitize(m, [-1, 0, 2]); xp.digitize(v, [2, 0, -1], True); xp.bincount(i, v)
xp.shape(m), xp.ndim(t), xp.size(t, 1), xp.isscalar(v[0]), xp.isscalar(v), xp.iscomplexobj(v), xp.isrealobj(v)
xp.iscomplex(v); xp.isreal(v); xp.isposinf(v); xp.isneginf(v); xp.real_if_close(v + 0j); xp.asarray_chkfinite(v)
xp.array_equiv(m[:1], m[0]), xp.array_equiv(v, w), xp.shares_memory(v[::2], v[1::2]), xp.may_share_memory(v, v[1:])
xp.array2string(m), xp.array_str(v), xp.array_repr(v), xp.common_type(v), xp.min_scalar_type(3)
list(xp.ndenumerate(w)); xp.issubdtype(v.dtype, xp.floating); xp.i0(v)
xp.sum(m, 1, where=m > 0, initial=2); m.max(0, where=m < 1, initial=0); xp.min(m, initial=0, keepdims=True)
xp.all(m > 0, 1, where=m > -1); xp.mean(m, where=m < 1); xp.std(m, where=m < 1, ddof=1); xp.prod(w, initial=2)
xp.sum(m, 1, out=w); xp.clip(v, 0, 1, out=v); xp.matmul(m, s, out=m); xp.concatenate([w, m[0]], out=v)
xp.asfortranarray(m).strides, m.copy("F").strides, xp.zeros_like(m, order="F").strides; xp.array(v, ndmin=3)
xp.add(m, 1, out=m, where=m > 0); xp.multiply(v, 3, dtype="f4"); xp.add(v, 1, v); xp.less(v, 1, dtype=bool)
xp.add.reduce(t, (0, 1)); xp.subtract.reduce(m, 1, initial=1); xp.logaddexp.reduce(v); xp.hypot.reduce(m, None)
xp.logical_xor.reduce(m > 0, 1); xp.maximum.accumulate(m, 1); xp.subtract.accumulate(w); xp.add.accumulate(m)
xp.logaddexp.accumulate(v); xp.logical_or.accumulate(v > 0); xp.multiply.outer(m, w); xp.add.reduceat(v, [0, 4, 1, 5])
xp.minimum.reduceat(m, [0, 2], 1); xp.subtract.reduceat(v, [0, 3, 3]); np.add.reduceat(v, [1, 2]); np.median(m, 0)
xp.cbrt(v); xp.float_power(v, 2); xp.heaviside(v, 0.5); xp.logaddexp2(v, v[::-1]); xp.divmod(v, 2); xp.modf(v)
xp.frexp(v); xp.ldexp(v, i); xp.spacing(v); xp.fix(v); xp.degrees(v); xp.radians(v)
xp.argmax(m, 1); xp.argmin(v); xp.average(t, (2, 0), abs(t[:, 0].T) + 1, True); xp.average(m, 1, returned=True)
xp.nansum(m, 1, where=m > 0, initial=2); xp.nanstd(v, where=i > 0, ddof=1); xp.var(m, 1, mean=m[:, :1])
xp.nan_to_num(v, False) is v; xp.take(v, 3 * i - 5, mode="wrap"); m.take([-1, 9], 1, mode="clip"); xp.triu(w)
[xp.pad(m, (1, 2), how) for how in ("maximum", "minimum", "mean", "median")]; xp.pad(m, 2, "linear_ramp")
xp.pad(v, 2, "reflect", reflect_type="odd"); xp.pad(m, 2, "linear_ramp", end_values=(5, -4)); xp.pad(v, 1, "mean", stat_length=2)
xp.hstack([m, m], dtype="c16"); xp.meshgrid(v, w, copy=False); m.flat.__setitem__(slice(1, None, 2), [7, 8]) or m
"""
FIXED = """
[xp.quantile(v, [0, 0.1, 0.5, 2 / 7, 0.93, 1], method=how) for how in METHODS]
xp.bincount(i, minlength=9); xp.gcd(i, -6); xp.lcm(i, 4); xp.gcd.reduce(i * 6); xp.bitwise_count(i - 3)
xp.bitwise_or.reduce(i); xp.bitwise_and.reduce(i[:0]); xp.left_shift(i, 2); xp.right_shift(i, 1); xp.bitwise_not(i)
xp.ldexp(xp.asarray([1.5, 1e-310, 1e300, 3.0]), xp.asarray([-1074, 2000, -2050, 9999]))
xp.frexp(xp.asarray([5e-324, -0.0, xp.inf, 1e308])); xp.cbrt(xp.asarray([-27, 0, xp.inf, 1e-300]))
xp.bartlett(6); xp.blackman(5); xp.hamming(1); xp.hanning(0); xp.hanning(6); xp.kaiser(7, 8.6)
xp.logspace(0, 2, 5, base=2); xp.geomspace(-1, -1000, 4); xp.geomspace([1, 2], 8, 3, False, axis=1)
xp.indices((2, 3)); xp.indices((2, 3), sparse=True); xp.fromfunction(lambda a, b: a - b, (2, 3))
xp.mgrid[0:2, 0:1:3j]; xp.ogrid[1:4, :2]; xp.mgrid[-1:1:0.5]; xp.tri(3, 4, 1); xp.tril_indices(3, -1, 4)
xp.triu_indices(3, 1); xp.tril_indices_from(m); xp.triu_indices_from(m, 1); xp.diag_indices(2, 3)
xp.diag_indices_from(s); xp.mask_indices(3, xp.triu, 1); xp.ravel_multi_index((i, i), (3, 4), ("clip", "wrap"), "F")
xp.packbits(m > 0, 1); xp.unpackbits(i.astype("u1"), count=-3, bitorder="little")
xp.frombuffer(b"abcd", "u1"); xp.fromiter(range(3), "f4"); xp.fromstring("1 2", sep=" ")
xp.loadtxt(["1 2", "3 4"]); xp.genfromtxt(["1,", "3,4"], delimiter=",")
xp.polyfit(v, v**3, 2); xp.polyfit(w, m, 1, w=[1, 2, 3], cov=True); xp.polyfit(v, v**3, 2, full=True)
xp.sort(xp.roots([0, 1, -3, 2, 0])); xp.poly(s); xp.histogram(xp.arange(11) / 10, 10); xp.histogram(v[:0])
(lambda p: [x.coeffs for x in (p * p - 2, p + w, p**2, p(p), p.deriv(), p.integ(2), *p / [1, 2])])(xp.poly1d(w))
(lambda p: (p(v), p[0], p[7], len(p), str(p), p == +p, xp.polyder(p).c, xp.sort(p.r)))(xp.poly1d([1, 2], True))
xp.vectorize(lambda a, b: a if a > b else xp.sin(b))(m, m[0]); xp.vectorize(divmod)(i, 3)
xp.vectorize(signature="(n)->()")(sum)(m); xp.require(m.T, "f4", ["C", "W"]).strides, xp.isfortran(m.T)
xp.require(m, requirements="F").strides, m.T.flags.f_contiguous, xp.broadcast_to(v, (2, 7)).flags["WRITEABLE"]
t.transpose(1, 2, 0).ravel("K"); m.T.flatten("A"); m.T.reshape(2, 6, order="A"); xp.unravel_index(i, (2, 3), "F")
m.astype("f4", "F").strides, xp.asarray(m.T, order="C").strides, m[1].base.shape, m.base, m.tobytes("F")
xp.lib.stride_tricks.as_strided(v, (3, 3), (16, 8)); xp.emath.sqrt(v); xp.emath.log(abs(v)); xp.emath.power(i, -2)
"""
REFUSED = """
xp.einsum("ij,jk", m, m); xp.einsum("i->j", v); xp.einsum("i1", m); xp.einsum("i", m); xp.einsum("ii", m)
xp.einsum("...i->i", m); xp.histogram(v, 0); xp.histogram(v, [1, 0]); xp.histogram(v, range=(0, xp.inf))
xp.bincount(i - 3); xp.bincount(v); xp.percentile(v, 101); xp.quantile(v, 0.5, method="mean"); xp.partition(v, 7)
xp.convolve(v, m); xp.interp(v, w, v); xp.digitize(v, [0, 2, 1]); xp.choose(i, [v, v]); xp.geomspace(0, 1)
xp.maximum.reduce(v[:0]); xp.subtract.reduce(m, (0, 1)); xp.sin.reduce(v); xp.add.reduceat(v, [7])
xp.add(v, i, casting="no"); xp.add(v, v, bogus=1); xp.zeros(2, order="X"); xp.insert(v, 9, 1); xp.block([v, [v]])
xp.pad(v, 1, "edge", stat_length=1); xp.concatenate([v, v], dtype=int); xp.sum(v, a=v); xp.take(v, i, mode="x")
xp.flip(v, out=v); m.setflags(write=False) or m.fill(0); xp.asarray(m.T, order="C", copy=False)
"""
QUICK = """
xp.median(m, 1); xp.einsum("ij,kj,k", m, m, w); xp.histogram(v); xp.bincount(i); xp.convolve(v, w)
xp.interp(v, [-1, 0, 1], w); xp.sum(m, 1, where=m > 0, initial=2); xp.maximum.accumulate(v); xp.r_[v, 0]
xp.float32(1.5), xp.int8(3.7), isinstance(v[0], xp.float64), v.dtype == xp.float64 != xp.float32
xp.float32(v); xp.ndarray((2, 3), dtype=xp.int32).strides; setattr(m, "shape", (2, -1)) or m
xp.clip(a=v, a_min=0, a_max=None); m.std(0, None, None, 1); xp.nanmedian(m, 1, w) is w; xp.eye(N=2, M=3)
xp.linspace(start=0, stop=1, num=3); xp.arange(stop=3); xp.linalg.inv(a=s[:1, :1]); xp.zeros_like(v, subok=False)
[0] * i[2], i[2] * (1,), float(v[0] + 1j), v[0].is_integer(), xp.finfo(float).tiny; xp.double(i); xp.argmax(v + 1j)
"""
METHODS = """linear lower higher nearest midpoint inverted_cdf averaged_inverted_cdf closest_observation
interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased""".split()  # noqa: SIM905
DIFFERENT = {
    ("nan", "xp.poly(w)"): "NaN reaches the leading coefficient",
    ("nan", 'xp.pad(m, 2, "linear_ramp"'): "a ramp to NaN still starts at its end value",
    ("empty", "xp.poly(w)"): "NumPy gives a float",
    ("empty", "xp.nanquantile("): "NumPy drops the axes of q",
    ("empty", 'xp.einsum("ii->i"'): "NumPy takes the diagonal of a matrix that is not square",
    ("empty", "xp.asfortranarray("): "NumPy's strides are 0",
    ("c16", "xp.interp(v, [3"): "NumPy drops the imaginary part of x",
}
SHAPES = {"v": (7,), "w": (3,), "m": (3, 4), "s": (4, 4), "t": (2, 3, 4)}


def rows(*tables):
    return [row.strip() for text in tables for row in text.strip().replace("\n", ";").split(";")]


def operands(kind):
    rng = np.random.default_rng(5)
    made = {name: 2 * rng.normal(size=shape) for name, shape in SHAPES.items()}
    for name, x in made.items():
        if kind == "nan":
            x.flat[1] = np.nan
        elif kind == "empty":
            made[name] = x[:0]
        elif kind != "strided":
            made[name] = (x + 1j * x[::-1] if kind == "c16" else x).astype(kind)
    return made | {"i": np.array([4, 0, 2, 2, 5, 1, 2])}


def agree(ours, theirs, tolerance):
    if isinstance(theirs, tuple | list):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            agree(*pair, tolerance)
    elif isinstance(ours, mc.Array):
        tolerance = 2e-5 if ours.dtype in ("f4", "c8") else tolerance
        assert_within(ours, theirs, rtol=tolerance, atol=tolerance / 10)
    else:
        assert not isinstance(theirs, np.ndarray)
        np.testing.assert_equal(ours, theirs)


def run(row, xp, arrays):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return eval(row, {"xp": xp, "np": np, "METHODS": METHODS, **arrays})


@pytest.fixture(autouse=True)
def _on_the_default_device(request):
    if "device" in request.fixturenames:
        mc.set_default_device(request.getfixturevalue("device"))
    yield
    mc.set_default_device(None)


def compare(device, row, kind):
    try:
        theirs = run(row, np, operands(kind))
    except (TypeError, ValueError, IndexError, ZeroDivisionError):
        if kind == "f8":
            raise
        pytest.skip("NumPy refuses these operands")
    rng = np.random.default_rng(0)
    arrays = {
        name: strided(rng, x, device) if kind == "strided" else mc.asarray(x, device=device)
        for name, x in operands(kind).items()
    }
    agree(run(row, mc, arrays), theirs, 2e-5 if kind == "f4" else 1e-11)


@pytest.mark.parametrize("row", rows(QUICK))
def test_common_calls_give_numpys_results(device, row):
    compare(device, row, "f8")


@pytest.mark.exhaustive
@pytest.mark.parametrize("row", rows(GENERAL, FIXED))
def test_calls_give_numpys_results(device, row):
    compare(device, row, "f8")


@pytest.mark.exhaustive
@pytest.mark.parametrize("row", rows(GENERAL))
@pytest.mark.parametrize("kind", ["nan", "empty", "f4", "i4", "c16", "strided"])
def test_other_operands_give_numpys_results(device, kind, row):
    for (its_kind, start), why in DIFFERENT.items():
        if kind == its_kind and row.startswith(start):
            pytest.xfail(why)
    compare(device, row, kind)


@pytest.mark.parametrize("row", rows(REFUSED))
def test_bad_input_raises_numpys_error(device, row):
    with pytest.raises((TypeError, ValueError, IndexError)) as theirs:
        run(row, np, operands("f8"))
    kind = next(k for k in (TypeError, ValueError, IndexError) if isinstance(theirs.value, k))
    with pytest.raises(kind):
        run(row, mc, {name: mc.asarray(x, device=device) for name, x in operands("f8").items()})


def test_no_argument_of_numpys_is_taken_for_another():
    """Where both functions take an argument by position, ours has no other use for its name."""
    for theirs, ours in (np, mc), (np.linalg, mc.linalg), (np.fft, mc.fft):
        for name in set(theirs.__all__) - {"save"}:  # Its third is metadata, and no bool.
            try:
                a, b = (inspect.signature(vars(m)[name]).parameters for m in (theirs, ours))
            except (KeyError, TypeError, ValueError):
                continue
            places = ([k for k in p if p[k].kind <= p[k].POSITIONAL_OR_KEYWORD] for p in (a, b))
            for number, (their, our) in enumerate(zip(*places, strict=False)):
                assert their == our or ((not number or their not in b) and their != "out"), name


def test_a_keyword_that_is_numpys_alone_is_refused(device):
    with pytest.raises(TypeError, match="quantile: expected no weights"):
        mc.quantile(mc.ones(3), 0.5, weights=[1, 2, 3], method="inverted_cdf")


def test_submodules_can_be_imported_by_numpys_names(run_python):
    run_python("""
        import pickle
        from metalcore.lib.stride_tricks import sliding_window_view
        from metalcore.linalg import norm
        from metalcore.polynomial.legendre import leggauss
        from metalcore.typing import NDArray
        import metalcore.random, metalcore.fft, metalcore.special, metalcore.testing
        assert norm is mc.linalg.norm and leggauss is np.polynomial.legendre.leggauss
        assert sliding_window_view is mc.lib.stride_tricks.sliding_window_view
        assert pickle.loads(pickle.dumps([norm, mc.sum, mc.zeros])) == [norm, mc.sum, mc.zeros]
        def annotated(x: NDArray[mc.float32], y: mc.ndarray[tuple], z: mc.float64 | None): ...
    """)


def test_numpys_assertions_take_arrays(device):
    x = mc.asarray([1.0, 2.0])
    mc.testing.assert_equal({"x": [x]}, {"x": [np.array([1.0, 2.0])]})
    with pytest.raises(AssertionError):
        mc.testing.assert_almost_equal(x, x[::-1])


def test_a_strided_view_stays_within_its_array_and_refuses_overlapping_writes(device):
    x, as_strided = mc.zeros(6), mc.lib.stride_tricks.as_strided
    as_strided(x, (2, 2), (24, 8))[...] = 1
    assert x.tolist() == [1, 1, 0, 1, 1, 0]
    with pytest.raises(ValueError, match="read-only"):
        as_strided(x, (3, 2), (8, 8))[0] = 2
    for strides in (8,), (-8,):
        with pytest.raises(ValueError, match="within the array"):
            as_strided(x[2:], (5,), strides)


def test_numpys_files_open_as_numpy_opens_them(device, tmp_path):
    x, opened = mc.asarray([1.0, 2.0]), io.BytesIO()
    mc.save(opened, x, allow_pickle=False)
    np.save(opened, [3])
    opened.seek(0)
    assert [mc.load(opened, allow_pickle=True).tolist() for _ in "ab"] == [[1, 2], [3]]
    mc.savez(tmp_path / "x.npz", x=x)
    with mc.load(tmp_path / "x.npz") as archive:
        assert archive.files == ["x"] and archive["x"].tolist() == [1, 2]
    mc.save(tmp_path / "y", x)
    with pytest.raises(FileNotFoundError, match="adds no suffix"):
        mc.load(tmp_path / "y.npy")


def test_labels_are_chosen_and_seeds_may_be_sequences(device):
    assert mc.random.choice(["H", "T"], 3, p=[0, 1]).tolist() == ["T"] * 3
    assert sorted(mc.random.permutation(["b", "a"])) == ["a", "b"]
    seeds = [1, 2], mc.random.SeedSequence([1, 2]), [2, 1]
    first, second, third = (mc.random.default_rng(seed).random().item() for seed in seeds)
    assert first == second != third


def test_ufuncs_say_what_they_are():
    assert isinstance(mc.add, mc.ufunc) and not isinstance(mc.sum, mc.ufunc)
    assert (mc.add.nin, mc.add.identity, mc.modf.nout) == (2, 0, 2)


def test_a_device_cannot_be_made_to_raise_on_overflow():
    with mc.errstate(divide="ignore"):
        assert np.geterr()["divide"] == "ignore"
    with pytest.raises(ValueError, match="isfinite"):
        mc.errstate(over="raise")


def test_text_files_go_both_ways(device, tmp_path):
    x, path = mc.asarray(operands("f8")["m"], device=device), tmp_path / "é x.txt"
    mc.savetxt(path, x)
    assert mc.loadtxt(path, device=device).tolist() == np.loadtxt(path).tolist() == x.tolist()


def test_a_missing_name_says_how_to_do_without():
    with pytest.raises(AttributeError, match=r"on the host: numpy\.busday_count"):
        mc.busday_count  # noqa: B018


def test_the_manual_lists_every_missing_function():
    """If it fails, paste the list that it prints."""
    spaces = {"": (np, mc), "linalg.": (np.linalg, mc.linalg), "random.": (np.random, mc.random)}
    missing = [
        prefix + name
        for prefix, (theirs, ours) in spaces.items()
        for name in sorted(theirs.__all__)
        if callable(found := getattr(theirs, name)) and not isinstance(found, type)
        if not hasattr(ours, name)
    ]
    text = (Path(__file__).parents[2] / "docs/numpy.md").read_text().partition("## Missing")[2]
    listed = set(re.findall(r"`([\w.]+)`", text.split("\n\n")[2]))
    assert set(missing) <= listed, ", ".join(f"`{name}`" for name in missing)
    assert [name for name in listed if hasattr(mc, name)] == []


def test_a_scalar_type_stands_for_its_dtype():
    assert np.dtype(mc.float32) == np.float32 and {np.dtype("f4"): 1}[mc.float32] == 1
    assert mc.float32.itemsize == 4 and np.issubdtype(mc.float32, np.floating)
    assert pickle.loads(pickle.dumps(mc.int8)) is mc.int8
