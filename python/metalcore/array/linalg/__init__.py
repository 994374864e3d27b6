"""`numpy.linalg`, and the Array API's `linalg` extension."""

import numpy as _numpy
from numpy.linalg import LinAlgError

from metalcore.array.arguments import conform as _conform
from metalcore.array.linalg.norms import matrix_norm, norm, vector_norm
from metalcore.array.linalg.products import dot, matmul, tensordot, vecdot
from metalcore.array.linalg.ranks import cond, lstsq, matrix_rank, pinv
from metalcore.array.linalg.solvers import (
    cholesky,
    det,
    inv,
    matrix_power,
    multi_dot,
    qr,
    slogdet,
    solve,
    solve_triangular,
    tensorinv,
    tensorsolve,
)
from metalcore.array.linalg.spectra import eig, eigh, eigvals, eigvalsh, svd, svdvals
from metalcore.array.linalg.vectors import cross, diagonal, outer, trace
from metalcore.array.manipulation import matrix_transpose

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "dot",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]

_conform(globals(), _numpy.linalg)
