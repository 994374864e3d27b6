"""Arrays in safetensors files, through the `safetensors` package, and in NumPy's .npy files."""

from __future__ import annotations

import importlib
import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metalcore.array import dtypes
from metalcore.array.core import Array
from metalcore.array.creation import On, asarray

__all__ = ["load", "save"]

_NPY_MAGIC = b"\x93NUMPY"
_STORED = {
    "BOOL": dtypes.bool,
    **{f"I{n}": np.dtype(f"int{n}") for n in (8, 16, 32, 64)},
    **{f"U{n}": np.dtype(f"uint{n}") for n in (8, 16, 32, 64)},
    **{f"F{n}": np.dtype(f"float{n}") for n in (16, 32, 64)},
    "BF16": dtypes.bfloat16,
    "C64": dtypes.complex64,
}


def _package(operation: str) -> Any:
    try:
        importlib.import_module("safetensors.numpy")
    except ImportError:
        raise ImportError(
            f"{operation}: expected the safetensors package. Install metalcore[nn]."
        ) from None
    return importlib.import_module("safetensors")


def load(file: str | os.PathLike[str], *, device: On = None) -> Any:
    """A dict of the arrays in a safetensors file, or the one array in a .npy file."""
    path = Path(file)
    with path.open("rb") as opened:
        if opened.read(len(_NPY_MAGIC)) == _NPY_MAGIC:
            return asarray(np.load(path), device=device)
    safetensors = _package("load")
    try:
        with safetensors.safe_open(path, framework="numpy") as tensors:
            names = tensors.keys()
            for name in names:
                if (stored := tensors.get_slice(name).get_dtype()) not in _STORED:
                    raise ValueError(
                        f"load: expected a dtype among {', '.join(_STORED)}, got {stored} for "
                        f"{name!r} in {path}"
                    )
            return {name: asarray(tensors.get_tensor(name), device=device) for name in names}
    except safetensors.SafetensorError as error:
        raise ValueError(f"load: expected a safetensors file, got {path}: {error}") from None


def _on_host(name: object, value: Any) -> NDArray[Any]:
    if not isinstance(name, str) or name == "__metadata__":
        raise TypeError(f"save: expected names that are strings, and not reserved, got {name!r}")
    host = value if isinstance(value, np.ndarray) else asarray(value).read()
    dtype = dtypes.canonical(host.dtype)
    if dtype not in _STORED.values():
        raise TypeError(f"save: expected a dtype that safetensors has, got {dtype} for {name!r}")
    return np.asarray(host, dtype, order="C")


def save(
    file: str | os.PathLike[str],
    arrays: Mapping[str, Any] | Array,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Writes named arrays as safetensors, replacing a file only once the new one is whole.

    One array alone is written by `numpy.save`.
    """
    if isinstance(arrays, Array) and metadata is None and arrays.dtype is not dtypes.bfloat16:
        np.save(file, arrays.read())
        return
    if not isinstance(arrays, Mapping):
        raise TypeError(f"save: expected a dict of arrays, got {type(arrays).__name__}")
    safetensors = _package("save")
    hosted = {name: _on_host(name, value) for name, value in arrays.items()}
    path = Path(file).resolve()
    draft = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        safetensors.numpy.save_file(hosted, draft, None if metadata is None else dict(metadata))
        draft.replace(path)
    except safetensors.SafetensorError as error:
        raise OSError(f"save: could not write {path}: {error}") from None
    finally:
        draft.unlink(missing_ok=True)
