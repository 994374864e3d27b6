"""Products and norms, as in the Array API's `linalg` extension and `numpy.linalg`."""

from metalcore.array.linalg.elimination import inv, matrix_power
from metalcore.array.linalg.norms import matrix_norm, norm, svdvals, vector_norm
from metalcore.array.linalg.products import dot, matmul, tensordot, vecdot
from metalcore.array.linalg.vectors import cross, diagonal, outer, trace
from metalcore.array.manipulation import matrix_transpose

__all__ = [
    "cross",
    "diagonal",
    "dot",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_transpose",
    "norm",
    "outer",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
