"""The distributions that others are made from, with the arguments of NumPy's `Generator`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from metalcore import _core, runtime
from metalcore.array import conversion, kernels
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import asarray, astype
from metalcore.array.manipulation import broadcast_to
from metalcore.array.random.stream import Stream, grid_of
from metalcore.graph import dtypes
from metalcore.graph.layout import common_shape, shape_of
from metalcore.runtime import Device, Kernel

Size = int | Sequence[int] | None
Where = Device | str | None
_STATE = "Philox4x32-10"
_UNSIGNED = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}


def device_for(name: str, device: Where, *parameters: Any) -> Device:
    owners = {p.device for p in parameters if isinstance(p, Array)}
    if device is not None or not owners:
        owners.add(runtime.device(device))
    if len(owners) > 1:
        raise ValueError(f"{name}: expected one device, got {sorted(map(repr, owners))}")
    return owners.pop()


def shape_for(name: str, size: Size, *parameters: Any) -> tuple[int, ...]:
    common = common_shape(name, *(p.shape for p in parameters))
    if size is None:
        return common
    shape = shape_of(name, size)
    if common_shape(name, common, shape) != shape:
        raise ValueError(f"{name}: expected parameters that broadcast to {shape}, got {common}")
    return shape


def real_dtype(name: str, dtype: Any, *parameters: Any) -> np.dtype[Any]:
    kind = conversion.float_beside(parameters) if dtype is None else dtypes.canonical(dtype)
    if dtypes.kind_of(kind) != "f":
        raise TypeError(f"{name}: expected a real floating-point dtype, got {kind}")
    return kind


def real_parameter(name: str, value: Any) -> Any:
    array = value if isinstance(value, Array) else np.asarray(value)
    if array.dtype.kind not in "biuf" and array.dtype != dtypes.bfloat16:
        raise TypeError(f"{name}: expected real numbers, got {value!r}")
    return array if isinstance(array, Array) else array.astype(np.float64)


def _whole_parameter(value: Any) -> Any:
    """As Python's integers, which hold a bound one past the largest of any dtype."""
    array = np.array(value.read() if isinstance(value, Array) else value, dtype=object)
    if not all(hasattr(item, "__index__") for item in array.flat):
        raise TypeError(f"integers: expected integer bounds, got {value!r}")
    return np.array([int(item) for item in array.flat], dtype=object).reshape(array.shape)


