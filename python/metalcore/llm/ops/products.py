"""Weights in GGUF formats, and their products with activations."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from metalcore.array.core import Array
from metalcore.array.creation import asarray
from metalcore.llm.formats import FORMATS, format_of
from metalcore.llm.kernels import matrix as matrices
from metalcore.llm.kernels.matrix import Matrix
from metalcore.llm.kernels.products import Norm, project
from metalcore.llm.ops.call import Call, copied, memory
from metalcore.runtime import Device

_DENSE = {
    np.dtype(np.float32): "F32",
    np.dtype(np.float16): "F16",
    np.dtype(ml_dtypes.bfloat16): "BF16",
}


def _matrix(call: Call, data: Any, format: object) -> Matrix:
    """As in a file, in memory of its own."""
    if not isinstance(data, Array | np.ndarray):
        raise TypeError(f"{call.name}: expected an array of weights, got {type(data).__name__}")
    own = _DENSE.get(data.dtype)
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
    matrices.check_size(call.name, chosen, rows, columns)
    if isinstance(data, Array):
        buffer = call.device.empty(chosen.nbytes(rows * columns), pooled=False)
        memory(data).copy_to(buffer)
    else:
        buffer = call.device.buffer(data, pooled=False).view(None)
    return Matrix(buffer, chosen, rows, columns)


class Weights:
    """A [rows, columns] matrix on a device, in the layout that is fastest there.

    `data` is uint8 [rows, bytes in a row] with a `format` such as `"Q4_0"`, as the `gguf` package
    gives them; or float32, float16 or bfloat16 [rows, columns]. It is copied.
    """

    def __init__(self, data: Any, format: object = None, *, device: Device | None = None) -> None:
        call = Call("Weights", data, device=device)
        self._matrix = matrices.arranged(call.target, _matrix(call, data, format))

    @property
    def shape(self) -> tuple[int, int]:
        return self._matrix.rows, self._matrix.columns

    @property
    def format(self) -> str:
        return self._matrix.format.name

    @property
    def device(self) -> Device:
        return self._matrix.data.device

    def __repr__(self) -> str:
        return f"<Weights {self.format}{list(self.shape)} on {self.device.name}>"


def _call(name: str, weights: Weights, *values: object) -> Call:
    if not isinstance(weights, Weights):
        raise TypeError(f"{name}: expected llm.ops.Weights, got {type(weights).__name__}")
    return Call(name, *values, device=weights.device)


def quantize(x: Array, format: str) -> Array:
    """Rounds a float matrix to `"Q4_0"` or `"Q8_0"` blocks: uint8 [rows, bytes in a row]."""
    call = Call("quantize", x)
    chosen = format_of("quantize", format)
    if chosen not in (FORMATS["Q4_0"], FORMATS["Q8_0"]):
        raise ValueError(f"quantize: expected Q4_0 or Q8_0, got {chosen.name}")
    source = _matrix(call, x, None)
    matrices.check_size("quantize", chosen, source.rows, source.columns)
    out, buffer = call.result((source.rows, chosen.nbytes(source.columns)), np.uint8)
    matrices.quantized(call.target, source, chosen).data.copy_to(buffer)
    return out


def embed(weights: Weights, ids: Any) -> Array:
    """Rows `ids` in float32: [*ids.shape, columns]. An id with no row gives zeros."""
    call = _call("embed", weights, ids)
    ids = ids if isinstance(ids, Array) else np.asarray(ids)
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(f"embed: expected integer ids, got {ids.dtype}")
    if ids.dtype.itemsize > 4:
        ids = ids.clip(None if ids.dtype.kind == "u" else -1, weights.shape[0])
    indices = asarray(ids.astype(np.uint32), device=call.device)
    out, buffer = call.result((*ids.shape, weights.shape[1]))
    matrices.gather_rows(call.target, weights._matrix, memory(indices), buffer, ids.size)
    return out


def dequantize(weights: Weights) -> Array:
    """The whole matrix in float32."""
    _call("dequantize", weights)
    return embed(weights, np.arange(weights.shape[0], dtype=np.uint32))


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
    scaled = None if norm is None else Norm(call.read("norm", norm, (columns,)), eps)
    added = None if bias is None else call.read("bias", bias, (rows,))
    out, buffer = (
        call.result(shape) if residual is None else copied(call.array("residual", residual, shape))
    )
    if out.size:
        project(
            call.target,
            [weights._matrix] if gate is None else [gate._matrix, weights._matrix],
            *(memory(x), buffer, x.size // columns),
            norm=scaled,
            bias=added,
            gate=gate is not None,
            accumulate=residual is not None,
            many=name == "matmul",
        )
    return out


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
