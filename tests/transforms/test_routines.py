"""The functions that are composed of primitives, against finite differences of NumPy's and SciPy's.

One that is right may still lose its derivative in a `where`, so zeros and equal values are tried too.
"""

import numpy as np
import pytest

import metalcore as mc
from harness.derivatives import close
from harness.operands import drawn

special = pytest.importorskip("scipy.special")
STEP = 1e-6
ANYWHERE = """
angle(x + 3 + 1j * y); sinc(x); sinc(x / 70); nan_to_num(x); bincount(i, v); append(x, y); diag(v)
diff(x, 2, prepend=y[:, :1]); gradient(x, v[0] + 3)[0]; gradient(v, cumsum(v + 3)); repeat(v, i)
pad(v, 2, constant_values=v[0]); full((2, 4), v); linspace(v, v * v, 3); logspace(v[0], v[1], 3)
array([[v[0], 0], [1, v[1]]]); nanmean(x, 0); nanstd(x); nanprod(x); nancumprod(x); trace(x)
cross(x[:, :3], y[:, :3]); vdot(x * 1j + y, y); average(x, 1, v + 3); einsum("ij,kj->ik", x, y)
kron(x, v); block([[x, y]]); insert(v, 1, v[0]); resize(x, (5, 3)); poly(v); polyint(v); vander(v)
polyval(v, x); polyfit(v, x[0], 2); choose(i % 2, [v, v * v]); convolve(v, x[0]); trapezoid(x, v)
select([x < -0.3, x > 1.3], [x * x, y], v[0]); corrcoef(x); cov(x, aweights=v + 3); i0(x)
kaiser(5, v[0]); ldexp(x, i); logaddexp2(x, y); add.reduceat(v, [0, 2]); multiply.outer(v, v)
logaddexp.accumulate(v); sum(x, where=i > 0, initial=v[0]); x ** i; x ** 5; hypot(x, y) ** 2
linalg.norm(x * y, axis=0) ** 2; linalg.norm(v, 3); fft.hfft(v); fft.ihfft(v); fft.fftn(x)
special.expit(x * 900); special.logit(x / 5 + 0.5); special.ndtr(x); special.xlogy(x, y + 3)
special.logsumexp(x, b=v + (abs(v) > 0.01) * 3); special.j0(x); special.j1(x); special.i1(x)
linalg.pinv(eye(3, 4) + v[1] * x); linalg.lstsq(eye(4, 3) + v[1] * x.T, v)[0]
linalg.pinv(outer(v + 1j, y[0]), 1e-8); linalg.norm(eye(3, 4) + v[1] * x, "nuc")
linalg.pinv(eye(3) + v[1] * stack([x, y])[..., :3], hermitian=True)
linalg.eigvalsh(eye(3) + v[1] * x[:, :3]).sum()
"""
AWAY_FROM_CORNERS = """
median(x, 1); nanquantile(x, [0.2, 0.7], 1); ptp(x, 1); partition(v, 1)[1]; unique(x); x[x > 0]
piecewise(x, [x < 0], [square, v[0]]); interp(x, sort(v), v * v, left=v[0]); unwrap(x * 4); cbrt(x)
heaviside(x * 0, y); modf(x)[0]; divmod(x, y)[1]; maximum.reduceat(v, [0, 2]); hypot.reduce(v)
"""


def listed(table):
    return [each.strip() for line in table.strip().splitlines() for each in line.split(";")]


def check(expression, inputs, device):
    def run(xp, x, y, v):
        names = {name: getattr(xp, name) for name in code.co_names if hasattr(xp, name)}
        names |= {"special": special} if xp is np else {}
        i = xp.asarray([1, 0, 2, 1], device=x.device)
        return eval(code, names | {"x": x, "y": y, "v": v, "i": i})

    code, rng = compile(expression, expression, "eval"), np.random.default_rng(1)
    ts = [drawn(rng, x.shape) for x in inputs]
    after, before = (
        run(np, *(x + h * t for x, t in zip(inputs, ts, strict=True))) for h in (STEP, -STEP)
    )
    slope = np.asarray((after - before) / (2 * STEP))
    g, given = drawn(rng, slope.shape, slope.dtype), [mc.asarray(x, device=device) for x in inputs]
    close(mc.jvp(lambda *xs: run(mc, *xs), given, ts)[1], slope, 1e-4, "jvp")
    cotangents = mc.vjp(lambda *xs: run(mc, *xs), *given)[1](g)
    found = sum((c.read() * t).sum() for c, t in zip(cotangents, ts, strict=True))
    assert found == pytest.approx(np.vdot(g, slope).real, 1e-4, 1e-4)


def general():
    rng = np.random.default_rng(0)
    return [drawn(rng, shape) for shape in [(3, 4), (3, 4), 4]]


def with_zeros():
    x, y, v = general()
    x[0, 1] = x[2, 2] = y[0, 1] = y[1, 1] = y[2, 1] = v[1] = 0
    x[1], v[3] = [1, -1, 0.5, 2], 1
    return x, y, v


@pytest.mark.exhaustive
@pytest.mark.devices("cpu")
@pytest.mark.parametrize("expression", listed(ANYWHERE) + listed(AWAY_FROM_CORNERS))
def test_routines(device, expression):
    check(expression, general(), device)
    if expression in listed(ANYWHERE):
        check(expression, with_zeros(), device)


@pytest.mark.exhaustive
def test_the_vectors_of_equal_values_give_nan_only_where_they_count(device):
    def exponential(a):
        values, vectors = mc.linalg.eigh(a)
        return ((vectors * mc.exp(values)) @ vectors.T)[1, 0]

    a = mc.asarray(np.diag([1.0, 1, 3]), device=device)
    assert np.isnan(mc.grad(exponential)(a).read()).any()
    slope = mc.grad(lambda a: mc.linalg.eigh(a)[1][0, 2] * mc.linalg.eigh(a)[1][2, 2])(a)
    close(slope, np.array([[0, 0, 0], [0, 0, 0], [0.5, 0, 0]]), 1e-14)
