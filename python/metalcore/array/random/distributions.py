"""The other distributions: functions of uniform and normal numbers, or of `random/sampled.metal`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from metalcore import _core
from metalcore.array import elementwise as ew
from metalcore.array import kernels, linalg
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import asarray, asnumpy, full
from metalcore.array.joining import stack
from metalcore.array.random.generator import (
    Primaries,
    Size,
    Where,
    device_for,
    real_dtype,
    real_parameter,
    shape_for,
)
from metalcore.array.scan import cumsum
from metalcore.graph import dtypes
from metalcore.graph.layout import shape_of

_DOMAINS: dict[str, Callable[[Any], Any]] = {
    "any": lambda x: True,
    "at least 0": lambda x: x >= 0,
    "above 0": lambda x: x > 0,
    "above 1": lambda x: x > 1,
    "in [0, 1]": lambda x: (x >= 0) & (x <= 1),
    "in (0, 1]": lambda x: (x > 0) & (x <= 1),
    "in [0, 1)": lambda x: (x >= 0) & (x < 1),
    "whole, in [0, 2**53]": lambda x: (x >= 0) & (x <= 2**53) & (x % 1 == 0),
    "whole, in [0, 10**9)": lambda x: (x >= 0) & (x < 10**9) & (x % 1 == 0),
    "in [0, 2**53]": lambda x: (x >= 0) & (x <= 2**53),
}
ANY, NOT_NEGATIVE, POSITIVE, OVER_ONE, CHANCE, SOME_CHANCE, NO_CERTAINTY, TRIALS, ITEMS, RATE = (
    _DOMAINS
)


def require(name: str, holds: Any, what: str, got: Any) -> None:
    """A graph that is being recorded cannot read what lies on the device."""
    if not (isinstance(holds, Array) and _core.is_recording()) and not np.all(holds):
        raise ValueError(f"{name}: expected {what}, got {got}")


class _Call:
    """The checked parameters of one call, and draws of its shape."""

    def __init__(
        self,
        source: Primaries,
        name: str,
        size: Size,
        dtype: Any,
        device: Where,
        **given: tuple[Any, str],
    ) -> None:
        values = [value for value, _ in given.values()]
        self.source, self.scalar = source, size is None
        self.dtype = real_dtype(name, dtype, *values)
        self.wide = dtypes.result_type(self.dtype, dtypes.float32)
        self.device = device_for(name, device, *values)
        self.given = [real_parameter(name, value) for value in values]
        self.shape = shape_for(name, size, *self.given)
        for (key, (value, domain)), array in zip(given.items(), self.given, strict=True):
            require(name, _DOMAINS[domain](array), f"{key} {domain}", value)

    @property
    def parameters(self) -> list[Array]:
        return [self._array(each, self.wide) for each in self.given]

    def _array(self, value: Any, dtype: dtypes.DType) -> Array:
        if isinstance(value, Array) or np.ndim(value):
            return asarray(value, dtype, device=self.device)
        return full((), float(value), dtype, device=self.device)

    def uniform(self) -> Array:
        """Strictly between 0 and 1."""
        drawn = self.source.random(self.shape, self.wide, device=self.device)
        return ew.maximum(drawn, float(dtypes.finfo(self.wide).eps) / 4)

    def exponential(self) -> Array:
        return -ew.log1p(-self.uniform())

    def normal(self) -> Array:
        return self.source.standard_normal(self.shape, self.wide, device=self.device)

    def sampled(self, sampler: str, *parameters: Any) -> Array:
        """As float64."""
        arrays = [self._array(each, dtypes.float64) for each in (*parameters, 0, 0)[:3]]
        shared = not any(each.ndim for each in arrays)
        table = stack([each if shared else full(self.shape, each) for each in arrays])
        kernel = self.device.builtin("random/sampled.metal", "random_sampled", SAMPLER=sampler)
        bound = [kernels.reading(table), int(shared)]
        return self.source._draw(kernel, bound, dtypes.float64, self.shape, 1)

    def gamma(self, shape: Any) -> Array:
        return self.sampled("gamma", shape)

    def log_gamma(self, shape: Any) -> Array:
        """For shapes so small that the numbers themselves would be 0."""
        return ew.subtract(ew.log(self.gamma(shape + 1)), self.exponential() / shape)

    def noncentral_chisquare(self, df: Any, shift: Any) -> Array:
        return 2 * self.gamma(df / 2 + self.sampled("poisson", shift / 2))

    def reals(self, x: Array) -> Array:
        return as_scalar(x.astype(self.dtype), self.scalar)

    def counts(self, x: Array) -> Array:
        return as_scalar(ew.minimum(x, 2.0**63 - 2.0**39).astype(dtypes.int64), self.scalar)


class Distributions(Primaries):
    """NumPy's distributions. Parameters broadcast, and those on the device are checked with a wait."""

    def exponential(
        self, scale: Any = 1.0, size: Size = None, *, dtype: Any = None, device: Where = None
    ) -> Array:
        """Waiting times of mean `scale`."""
        call = _Call(self, "exponential", size, dtype, device, scale=(scale, NOT_NEGATIVE))
        (scale,) = call.parameters
        return call.reals(scale * call.exponential())

    def standard_exponential(
        self, size: Size = None, dtype: Any = None, *, device: Where = None
    ) -> Array:
        """`exponential` of mean 1."""
        call = _Call(self, "standard_exponential", size, dtype, device)
        return call.reals(call.exponential())

    def gamma(
        self,
        shape: Any,
        scale: Any = 1.0,
        size: Size = None,
        *,
        dtype: Any = None,
        device: Where = None,
    ) -> Array:
        """Gamma numbers of mean `shape * scale`."""
        call = _Call(
            self,
            "gamma",
            size,
            dtype,
            device,
            shape=(shape, NOT_NEGATIVE),
            scale=(scale, NOT_NEGATIVE),
        )
        shape, scale = call.parameters
        return call.reals(scale * call.gamma(shape))

    def standard_gamma(
        self, shape: Any, size: Size = None, dtype: Any = None, *, device: Where = None
    ) -> Array:
        """`gamma` of scale 1."""
        call = _Call(self, "standard_gamma", size, dtype, device, shape=(shape, NOT_NEGATIVE))
        (shape,) = call.parameters
        return call.reals(call.gamma(shape))

    def beta(
        self, a: Any, b: Any, size: Size = None, *, dtype: Any = None, device: Where = None
    ) -> Array:
        """Beta numbers of mean `a / (a + b)`."""
        call = _Call(self, "beta", size, dtype, device, a=(a, POSITIVE), b=(b, POSITIVE))
        a, b = call.parameters
        return call.reals(1 / (1 + ew.exp(call.log_gamma(b) - call.log_gamma(a))))

    def chisquare(
        self, df: Any, size: Size = None, *, dtype: Any = None, device: Where = None
    ) -> Array:
        """Sums of `df` squared normal numbers."""
        call = _Call(self, "chisquare", size, dtype, device, df=(df, POSITIVE))
        (df,) = call.parameters
        return call.reals(2 * call.gamma(df / 2))

    def noncentral_chisquare(
        self, df: Any, nonc: Any, size: Size = None, *, dtype: Any = None, device: Where = None
    ) -> Array:
        """`chisquare`, where the squared means add up to `nonc`."""
        call = _Call(
            self,
            "noncentral_chisquare",
            size,
            dtype,
            device,
            df=(df, POSITIVE),
            nonc=(nonc, NOT_NEGATIVE),
        )
        df, nonc = call.parameters
        return call.reals(call.noncentral_chisquare(df, nonc))

    def f(
        self, dfnum: Any, dfden: Any, size: Size = None, *, dtype: Any = None, device: Where = None
    ) -> Array:
        """Fisher's ratios of variances."""
        call = _Call(
            self, "f", size, dtype, device, dfnum=(dfnum, POSITIVE), dfden=(dfden, POSITIVE)
        )
        dfnum, dfden = call.parameters
        return call.reals(call.gamma(dfnum / 2) * dfden / (call.gamma(dfden / 2) * dfnum))

    def noncentral_f(
        self,
        dfnum: Any,
        dfden: Any,
        nonc: Any,
        size: Size = None,
        *,
        dtype: Any = None,
        device: Where = None,
    ) -> Array:
        """`f`, with a noncentral numerator."""
        call = _Call(
            self,
            "noncentral_f",
            size,
            dtype,
            device,
            dfnum=(dfnum, POSITIVE),
            dfden=(dfden, POSITIVE),
            nonc=(nonc, NOT_NEGATIVE),
        )
        dfnum, dfden, nonc = call.parameters
        return call.reals(
            call.noncentral_chisquare(dfnum, nonc) * dfden / (2 * call.gamma(dfden / 2) * dfnum)
        )

    def standard_t(
        self, df: Any, size: Size = None, *, dtype: Any = None, device: Where = None
    ) -> Array:
        """Student's t."""
        call = _Call(self, "standard_t", size, dtype, device, df=(df, POSITIVE))
        (df,) = call.parameters
        return call.reals(call.normal() * ew.sqrt(df / 2 / call.gamma(df / 2)))

    def standard_cauchy(
        self, size: Size = None, *, dtype: Any = None, device: Where = None
    ) -> Array:
        """Cauchy numbers of median 0 and half width 1."""
        call = _Call(self, "standard_cauchy", size, dtype, device)
        return call.reals(ew.tan(math.pi * (call.uniform() - 0.5)))

    def lognormal(
        self,
        mean: Any = 0.0,
        sigma: Any = 1.0,
        size: Size = None,
        *,
        dtype: Any = None,
        device: Where = None,
    ) -> Array:
        """The exponentials of normal numbers."""
        call = _Call(
            self, "lognormal", size, dtype, device, mean=(mean, ANY), sigma=(sigma, NOT_NEGATIVE)
        )
        mean, sigma = call.parameters
        return call.reals(ew.exp(mean + sigma * call.normal()))

    def laplace(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Size = None,
        *,
        dtype: Any = None,
        device: Where = None,
    ) -> Array:
        """Exponential tails on both sides of `loc`."""
        call = _Call(
            self, "laplace", size, dtype, device, loc=(loc, ANY), scale=(scale, NOT_NEGATIVE)
        )
        loc, scale = call.parameters
        return call.reals(loc + scale * ew.copysign(call.exponential(), call.uniform() - 0.5))

    def logistic(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Size = None,
        *,
        dtype: Any = None,
        device: Where = None,
    ) -> Array:
        """Logistic numbers about `loc`."""
        call = _Call(
            self, "logistic", size, dtype, device, loc=(loc, ANY), scale=(scale, NOT_NEGATIVE)
        )
        loc, scale = call.parameters
        return call.reals(loc + scale * ew.log(ew.expm1(call.exponential())))

    def gumbel(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Size = None,
        *,
        dtype: Any = None,
        device: Where = None,
    ) -> Array:
        """Gumbel's largest values, of mode `loc`."""
        call = _Call(
            self, "gumbel", size, dtype, device, loc=(loc, ANY), scale=(scale, NOT_NEGATIVE)
        )
        loc, scale = call.parameters
        return call.reals(loc - scale * ew.log(call.exponential()))

    def pareto(
        self, a: Any, size: Size = None, *, dtype: Any = None, device: Where = None
    ) -> Array:
        """Lomax numbers: Pareto's, less 1."""
        call = _Call(self, "pareto", size, dtype, device, a=(a, POSITIVE))
        (a,) = call.parameters
        return call.reals(ew.expm1(call.exponential() / a))

    def power(self, a: Any, size: Size = None, *, dtype: Any = None, device: Where = None) -> Array:
        """Numbers below 1 of density `a * x**(a - 1)`."""
        call = _Call(self, "power", size, dtype, device, a=(a, POSITIVE))
        (a,) = call.parameters
        return call.reals(call.uniform() ** (1 / a))

    def rayleigh(
        self, scale: Any = 1.0, size: Size = None, *, dtype: Any = None, device: Where = None
    ) -> Array:
        """The lengths of normal vectors in the plane."""
        call = _Call(self, "rayleigh", size, dtype, device, scale=(scale, NOT_NEGATIVE))
        (scale,) = call.parameters
        return call.reals(scale * ew.sqrt(2 * call.exponential()))

    def weibull(
        self, a: Any, size: Size = None, *, dtype: Any = None, device: Where = None
    ) -> Array:
        """Weibull numbers of shape `a`."""
        call = _Call(self, "weibull", size, dtype, device, a=(a, NOT_NEGATIVE))
        (a,) = call.parameters
        return call.reals(ew.where(a == 0, 0, call.exponential() ** (1 / a)))

    def wald(
        self, mean: Any, scale: Any, size: Size = None, *, dtype: Any = None, device: Where = None
    ) -> Array:
        """Inverse Gaussian numbers."""
        call = _Call(
            self, "wald", size, dtype, device, mean=(mean, POSITIVE), scale=(scale, POSITIVE)
        )
        mean, scale = call.parameters
        y = mean * ew.square(call.normal()) / (2 * scale)
        larger = 1 + y + ew.sqrt(y * (y + 2))
        return call.reals(
            mean * ew.where(call.uniform() * (1 + larger) <= larger, 1 / larger, larger)
        )

    def triangular(
        self,
        left: Any,
        mode: Any,
        right: Any,
        size: Size = None,
        *,
        dtype: Any = None,
        device: Where = None,
    ) -> Array:
        """Numbers whose density is a triangle."""
        call = _Call(
            self,
            "triangular",
            size,
            dtype,
            device,
            left=(left, ANY),
            mode=(mode, ANY),
            right=(right, ANY),
        )
        low, peak, high = call.given
        require(
            "triangular",
            (low <= peak) & (peak <= high) & (low < high),
            "left <= mode <= right and left < right",
            (left, mode, right),
        )
        left, mode, right = call.parameters
        u, width = call.uniform(), right - left
        rising = left + ew.sqrt(u * width * (mode - left))
        falling = right - ew.sqrt((1 - u) * width * (right - mode))
        return call.reals(ew.where(u * width <= mode - left, rising, falling))

    def vonmises(
        self, mu: Any, kappa: Any, size: Size = None, *, dtype: Any = None, device: Where = None
    ) -> Array:
        """Angles about `mu`, from -pi to pi."""
        call = _Call(
            self, "vonmises", size, dtype, device, mu=(mu, ANY), kappa=(kappa, NOT_NEGATIVE)
        )
        mu, kappa = call.parameters
        return call.reals((mu + call.sampled("vonmises", kappa) + math.pi) % math.tau - math.pi)

    def poisson(self, lam: Any = 1.0, size: Size = None, *, device: Where = None) -> Array:
        """Counts of mean `lam`."""
        call = _Call(self, "poisson", size, dtypes.float64, device, lam=(lam, RATE))
        return call.counts(call.sampled("poisson", *call.given))

    def binomial(self, n: Any, p: Any, size: Size = None, *, device: Where = None) -> Array:
        """The successes in `n` trials."""
        call = _Call(self, "binomial", size, dtypes.float64, device, n=(n, TRIALS), p=(p, CHANCE))
        return call.counts(call.sampled("binomial", *call.given))

    def negative_binomial(
        self, n: Any, p: Any, size: Size = None, *, device: Where = None
    ) -> Array:
        """The failures before `n` successes."""
        call = _Call(
            self,
            "negative_binomial",
            size,
            dtypes.float64,
            device,
            n=(n, POSITIVE),
            p=(p, SOME_CHANCE),
        )
        n, p = call.parameters
        return call.counts(call.sampled("poisson", call.gamma(n) * (1 - p) / p))

    def geometric(self, p: Any, size: Size = None, *, device: Where = None) -> Array:
        """The trials up to the first success."""
        call = _Call(self, "geometric", size, dtypes.float64, device, p=(p, SOME_CHANCE))
        (p,) = call.parameters
        return call.counts(1 + ew.floor(call.exponential() / -ew.log1p(-p)))

    def logseries(self, p: Any, size: Size = None, *, device: Where = None) -> Array:
        """Counts `k` from 1, in proportion to `p**k / k`."""
        call = _Call(self, "logseries", size, dtypes.float64, device, p=(p, NO_CERTAINTY))
        (p,) = call.parameters
        failure = -ew.expm1(call.uniform() * ew.log1p(-p))
        return call.counts(1 + ew.floor(call.exponential() / -ew.log(ew.abs(failure))))

    def hypergeometric(
        self, ngood: Any, nbad: Any, nsample: Any, size: Size = None, *, device: Where = None
    ) -> Array:
        """The good items among `nsample` that are taken with no replacement."""
        call = _Call(
            self,
            "hypergeometric",
            size,
            dtypes.float64,
            device,
            ngood=(ngood, ITEMS),
            nbad=(nbad, ITEMS),
            nsample=(nsample, TRIALS),
        )
        good, bad, taken = call.given
        require("hypergeometric", taken <= good + bad, "nsample <= ngood + nbad", nsample)
        return call.counts(call.sampled("hypergeometric", good, bad, taken))

    def zipf(self, a: Any, size: Size = None, *, device: Where = None) -> Array:
        """Counts `k` from 1, in proportion to `k**-a`."""
        call = _Call(self, "zipf", size, dtypes.float64, device, a=(a, OVER_ONE))
        return call.counts(call.sampled("zipf", *call.given))

    def dirichlet(
        self, alpha: Any, size: Size = None, *, dtype: Any = None, device: Where = None
    ) -> Array:
        """Vectors that add up to 1, with means in proportion to `alpha`."""
        call = _Call(
            self,
            "dirichlet",
            _vectors("dirichlet", size, alpha),
            dtype,
            device,
            alpha=(alpha, NOT_NEGATIVE),
        )
        logarithms = call.log_gamma(*call.parameters)
        shares = ew.exp(logarithms - logarithms.max(-1, keepdims=True))
        return call.reals(shares / shares.sum(-1, keepdims=True))

    def multinomial(self, n: Any, pvals: Any, size: Size = None, *, device: Where = None) -> Array:
        """How often each outcome occurs in `n` trials. The last takes the chance that is left."""
        device = device_for("multinomial", device, n, pvals)
        chances = asarray(pvals, dtypes.float64, device=device)
        require("multinomial", chances.ndim and chances.shape[-1], "a vector of chances", pvals)
        before = cumsum(chances, -1) - chances
        valid = _DOMAINS[CHANCE](chances) & (before <= 1 + 1e-6)
        require("multinomial", valid, "chances that add up to at most 1", pvals)
        call = _Call(
            self,
            "multinomial",
            size,
            dtypes.float64,
            device,
            n=(n, TRIALS),
            pvals=(chances[..., 0], ANY),
        )
        shares = ew.where(chances < 1 - before, chances / (1 - before), chances > 0)
        left, counts = full(call.shape, call.parameters[0]), []
        for outcome in range(chances.shape[-1] - 1):
            counts.append(call.sampled("binomial", left, shares[..., outcome]))
            left = left - counts[-1]
        return call.counts(stack([*counts, left], -1))

    def multivariate_hypergeometric(
        self, colors: Any, nsample: int, size: Size = None, *, device: Where = None
    ) -> Array:
        """How many of each colour are among `nsample` items that are taken with no replacement."""
        name, stock = "multivariate_hypergeometric", asnumpy(colors)
        _vectors(name, size, stock)
        require(name, _DOMAINS[ITEMS](np.append(stock, stock.sum())), f"colors {ITEMS}", colors)
        require(name, nsample <= stock.sum(), "no more items than there are", nsample)
        call = _Call(
            self,
            name,
            size,
            dtypes.float64,
            device_for(name, device, colors),
            nsample=(nsample, TRIALS),
        )
        left, counts = full(call.shape, call.parameters[0]), []
        for own, later in zip(stock, stock.sum() - stock.cumsum(), strict=True):
            counts.append(call.sampled("hypergeometric", own, later, left))
            left = left - counts[-1]
        return call.counts(stack(counts, -1))

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
        dtype: Any = None,
        device: Where = None,
    ) -> Array:
        """Normal vectors. `method` factors `cov`: "cholesky", or "eigh" or "svd" if it is singular."""
        name = "multivariate_normal"
        device, dtype = device_for(name, device, mean, cov), real_dtype(name, dtype, mean, cov)
        call = _Call(self, name, _vectors(name, size, mean), dtype, device, mean=(mean, ANY))
        matrix = asarray(cov, call.wide, device=device)
        require(
            name,
            matrix.shape == call.shape[-1:] * 2,
            f"cov of shape {call.shape[-1:] * 2}",
            matrix.shape,
        )
        require(name, method in ("svd", "eigh", "cholesky"), "'svd', 'eigh' or 'cholesky'", method)
        require(
            name,
            check_valid in ("warn", "raise", "ignore"),
            "'warn', 'raise' or 'ignore'",
            check_valid,
        )
        if method == "cholesky":
            factor = linalg.cholesky(matrix)
        else:
            values, vectors = linalg.eigh(matrix)
            factor = vectors * ew.sqrt(ew.abs(values))
        allowed = tol + 32 * len(matrix) * dtypes.finfo(matrix).eps * ew.abs(matrix).max()
        if check_valid != "ignore" and (ew.abs(factor @ factor.T - matrix) > allowed).any():
            message = f"{name}: expected a symmetric positive semidefinite cov, got {cov}"
            if check_valid == "raise":
                raise ValueError(message)
            warnings.warn(message, RuntimeWarning, 2)
        return call.reals(call.parameters[0] + call.normal() @ factor.T)


def _vectors(name: str, size: Size, parameter: Any) -> tuple[int, ...]:
    """The shape of `size` vectors as long as the parameter."""
    shape = np.shape(parameter)
    require(name, len(shape) == 1 and shape[0], "a vector with elements", f"shape {shape}")
    return *(() if size is None else shape_of(name, size)), *shape
