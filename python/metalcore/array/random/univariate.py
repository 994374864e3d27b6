"""Distributions of one number: functions of uniform and normal ones, or of `random/sampled.metal`."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array.core import Array
from metalcore.array.random.calls import (
    ANY,
    CHANCE,
    ITEMS,
    NO_CERTAINTY,
    NOT_NEGATIVE,
    OVER_ONE,
    POSITIVE,
    RATE,
    SOME_CHANCE,
    TRIALS,
    DrawRequest,
    require,
)
from metalcore.array.random.generator import Primaries
from metalcore.graph import dtypes

Method = Callable[..., Array]
Formula = Callable[..., Any]


def _distribution(*domains: str, counts: bool = False) -> Callable[[Formula], Method]:
    """Makes a generator's method of a formula whose parameters lie in `domains`. It adds `size`,
    `device` and, unless it gives `counts`, `dtype`."""

    def decorate(formula: Formula) -> Method:
        name, own = formula.__name__, list(inspect.signature(formula).parameters.values())[1:]
        by_place, by_name = Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY
        options = [Parameter(n, by_place, default=None) for n in ["size", "dtype"][: 2 - counts]]
        options.append(Parameter("device", by_name, default=None))
        signature = inspect.Signature([Parameter("self", by_place), *own, *options])

        @functools.wraps(formula)
        def method(*args: Any, **named: Any) -> Array:
            try:
                (bound := signature.bind(*args, **named)).apply_defaults()
            except TypeError as error:
                raise TypeError(f"{name}: {error}") from None
            given = bound.arguments
            checked = {p.name: (given[p.name], d) for p, d in zip(own, domains, strict=True)}
            dtype = given.get("dtype", dtypes.float64)
            call = DrawRequest(
                given["self"], name, given["size"], dtype, given["device"], **checked
            )
            return (call.counts if counts else call.reals)(formula(call, *call.parameters))

        method.__signature__ = signature  # type: ignore[attr-defined]
        return method

    return decorate


class Univariate(Primaries):
    """Parameters broadcast, and those on the device are checked with a wait. After its own, each
    method takes `size`, `dtype` if its numbers are real, and `device`."""

    @_distribution(NOT_NEGATIVE)
    @staticmethod
    def exponential(call: DrawRequest, scale: Any = 1.0) -> Any:
        """Waiting times of mean `scale`."""
        return scale * call.exponential()

    @_distribution()
    @staticmethod
    def standard_exponential(call: DrawRequest) -> Any:
        """`exponential` of mean 1."""
        return call.exponential()

    @_distribution(NOT_NEGATIVE, NOT_NEGATIVE)
    @staticmethod
    def gamma(call: DrawRequest, shape: Any, scale: Any = 1.0) -> Any:
        """Gamma numbers of mean `shape * scale`."""
        return scale * call.gamma(shape)

    @_distribution(NOT_NEGATIVE)
    @staticmethod
    def standard_gamma(call: DrawRequest, shape: Any) -> Any:
        """`gamma` of scale 1."""
        return call.gamma(shape)

    @_distribution(POSITIVE, POSITIVE)
    @staticmethod
    def beta(call: DrawRequest, a: Any, b: Any) -> Any:
        """Beta numbers of mean `a / (a + b)`."""
        return 1 / (1 + ew.exp(call.log_gamma(b) - call.log_gamma(a)))

    @_distribution(POSITIVE)
    @staticmethod
    def chisquare(call: DrawRequest, df: Any) -> Any:
        """Sums of `df` squared normal numbers."""
        return 2 * call.gamma(df / 2)

    @_distribution(POSITIVE, NOT_NEGATIVE)
    @staticmethod
    def noncentral_chisquare(call: DrawRequest, df: Any, nonc: Any) -> Any:
        """`chisquare`, where the squared means add up to `nonc`."""
        return call.noncentral_chisquare(df, nonc)

    @_distribution(POSITIVE, POSITIVE)
    @staticmethod
    def f(call: DrawRequest, dfnum: Any, dfden: Any) -> Any:
        """Fisher's ratios of variances."""
        return call.gamma(dfnum / 2) * dfden / (call.gamma(dfden / 2) * dfnum)

    @_distribution(POSITIVE, POSITIVE, NOT_NEGATIVE)
    @staticmethod
    def noncentral_f(call: DrawRequest, dfnum: Any, dfden: Any, nonc: Any) -> Any:
        """`f`, with a noncentral numerator."""
        return call.noncentral_chisquare(dfnum, nonc) * dfden / (2 * call.gamma(dfden / 2) * dfnum)

    @_distribution(POSITIVE)
    @staticmethod
    def standard_t(call: DrawRequest, df: Any) -> Any:
        """Student's t."""
        return call.normal() * ew.sqrt(df / 2 / call.gamma(df / 2))

    @_distribution()
    @staticmethod
    def standard_cauchy(call: DrawRequest) -> Any:
        """Cauchy numbers of median 0 and half width 1."""
        return ew.tan(math.pi * (call.uniform() - 0.5))

    @_distribution(ANY, NOT_NEGATIVE)
    @staticmethod
    def lognormal(call: DrawRequest, mean: Any = 0.0, sigma: Any = 1.0) -> Any:
        """The exponentials of normal numbers."""
        return ew.exp(mean + sigma * call.normal())

    @_distribution(ANY, NOT_NEGATIVE)
    @staticmethod
    def laplace(call: DrawRequest, loc: Any = 0.0, scale: Any = 1.0) -> Any:
        """Exponential tails on both sides of `loc`."""
        return loc + scale * ew.copysign(call.exponential(), call.uniform() - 0.5)

    @_distribution(ANY, NOT_NEGATIVE)
    @staticmethod
    def logistic(call: DrawRequest, loc: Any = 0.0, scale: Any = 1.0) -> Any:
        """Logistic numbers about `loc`."""
        return loc + scale * ew.log(ew.expm1(call.exponential()))

    @_distribution(ANY, NOT_NEGATIVE)
    @staticmethod
    def gumbel(call: DrawRequest, loc: Any = 0.0, scale: Any = 1.0) -> Any:
        """Gumbel's largest values, of mode `loc`."""
        return loc - scale * ew.log(call.exponential())

    @_distribution(POSITIVE)
    @staticmethod
    def pareto(call: DrawRequest, a: Any) -> Any:
        """Lomax numbers: Pareto's, less 1."""
        return ew.expm1(call.exponential() / a)

    @_distribution(POSITIVE)
    @staticmethod
    def power(call: DrawRequest, a: Any) -> Any:
        """Numbers below 1 of density `a * x**(a - 1)`."""
        return call.uniform() ** (1 / a)

    @_distribution(NOT_NEGATIVE)
    @staticmethod
    def rayleigh(call: DrawRequest, scale: Any = 1.0) -> Any:
        """The lengths of normal vectors in the plane."""
        return scale * ew.sqrt(2 * call.exponential())

    @_distribution(NOT_NEGATIVE)
    @staticmethod
    def weibull(call: DrawRequest, a: Any) -> Any:
        """Weibull numbers of shape `a`."""
        return ew.where(a == 0, 0, call.exponential() ** (1 / a))

    @_distribution(POSITIVE, POSITIVE)
    @staticmethod
    def wald(call: DrawRequest, mean: Any, scale: Any) -> Any:
        """Inverse Gaussian numbers."""
        y = mean * ew.square(call.normal()) / (2 * scale)
        larger = 1 + y + ew.sqrt(y * (y + 2))
        return mean * ew.where(call.uniform() * (1 + larger) <= larger, 1 / larger, larger)

    @_distribution(ANY, ANY, ANY)
    @staticmethod
    def triangular(call: DrawRequest, left: Any, mode: Any, right: Any) -> Any:
        """Numbers whose density is a triangle."""
        low, peak, high = call.given
        require(
            "triangular",
            (low <= peak) & (peak <= high) & (low < high),
            "left <= mode <= right and left < right",
            (low, peak, high),
        )
        u, width = call.uniform(), right - left
        rising = left + ew.sqrt(u * width * (mode - left))
        falling = right - ew.sqrt((1 - u) * width * (right - mode))
        return ew.where(u * width <= mode - left, rising, falling)

    @_distribution(ANY, NOT_NEGATIVE)
    @staticmethod
    def vonmises(call: DrawRequest, mu: Any, kappa: Any) -> Any:
        """Angles about `mu`, from -pi to pi."""
        return (mu + call.sampled("vonmises", kappa) + math.pi) % math.tau - math.pi

    @_distribution(RATE, counts=True)
    @staticmethod
    def poisson(call: DrawRequest, lam: Any = 1.0) -> Any:
        """Counts of mean `lam`."""
        return call.sampled("poisson", lam)

    @_distribution(TRIALS, CHANCE, counts=True)
    @staticmethod
    def binomial(call: DrawRequest, n: Any, p: Any) -> Any:
        """The successes in `n` trials."""
        return call.sampled("binomial", n, p)

    @_distribution(POSITIVE, SOME_CHANCE, counts=True)
    @staticmethod
    def negative_binomial(call: DrawRequest, n: Any, p: Any) -> Any:
        """The failures before `n` successes."""
        return call.sampled("poisson", call.gamma(n) * (1 - p) / p)

    @_distribution(SOME_CHANCE, counts=True)
    @staticmethod
    def geometric(call: DrawRequest, p: Any) -> Any:
        """The trials up to the first success."""
        return 1 + ew.floor(call.exponential() / -ew.log1p(-p))

    @_distribution(NO_CERTAINTY, counts=True)
    @staticmethod
    def logseries(call: DrawRequest, p: Any) -> Any:
        """Counts `k` from 1, in proportion to `p**k / k`."""
        failure = -ew.expm1(call.uniform() * ew.log1p(-p))
        return 1 + ew.floor(call.exponential() / -ew.log(ew.abs(failure)))

    @_distribution(ITEMS, ITEMS, TRIALS, counts=True)
    @staticmethod
    def hypergeometric(call: DrawRequest, ngood: Any, nbad: Any, nsample: Any) -> Any:
        """The good items among `nsample` that are taken with no replacement."""
        good, bad, taken = call.given
        require("hypergeometric", taken <= good + bad, "nsample <= ngood + nbad", taken)
        return call.sampled("hypergeometric", good, bad, taken)

    @_distribution(OVER_ONE, counts=True)
    @staticmethod
    def zipf(call: DrawRequest, a: Any) -> Any:
        """Counts `k` from 1, in proportion to `k**-a`."""
        return call.sampled("zipf", a)
