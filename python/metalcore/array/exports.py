"""The names of the array namespace, by the module that defines them. Modules load on first use."""

import importlib
from functools import cache
from typing import Any

MODULES = {
    "core": "Array ndarray",
    "creation": """arange ascontiguousarray asanyarray asarray asnumpy astype copy empty empty_like eye full
        full_like identity linspace meshgrid ones ones_like tril triu zeros zeros_like""",
    "dtypes": """bfloat16 bool can_cast complex128 complex64 finfo float16 float32 float64
        get_default_float iinfo int16 int32 int64 int8 isdtype result_type set_default_float
        uint16 uint32 uint64 uint8""",
    "elementwise": "angle around clip imag isclose nan_to_num real round sinc where",
    "ufuncs": """abs absolute acos acosh add arccos arccosh arcsin arcsinh arctan arctan2 arctanh
        asin asinh atan atan2 atanh bitwise_and bitwise_count bitwise_invert
        bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor cbrt
        ceil conj conjugate copysign cos cosh deg2rad degrees divide divmod equal exp
        exp2 expm1 fabs float_power floor floor_divide fmax fmin fmod frexp gcd greater
        greater_equal heaviside hypot invert isfinite isinf isnan lcm ldexp left_shift
        less less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and
        logical_not logical_or logical_xor maximum minimum mod modf multiply negative
        nextafter not_equal positive pow power rad2deg radians reciprocal remainder
        right_shift rint sign signbit sin sinh spacing sqrt square subtract tan tanh
        true_divide trunc ufunc""",
    "exchange": "from_dlpack",
    "histograms": "histogram histogram2d",
    "indexing": "ix_ take take_along_axis unravel_index",
    "inspection": "__array_api_version__ __array_namespace_info__ e inf nan newaxis pi",
    "joining": """append array_split column_stack concat concatenate diag diff dstack gradient hstack pad repeat roll split
        stack tile unstack vstack""",
    "kernels": "eval",
    "manipulation": """atleast_1d atleast_2d broadcast_arrays broadcast_shapes broadcast_to diagonal
        expand_dims flip matrix_transpose moveaxis permute_dims ravel reshape squeeze swapaxes
        transpose""",
    "reductions": """all allclose amax amin any argmax argmin array_equal average count_nonzero max mean min
        nanmax nanmean nanmin nansum prod ptp std sum trace var""",
    "scan": "argwhere cumprod cumsum cumulative_prod cumulative_sum flatnonzero nonzero",
    "sets": "isin unique unique_all unique_counts unique_inverse unique_values",
    "sorting": "argsort lexsort searchsorted sort",
    "files": "load save",
    "linalg.numpy_names": "cross outer",
    "linalg.products": "dot inner matmul tensordot vdot vecdot",
}
MODULES["transforms"] = "explain jit"
_PLACES = {"dtypes": "graph.dtypes", "transforms": "transforms"}
NAMESPACES = ("fft", "linalg", "random")
HOMES = {name: module for module, names in MODULES.items() for name in names.split()}


@cache
def find(name: str) -> Any:
    """The public object of this name. Raises `AttributeError` if there is none."""
    if name in NAMESPACES:
        return importlib.import_module(f"metalcore.array.{name}")
    if name not in HOMES:
        raise AttributeError(f"module 'metalcore' has no attribute {name!r}")
    return getattr(
        importlib.import_module(f"metalcore.{_PLACES.get(HOMES[name], 'array.' + HOMES[name])}"),
        name,
    )
