"""Pooling of one and three dimensions. A window's extreme or mean can be taken axis by axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from metalcore.array.core import Array
from metalcore.graph import dtypes
from metalcore.graph.memo import memoized
from metalcore.nn.arguments import floats, sizes
from metalcore.nn.pooling import adaptive_avg_pool2d, avg_pool2d, max_pool2d

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool3d",
    "avg_pool1d",
    "avg_pool3d",
    "max_pool1d",
    "max_pool3d",
]


def _pooled(name: str, rank: int, pool: Callable[..., Array], input: Any, **options: Any) -> Array:
    """Each option is a size for each axis, or a flag."""
    x: Array = floats(name, input=input)[0]
    if x.ndim not in (rank + 1, rank + 2):
        raise ValueError(f"{name}: expected input (N, C, ...) with {rank} more axes, got {x.shape}")
    flags = {key: options.pop(key) for key in ("ceil_mode", "count_include_pad") if key in options}
    if options.get("stride", 1) is None:
        options["stride"] = options["kernel_size"]
    given = {key: sizes(name, key, n, rank, key != "padding") for key, n in options.items()}
    kept = {"padding": 0, "output_size": None}
    # The first axis goes down images whose other axis is left as it is.
    down = {key: (n[0], kept.get(key, 1)) for key, n in given.items()}
    if rank == 1:
        return pool(x[..., None], **down, **flags)[..., 0]
    wide = x if pool is max_pool2d else x.astype(dtypes.float32, copy=False)
    across = {key: n[1:] for key, n in given.items()}
    planes = pool(wide.reshape(-1, *x.shape[-3:]), **across, **flags)
    columns = planes.reshape(*x.shape[:-2], planes.shape[2] * planes.shape[3])
    y = pool(columns, **down, **flags)
    return y.reshape(*y.shape[:-1], *planes.shape[2:]).astype(x.dtype, copy=False)


def _of_rank(rank: int) -> list[Callable[..., Array]]:
    def max_pool(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
    ) -> Array:
        """The largest value of each window."""
        how = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
        name = max_pool.__name__
        return _pooled(name, rank, max_pool2d, input, **how, dilation=dilation, ceil_mode=ceil_mode)

    def avg_pool(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> Array:
        """The mean of each window."""
        how = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
        flags = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
        return _pooled(avg_pool.__name__, rank, avg_pool2d, input, **how, **flags)

    def adaptive_avg_pool(input: Any, output_size: Any) -> Array:
        """The means of windows that cover the input evenly."""
        name = adaptive_avg_pool.__name__
        return _pooled(name, rank, adaptive_avg_pool2d, input, output_size=output_size)

    functions: list[Callable[..., Array]] = [max_pool, avg_pool, adaptive_avg_pool]
    for function in functions:
        function.__name__ = function.__qualname__ = f"{function.__name__}{rank}d"
    return list(map(memoized, functions))


max_pool1d, avg_pool1d, adaptive_avg_pool1d = _of_rank(1)
max_pool3d, avg_pool3d, adaptive_avg_pool3d = _of_rank(3)
