"""Checks a checkpoint's tensors against what an architecture asks for, and puts them on a device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from metalcore.array.core import Array
from metalcore.array.creation import asarray, empty
from metalcore.llm.errors import ModelError
from metalcore.llm.files.checkpoint import Checkpoint
from metalcore.llm.files.tensors import FileTensor, joined
from metalcore.llm.formats import FORMATS, Format
from metalcore.llm.kernels.matrix import Coding, Matrix, matrix_of, quantize_into, read_blocks
from metalcore.runtime import Buffer, Device
from metalcore.runtime.grids import round_up


class WeightLoader:
    """The first for a checkpoint is a rehearsal, which checks and counts but places nothing: so a
    fault is found at once. The second is given the first."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: Device,
        quantize: Format | None,
        rehearsal: WeightLoader | None = None,
    ) -> None:
        self.config = checkpoint.config
        self.device = device
        self.nbytes = 0
        self.unused = set(checkpoint.tensors)
        self._name = checkpoint.name
        self._tensors = dict(checkpoint.tensors)
        self._quantize = quantize
        self._nothing = None if rehearsal else empty(0, device=device)
        self._placed = 0
        # On a CPU, matrices share a buffer, so that small ones lie on huge pages too.
        self._shared = None
        if rehearsal and "gpu" not in device.features:
            self._shared = device.empty(rehearsal._placed, pooled=False)

    def error(self, text: str) -> ModelError:
        return ModelError(f"load: {self._name}: {text}")

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def _tensor(self, name: str, *shape: int) -> FileTensor:
        if name not in self:
            raise self.error(f"expected a tensor {name}, got none")
        tensor = self._tensors[name]
        if [n for n in tensor.shape if n != 1] != [n for n in shape if n != 1]:
            raise self.error(
                f"expected shape {shape} for tensor {name}, going by the metadata, got {tensor.shape}"
            )
        self.unused.discard(name)
        return tensor._replace(shape=shape)

    def split(self, name: str, columns: int, parts: Mapping[str, int]) -> None:
        """Cuts a linear layer into `parts` of so many rows, which then go by their own names."""
        for suffix, rest in ((".weight", (columns,)), (".bias", ())):
            if suffix == ".weight" or name + suffix in self:
                whole, first = self._tensor(name + suffix, sum(parts.values()), *rest), 0
                for part, rows in parts.items():
                    self._tensors[part + suffix] = whole.rows(first, first + rows)
                    first += rows

    def format(self, name: str) -> Format | None:
        """In the file."""
        return self._tensors[name].format if name in self else None

    def _rounded(self, name: str, coding: Coding) -> Format:
        # A router's errors change which experts are taken.
        if self._quantize is None or coding.columns % self._quantize.size or "_inp." in name:
            return coding.format
        # Errors in these reach the logits directly.
        direct = name.startswith(("token_embd.", "position_embd.", "output."))
        return FORMATS["Q8_0"] if direct else self._quantize

    def _own(self, nbytes: int) -> Buffer:
        return self.device.empty(nbytes, pooled=False)

    def matrix(self, rows: Mapping[str, int], columns: int, experts: int = 0) -> Matrix:
        """Tensors of one format, each of so many rows, one below another."""
        stack = (experts,) if experts else ()
        tensor = joined([self._tensor(name, *stack, n, columns) for name, n in rows.items()], -2)
        coding, name = Coding(tensor.format, sum(rows.values()), columns, experts), next(iter(rows))
        try:
            coding.check(f"tensor {name}")
        except ValueError as error:
            raise self.error(str(error)) from None
        format = self._rounded(name, coding)
        nbytes, start = format.nbytes(coding.size), self._placed
        self.nbytes += nbytes
        self._placed += round_up(nbytes, 256)
        if self._nothing is not None:
            return Matrix(self._nothing, coding)
        data = self._own(nbytes) if self._shared is None else self._shared.slice(start, nbytes)
        if format == coding.format:
            read_blocks(data, tensor.read_into)
        else:
            floats = read_blocks(self._own(coding.nbytes), tensor.read_into)
            quantize_into(data, floats, coding, format)
        matrix = matrix_of(data, coding._replace(format=format))
        self.device.synchronize()  # Frees the file's form before the next matrix comes.
        return matrix

    def floats(self, name: str, *shape: int) -> Array:
        """A small tensor in float32."""
        return self.joined_floats([(name, shape)])

    def joined_floats(self, shapes: Sequence[tuple[str, tuple[int, ...]]]) -> Array:
        """Several, end to end along their last axis."""
        parts = {}
        for name, shape in dict(shapes).items():
            tensor = self._tensor(name, *shape)
            if not tensor.format.dense:
                raise self.error(f"expected F32, F16 or BF16 for {name}, got {tensor.format.name}")
            parts[name] = tensor.values().astype(np.float32)
        values = np.concatenate([parts[name] for name, _ in shapes], -1)
        self.nbytes += values.nbytes
        return self.constant(values)

    def constant(self, values: np.ndarray) -> Array:
        return asarray(values, device=self.device) if self._nothing is None else self._nothing
