"""Weights in GGUF formats, and their products with activations."""

from __future__ import annotations

from typing import Any

import numpy as np

from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.array.creation import arange, asarray, zeros
from metalcore.graph import dtypes
from metalcore.llm.formats import FORMATS, format_of
from metalcore.llm.kernels.matrix import Coding, Quantize, matrix_of
from metalcore.llm.kernels.products import Normalized, project
from metalcore.llm.ops.call import OpArguments
from metalcore.runtime import Device

_DENSE = {"float32": "F32", "float16": "F16", "bfloat16": "BF16"}


def _coding(call: OpArguments, data: Any, format: object) -> Coding:
    if not isinstance(data, Array | np.ndarray):
        raise TypeError(f"{call.name}: expected an array of weights, got {type(data).__name__}")
    own = _DENSE.get(data.dtype.name) if data.dtype.isnative else None
    chosen = (
        None
        if format is None and own is None
        else format_of(call.name, own if format is None else format)
    )
    if chosen is None or (data.dtype != np.uint8 and chosen.name != own):
        raise TypeError(
            f"{call.name}: expected uint8 blocks with their format, or float32, float16 or "
            f"bfloat16 weights, got {data.dtype} with format {format}"
        )
    if data.ndim != 2 or data.shape[1] * data.dtype.itemsize % chosen.block_bytes:
        raise ValueError(
            f"{call.name}: expected a matrix whose rows are whole {chosen.name} blocks of "
            f"{chosen.block_bytes} bytes, got shape {list(data.shape)}"
        )
    rows = data.shape[0]
    columns = data.shape[1] * data.dtype.itemsize // chosen.block_bytes * chosen.size
    coding = Coding(chosen, rows, columns)
    coding.check(call.name)
    return coding


class Weights:
    """A [rows, columns] matrix on a device, in the layout that is fastest there.

    `data` is uint8 [rows, bytes in a row] with a `format` such as `"Q4_0"`, as the `gguf` package
    gives them; or float32, float16 or bfloat16 [rows, columns]. It is copied.
    """

    def __init__(self, data: Any, format: object = None, *, device: Device | None = None) -> None:
        call = OpArguments("Weights", data, device=device)
        coding = _coding(call, data, format)
        if isinstance(data, Array):
            blocks = call.device.empty(coding.nbytes, pooled=False)
            kernels.reading(data).copy_to(blocks)
        else:
            blocks = call.device.buffer(data, pooled=False).view(None)
        self._matrix = matrix_of(blocks, coding)

    @property
    def shape(self) -> tuple[int, int]:
        return self._matrix.coding.rows, self._matrix.coding.columns

    @property
    def format(self) -> str:
        return self._matrix.coding.format.name

    @property
    def device(self) -> Device:
        return self._matrix.data.device

    def __repr__(self) -> str:
        return f"<Weights {self.format}{list(self.shape)} on {self.device.name}>"


def _call(name: str, weights: Weights, *values: object) -> OpArguments:
    if not isinstance(weights, Weights):
        raise TypeError(f"{name}: expected llm.ops.Weights, got {type(weights).__name__}")
    return OpArguments(name, *values, device=weights.device)


def quantize(x: Array, format: str) -> Array:
    """Rounds a float matrix to `"Q4_0"` or `"Q8_0"` blocks: uint8 [rows, bytes in a row]."""
    call = OpArguments("quantize", x)
    chosen = format_of("quantize", format)
    if chosen not in (FORMATS["Q4_0"], FORMATS["Q8_0"]):
        raise ValueError(f"quantize: expected Q4_0 or Q8_0, got {chosen.name}")
    source = _coding(call, x, None)
    source._replace(format=chosen).check("quantize")
    shape = source.rows, chosen.nbytes(source.columns)
    x = asarray(x, device=call.device)
    return Array._node(call.device, Quantize(source, chosen), shape, dtypes.uint8, x)


def embed(weights: Weights, ids: Any) -> Array:
    """Rows `ids` in float32: [*ids.shape, columns]. An id with no row gives zeros."""
    call = _call("embed", weights, ids)
    ids = ids if isinstance(ids, Array) else np.asarray(ids)
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(f"embed: expected integer ids, got {ids.dtype}")
    if ids.dtype.itemsize > 4:
        ids = ids.clip(None if ids.dtype.kind == "u" else -1, weights.shape[0])
    return weights._matrix.take(asarray(ids.astype(np.uint32), device=call.device))


def dequantize(weights: Weights) -> Array:
    """The whole matrix in float32."""
    _call("dequantize", weights)
    return embed(weights, arange(weights.shape[0], dtype=dtypes.uint32, device=weights.device))


def _product(
    name: str,
    weights: Weights,
    x: Array,
    gate: Weights | None,
    norm: Array | None,
    eps: float,
    bias: Array | None,
    residual: Array | None,
) -> Array:
    call = _call(name, weights, x, norm, bias, residual)
    rows, columns = weights.shape
    x = call.array("x", x)
    call.array("x", x, (*x.shape[:-1], columns))
    if gate is not None:
        if _call(name, gate).device is not call.device or gate.shape != weights.shape:
            raise ValueError(
                f"{name}: expected a gate of the shape and device of {weights}, got {gate}"
            )
        if bias is not None or residual is not None:
            raise ValueError(f"{name}: expected no bias or residual with a gate, got one")
    shape = (*x.shape[:-1], rows)
    given = x if norm is None else Normalized(x, call.array("norm", norm, (columns,)), eps)
    addends = {"bias": (bias, (rows,)), "residual": (residual, shape)}
    added = [call.array(key, *each) for key, each in addends.items() if each[0] is not None]
    if 0 in shape:
        return zeros(shape, dtypes.float32, device=call.device)
    gating = None if gate is None else gate._matrix
    return sum(added, project(weights._matrix, given, gate=gating, many=name == "matmul"))


def matvec(
    weights: Weights,
    x: Array,
    *,
    gate: Weights | None = None,
    norm: Array | None = None,
    eps: float = 1e-5,
    bias: Array | None = None,
    residual: Array | None = None,
) -> Array:
    """`x @ weights.T` for one vector or a few: [..., columns] into [..., rows].

    The kernel can first apply `rms_norm(x, norm, eps)`, and afterwards add `bias` and `residual`
    or multiply by `silu(x @ gate.T)`. With quantised weights it may round `x` to 16 bits.
    """
    return _product("matvec", weights, x, gate, norm, eps, bias, residual)


def matmul(
    weights: Weights,
    x: Array,
    *,
    gate: Weights | None = None,
    norm: Array | None = None,
    eps: float = 1e-5,
    bias: Array | None = None,
    residual: Array | None = None,
) -> Array:
    """`matvec` for many vectors. A GPU rounds both operands to float16, and sums in float32."""
    return _product("matmul", weights, x, gate, norm, eps, bias, residual)
