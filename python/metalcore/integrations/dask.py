"""Importing this makes `mc.Array` a chunk type of `dask.array`, and adds the "metalcore" backend."""

from __future__ import annotations

from typing import Any

import dask.array as da
import numpy as np
from dask import config
from dask.array import dispatch
from dask.array.backends import ArrayBackendEntrypoint, array_creation_dispatch
from dask.sizeof import sizeof

from metalcore.array.core import Array
from metalcore.array.creation import asarray, empty

__all__ = ["BackendEntrypoint"]


def _like_ours(function: str, keyword: str = "meta") -> Any:
    def create(*args: Any, **options: Any) -> Any:
        if options.get(keyword) is None:
            options[keyword] = empty((), dtype=np.float64)
        with config.set({"array.backend": "numpy"}):
            return getattr(da, function)(*args, **options)

    return staticmethod(create)


class BackendEntrypoint(ArrayBackendEntrypoint):  # type: ignore[misc]
    """For `x.to_backend("metalcore")`, and for creation with `array.backend` set to that."""

    empty, zeros, ones, full = map(_like_ours, ("empty", "zeros", "ones", "full"))
    arange = _like_ours("arange", "like")

    @classmethod
    def to_backend_dispatch(cls) -> Any:
        return asarray

    @classmethod
    def to_backend(cls, data: Any, **options: Any) -> Any:
        return data if isinstance(data._meta, Array) else data.map_blocks(asarray, **options)


da.register_chunk_type(Array)
array_creation_dispatch.register_backend("metalcore", BackendEntrypoint())
dispatch.to_numpy_dispatch.register(Array, Array.read)
dispatch.empty_lookup.register(Array, lambda shape, dtype=np.float64: empty(shape, dtype=dtype))
sizeof.register(Array, lambda chunk: chunk.nbytes)
