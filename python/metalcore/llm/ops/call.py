"""Checks the arguments of one operation."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from metalcore.array.core import Array
from metalcore.array.creation import asarray
from metalcore.runtime import Device

Pattern = tuple[int | str, ...]
"""A shape, in which a name stands for any size."""


class OpArguments:
    def __init__(self, name: str, *values: object, device: Device | None = None) -> None:
        devices = {value.device for value in values if isinstance(value, Array)}
        if len(devices | {device} - {None}) > 1:
            got = " and ".join(sorted(map(repr, devices | {device} - {None})))
            raise ValueError(f"{name}: expected arguments on one device, got {got}")
        self.name = name
        self.device = device or next(iter(devices), None) or asarray(()).device

    def array(
        self, name: str, value: Any, shape: Pattern | None = None, dtype: DTypeLike = np.float32
    ) -> Array:
        """With no `shape`, any whose last axis is not empty."""
        if not isinstance(value, Array | np.ndarray):
            raise TypeError(
                f"{self.name}: expected an array for {name}, got {type(value).__name__}"
            )
        if value.dtype != dtype:
            raise TypeError(
                f"{self.name}: expected {np.dtype(dtype)} for {name}, got {value.dtype}. "
                "Convert it with astype."
            )
        if shape is None:
            fits, expected = value.ndim > 0 and value.shape[-1] > 0, "a last axis that is not empty"
        else:
            pairs = zip(shape, value.shape, strict=False)
            fits = value.ndim == len(shape) and all(isinstance(a, str) or a == b for a, b in pairs)
            expected = f"shape [{', '.join(map(str, shape))}]"
        if not fits:
            raise ValueError(
                f"{self.name}: expected {expected} for {name}, got {list(value.shape)}"
            )
        return value if isinstance(value, Array) else asarray(value, device=self.device)

    def changed(self, name: str, value: Any, shape: Pattern, dtype: DTypeLike) -> Array:
        """An argument that is updated in place."""
        if not isinstance(value, Array):
            raise TypeError(
                f"{self.name}: expected an mc.Array for {name}, which is updated in place, "
                f"got {type(value).__name__}"
            )
        return self.array(name, value, shape, dtype)
