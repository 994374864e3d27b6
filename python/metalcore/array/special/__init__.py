"""`metalcore.special`: functions of `scipy.special`, on the device."""

from metalcore.array.special.functions import (
    digamma,
    erf,
    erfc,
    erfinv,
    expit,
    gammaln,
    i0,
    i1,
    j0,
    j1,
    logit,
    logsumexp,
    ndtr,
    psi,
    xlogy,
)

__all__ = [
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "gammaln",
    "i0",
    "i1",
    "j0",
    "j1",
    "logit",
    "logsumexp",
    "ndtr",
    "psi",
    "xlogy",
]
