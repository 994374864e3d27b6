"""Checks a checkpoint's tensors against what an architecture asks for, and puts them on a device."""

from __future__ import annotations

import ml_dtypes
import numpy as np

from metalcore.llm.errors import ModelError
from metalcore.llm.files.checkpoint import Checkpoint, Tensor
from metalcore.llm.formats import FORMATS, Format
from metalcore.llm.kernels import matrix as matrices
from metalcore.llm.kernels.matrix import Matrix
from metalcore.llm.kernels.target import Target
from metalcore.runtime import Buffer

_DTYPES = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}


class Weights:
    """With `rehearse` it checks and counts, but places nothing: so a fault is found at once."""

    def __init__(
        self,
        target: Target,
        checkpoint: Checkpoint,
        context: int,
        quantize: Format | None,
        rehearse: bool,
    ) -> None:
        self.config = checkpoint.config
        self.context = context
        self.weight_bytes = 0
        self.state_bytes = 0
        self.unused = set(checkpoint.tensors)
        self._target = target
        self._checkpoint = checkpoint
        self._quantize = quantize
        self._nothing = target.device.buffer(0) if rehearse else None

    def error(self, text: str) -> ModelError:
        return ModelError(f"load: {self._checkpoint.name}: {text}")

    def __contains__(self, name: str) -> bool:
        return name in self._checkpoint.tensors

    def _tensor(self, name: str, *shape: int) -> Tensor:
        if name not in self:
            raise self.error(f"expected a tensor {name}, got none")
        tensor = self._checkpoint.tensors[name]
        if [n for n in tensor.shape if n != 1] != [n for n in shape if n != 1]:
            raise self.error(
                f"expected shape {shape} for tensor {name}, going by the metadata, got {tensor.shape}"
            )
        self.unused.discard(name)
        return tensor

    def _format(self, name: str, tensor: Tensor, columns: int) -> Format:
        if self._quantize is None or not tensor.format.dense or columns % self._quantize.size:
            return tensor.format
        # Errors in these two reach the logits directly.
        return FORMATS["Q8_0"] if name.startswith(("token_embd.", "output.")) else self._quantize

    def matrix(self, name: str, rows: int, columns: int) -> Matrix:
        tensor = self._tensor(name, rows, columns)
        format = self._format(name, tensor, columns)
        try:
            matrices.check_size(f"tensor {name}", format, rows, columns)
        except ValueError as error:
            raise self.error(str(error)) from None
        self.weight_bytes += format.nbytes(rows * columns)
        if self._nothing is not None:
            return Matrix(self._nothing, format, rows, columns)
        target = self._target
        matrix = matrices.from_file(target, tensor.read_into, tensor.format, rows, columns)
        if format != tensor.format:
            matrix = matrices.quantized(target, matrix, format)
        matrix = matrices.arranged(target, matrix)
        if format != tensor.format or target.repacks:
            target.device.synchronize()  # Frees the file's form before the next matrix comes.
        return matrix

    def floats(self, *tensors: tuple[str, *tuple[int, ...]]) -> Buffer:
        """Small tensors, each given by name and shape, end to end in float32."""
        parts = []
        for name, *shape in tensors:
            tensor = self._tensor(name, *shape)
            if not tensor.format.dense:
                raise self.error(f"expected F32, F16 or BF16 for {name}, got {tensor.format.name}")
            parts.append(tensor.read().view(_DTYPES[tensor.format.name]).astype(np.float32))
        values = np.concatenate(parts)
        self.weight_bytes += values.nbytes
        return self._target.device.buffer(values) if self._nothing is None else self._nothing

    def state(self, nbytes: int, label: str) -> Buffer:
        """Zeroed memory that lasts from token to token."""
        self.state_bytes += nbytes
        if self._nothing is not None:
            return self._nothing
        return self._target.device.buffer(nbytes, pooled=False, label=label)
