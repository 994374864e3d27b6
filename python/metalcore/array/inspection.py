"""The constants of the Array API, and what it lets a program ask of a namespace."""

from __future__ import annotations

import math
from typing import Any

import metalcore
from metalcore import runtime
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import MAX_RANK
from metalcore.runtime import Device

__array_api_version__ = "2025.12"
_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", __array_api_version__)

e = math.e
inf = math.inf
nan = math.nan
newaxis = None
pi = math.pi


def namespace(version: str | None) -> Any:
    if version is not None and version not in _VERSIONS:
        raise ValueError(f"__array_namespace__: expected one of {_VERSIONS}, got {version!r}")
    return metalcore


class Info:
    """From `__array_namespace_info__`. Every device has every dtype."""

    def capabilities(self) -> dict[str, Any]:
        """The standard's optional behaviours."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> Device:
        """Where arrays are made."""
        return runtime.device()

    def devices(self) -> tuple[Device, ...]:
        """Every device present."""
        return tuple(runtime.devices())

    def default_dtypes(self, *, device: Device | None = None) -> dict[str, DType]:
        """The dtypes of arrays made with none given."""
        return {
            "real floating": dtypes.result_type(1.0),
            "complex floating": dtypes.result_type(1j),
            "integral": dtypes.int64,
            "indexing": dtypes.int64,
        }

    def dtypes(self, *, device: Device | None = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes of a kind, by name. It does not name the 16-bit floats."""
        return {
            dtype.name: dtype
            for dtype in dtypes.MSL_TYPES
            if dtype not in (dtypes.float16, dtypes.bfloat16)
            and (kind is None or dtypes.isdtype(dtype, kind))
        }


def __array_namespace_info__() -> Info:
    """The namespace's capabilities, devices and dtypes."""
    return Info()
