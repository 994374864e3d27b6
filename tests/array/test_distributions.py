"""Each distribution is tested for fit against SciPy's, with a fixed seed."""

import numpy as np
import pytest

import metalcore as mc

stats = pytest.importorskip("scipy.stats")
pytestmark = pytest.mark.devices("cpu")

COUNT = 100_000
CASES = [
    ("gamma", (0.3, 2), stats.gamma(0.3, scale=2)),
    ("poisson", (47.5,), stats.poisson(47.5)),
    ("poisson", (3,), stats.poisson(3)),
    ("standard_gamma", (7,), stats.gamma(7)),
    ("exponential", (2,), stats.expon(scale=2)),
    ("standard_exponential", (), stats.expon()),
    ("beta", (0.5, 3), stats.beta(0.5, 3)),
    ("chisquare", (3,), stats.chi2(3)),
    ("noncentral_chisquare", (0.7, 4), stats.ncx2(0.7, 4)),
    ("f", (4, 9), stats.f(4, 9)),
    ("noncentral_f", (4, 9, 2), stats.ncf(4, 9, 2)),
    ("standard_t", (2.5,), stats.t(2.5)),
    ("standard_cauchy", (), stats.cauchy()),
    ("lognormal", (1, 0.5), stats.lognorm(0.5, scale=np.e)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("pareto", (3,), stats.lomax(3)),
    ("power", (3,), stats.powerlaw(3)),
    ("rayleigh", (2,), stats.rayleigh(scale=2)),
    ("weibull", (1.5,), stats.weibull_min(1.5)),
    ("wald", (2, 3), stats.invgauss(2 / 3, scale=3)),
    ("triangular", (1, 2, 5), stats.triang(0.25, 1, 4)),
    ("vonmises", (0, 2), stats.vonmises(2)),
    ("vonmises", (0, 0.01), stats.vonmises(0.01)),
    ("binomial", (20, 0.2), stats.binom(20, 0.2)),
    ("binomial", (1000, 0.7), stats.binom(1000, 0.7)),
    ("negative_binomial", (2.5, 0.3), stats.nbinom(2.5, 0.3)),
    ("geometric", (0.2,), stats.geom(0.2)),
    ("logseries", (0.8,), stats.logser(0.8)),
    ("hypergeometric", (70, 30, 45), stats.hypergeom(100, 70, 45)),
    ("zipf", (2.5,), stats.zipf(2.5)),
]


def assert_fits(sample, law):
    if sample.dtype.kind == "f":
        assert stats.kstest(sample, law.cdf).pvalue > 1e-3
        return
    edges = np.unique(law.ppf(np.linspace(0.002, 0.998, 40)))
    counts = np.bincount(np.searchsorted(edges, sample), minlength=len(edges) + 1)
    chances = np.diff(law.cdf(edges), prepend=0, append=1)
    assert stats.chisquare(counts, len(sample) * chances).pvalue > 1e-3


@pytest.mark.parametrize(
    ("name", "parameters", "law"),
    [
        pytest.param(*case, id=f"{case[0]}{case[1]}", marks=[pytest.mark.exhaustive] * (n > 2))
        for n, case in enumerate(CASES)
    ],
)
def test_samples_fit(device, name, parameters, law):
    sample = getattr(mc.random.default_rng(3), name)(*parameters, size=COUNT, device=device).read()
    assert sample.dtype == getattr(np.random.default_rng(), name)(*parameters, size=1).dtype
    assert_fits(sample, law)


@pytest.mark.exhaustive
def test_vectors_have_their_marginals(device):
    rng, options = mc.random.default_rng(3), {"size": COUNT, "device": device}
    shares = rng.dirichlet([1, 2, 0.5], **options).read()
    counts = rng.multinomial(30, [0.2, 0.5, 0.3], **options).read()
    taken = rng.multivariate_hypergeometric([20, 30, 10], 25, **options).read()
    normal = rng.multivariate_normal([1, 2], [[2, 1], [1, 3]], **options).read()
    assert (
        np.allclose(shares.sum(1), 1) and set(counts.sum(1)) == {30} and set(taken.sum(1)) == {25}
    )
    assert_fits(shares[:, 1], stats.beta(2, 1.5))
    assert_fits(counts[:, 1], stats.binom(30, 0.5))
    assert_fits(taken[:, 1], stats.hypergeom(60, 30, 25))
    assert_fits(normal.sum(1), stats.norm(3, np.sqrt(7)))
    means = mc.asarray([2.0, 90.0], device=device)
    assert_fits(rng.poisson(means, (COUNT, 2)).read()[:, 1], stats.poisson(90))


@pytest.mark.exhaustive
def test_choices_and_permutations(device):
    rng, p = mc.random.RandomState(3), np.array([0.1, 0, 0.6, 0.3])
    counts = np.bincount(rng.choice(4, COUNT, p=p, device=device).read())
    assert counts[1] == 0 and stats.chisquare(counts[p > 0], COUNT * p[p > 0]).pvalue > 1e-3
    assert sorted(rng.choice([5, 6, 7, 8], 3, False, p, device=device).tolist()) == [5, 7, 8]
    assert set(rng.random_integers(3, size=200).tolist()) == {1, 2, 3}
    x = mc.arange(100, device=device)
    rng.shuffle(x)
    assert x.tolist() != sorted(x.tolist()) == list(range(100))
    orders = rng.permuted(mc.tile(mc.arange(3, device=device), (6000, 1)), axis=1).read()
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 6 and stats.chisquare(counts).pvalue > 1e-3
    assert (rng.rand(2, 3).shape, rng.randn().shape, rng.choice(3).shape) == ((2, 3), (), ())


@pytest.mark.parametrize(
    "call",
    ["gamma(-1)", "poisson(np.nan)", "binomial(3, 1.5)", "triangular(0, 2, 1)", "zipf(1)", "choice(0)",
     "hypergeometric(2, 2, 5)", "choice(2, 3, replace=False)", "beta([1, 2], 1, size=3)"],
)  # fmt: skip
def test_bad_parameters_are_refused(call):
    for library in np, mc:
        with pytest.raises(ValueError):
            eval(f"rng.{call}", {"rng": library.random.default_rng(0), "np": np})
