"""Distributions of vectors."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from metalcore.array import elementwise as ew
from metalcore.array import linalg
from metalcore.array.core import Array
from metalcore.array.creation import asarray, asnumpy, full
from metalcore.array.joining import stack
from metalcore.array.random.calls import (
    ANY,
    CHANCE,
    DOMAINS,
    ITEMS,
    NOT_NEGATIVE,
    TRIALS,
    DrawRequest,
    require,
)
from metalcore.array.random.generator import (
    Size,
    Where,
    device_for,
    real_dtype,
)
from metalcore.array.random.univariate import Univariate
from metalcore.array.scan import cumsum
from metalcore.graph import dtypes
from metalcore.graph.layout import shape_of


class Distributions(Univariate):
    """All of NumPy's distributions."""

    def dirichlet(
        self, alpha: Any, size: Size = None, *, dtype: Any = None, device: Where = None
    ) -> Array:
        """Vectors that add up to 1, with means in proportion to `alpha`."""
        call = DrawRequest(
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
        valid = DOMAINS[CHANCE](chances) & (before <= 1 + 1e-6)
        require("multinomial", valid, "chances that add up to at most 1", pvals)
        call = DrawRequest(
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
        require(name, DOMAINS[ITEMS](np.append(stock, stock.sum())), f"colors {ITEMS}", colors)
        require(name, nsample <= stock.sum(), "no more items than there are", nsample)
        call = DrawRequest(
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
        call = DrawRequest(self, name, _vectors(name, size, mean), dtype, device, mean=(mean, ANY))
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