class Primaries:
    """Random arrays from Philox4x32-10. A seed gives the same bits on every device.

    Each call is one draw, whose numbers depend only on the seed, the count of earlier draws on that
    device, and the position in the array.
    """

    def __init__(self, seed: int | None = None) -> None:
        self.stream = Stream(seed)

    def seed(self, seed: int | None = None) -> None:
        """Starts again from an integer below 2**64, or from the system's entropy."""
        self.stream.restart(seed)

    def get_state(self) -> dict[str, Any]:
        """Where the generator is on each device, as plain data for `set_state`."""
        seed, draws = self.stream.position()
        return {"bit_generator": _STATE, "seed": seed, "draws": draws}

    def set_state(self, state: dict[str, Any]) -> None:
        """Returns to where `get_state` was called."""
        kind = state.get("bit_generator") if isinstance(state, dict) else type(state).__name__
        if kind != _STATE or not state.keys() >= {"seed", "draws"}:
            raise ValueError(f"set_state: expected a dict of {_STATE} from get_state, got {kind}")
        self.stream.resume(state["seed"], state["draws"])

    def _draw(
        self,
        kernel: Kernel,
        parameters: list[Any],
        kind: np.dtype[Any],
        shape: tuple[int, ...],
        per_block: int,
    ) -> Array:
        count = math.prod(shape)
        out = kernel.device.empty(count * kind.itemsize)
        draw = self.stream.claim(kernel.device)
        kernel(out, count, draw, *parameters, grid=grid_of(-(-count // per_block)))
        return kernels.adopt(out, kind, shape)

    def _reals(
        self, name: str, first: Any, second: Any, size: Size, kind: np.dtype[Any], where: Where
    ) -> Array:
        device, shape = device_for(name, where, first, second), shape_for(name, size, first, second)
        double = kind == dtypes.float64
        working = dtypes.float64 if double else dtypes.float32
        per_element = any(isinstance(p, Array) or p.ndim for p in (first, second))
        if any(isinstance(p, Array) and _core.is_followed(p) for p in (first, second)):
            # A kernel would hide the parameters from a transform, so a standard draw is moved.
            start, other = (asarray(p, working, device=device) for p in (first, second))
            unit = self._reals(name, np.zeros(()), np.ones(()), shape, working, device)
            moved = start + (other - start if name == "uniform" else other) * unit
            return as_scalar(moved.astype(kind, copy=False), size is None)
        if per_element:
            arrays = (
                astype(p, working)
                if isinstance(p, Array)
                else asarray(p.astype(working), device=device)
                for p in (first, second)
            )
            parameters: list[Any] = [kernels.reading(broadcast_to(p, shape)) for p in arrays]
        else:
            parameters = [p.astype(working).tobytes() for p in (first, second)]
        kernel = device.builtin(
            "random/reals.metal",
            f"random_{name}",
            T=dtypes.MSL_TYPES[kind],
            BITS=_UNSIGNED[kind.itemsize],
            DOUBLE=double,
            PER_ELEMENT=per_element,
        )
        drawn = self._draw(kernel, parameters, kind, shape, 2 if double else 4)
        return as_scalar(drawn, size is None)

    def uniform(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        size: Size = None,
        *,
        dtype: Any = None,
        device: Where = None,
    ) -> Array:
        """Uniform numbers from `low` up to, and never equal to, `high`."""
        kind = real_dtype("uniform", dtype, low, high)
        low, high = real_parameter("uniform", low), real_parameter("uniform", high)
        if not isinstance(low, Array) and not isinstance(high, Array):
            common_shape("uniform", low.shape, high.shape)
            with np.errstate(all="ignore"):
                fits = all(np.isfinite(p.astype(kind)).all() for p in (low, high, high - low))
            if not fits or (low > high).any():
                raise ValueError(
                    f"uniform: expected low <= high and a range that is finite in {kind}, got {low} and {high}"
                )
        return self._reals("uniform", low, high, size, kind, device)

    def normal(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Size = None,
        *,
        dtype: Any = None,
        device: Where = None,
    ) -> Array:
        """Normal numbers of mean `loc` and standard deviation `scale`."""
        kind = real_dtype("normal", dtype, loc, scale)
        loc, scale = real_parameter("normal", loc), real_parameter("normal", scale)
        if not isinstance(scale, Array) and (scale < 0).any():
            raise ValueError(f"normal: expected a scale of zero or more, got {scale}")
        return self._reals("normal", loc, scale, size, kind, device)

    def random(self, size: Size = None, dtype: Any = None, *, device: Where = None) -> Array:
        """`uniform` from 0 to 1."""
        return self.uniform(size=size, dtype=dtype, device=device)

    def standard_normal(
        self, size: Size = None, dtype: Any = None, *, device: Where = None
    ) -> Array:
        """`normal` of mean 0 and standard deviation 1."""
        return self.normal(size=size, dtype=dtype, device=device)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Size = None,
        dtype: Any = None,
        endpoint: bool = False,
        *,
        device: Where = None,
    ) -> Array:
        """Unbiased integers from `low` up to `high`, or from 0 up to `low`; int64 by default."""
        kind = dtypes.int64 if dtype is None else dtypes.canonical(dtype)
        if kind.kind not in "biu":
            raise TypeError(f"integers: expected an integer or bool dtype, got {kind}")
        target = device_for("integers", device, low, high)
        low, high = (0, low) if high is None else (low, high)
        first, bound = _whole_parameter(low), _whole_parameter(high)
        shape = shape_for("integers", size, first, bound)
        last = np.asarray(bound - (not endpoint), dtype=object)
        least, most = (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, np.iinfo(kind).max)
        if np.any(first > last):
            raise ValueError(
                f"integers: expected low {'<=' if endpoint else '<'} high, got {low} and {high}"
            )
        if np.any(first < least) or np.any(last > most):
            raise ValueError(
                f"integers: expected bounds within {kind}, {least} to {most}, got {low} and {high}"
            )

        per_element = bool(first.ndim or last.ndim)
        bounds = [
            target.buffer(np.broadcast_to(b.astype(kind), shape)).view(None)
            if per_element
            else b.astype(kind).tobytes()
            for b in (first, last)
        ]
        kernel = target.builtin(
            "random/integers.metal",
            "random_integers",
            T=_UNSIGNED[kind.itemsize],
            PER_ELEMENT=per_element,
        )
        return as_scalar(self._draw(kernel, bounds, kind, shape, 2), size is None)
