"""Writes a program's file: safetensors, with aligned weights and checksums at its end."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import metalcore
from metalcore import _core
from metalcore.runtime.buffer import bytes_of

_CHECKSUM = struct.Struct("<4Q")


class StoredTensor(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    read: Callable[[], NDArray[Any]]
    """Called when its turn comes, so that one weight at a time is on the host."""
    aligned: bool = True

    @classmethod
    def of(cls, data: bytes, aligned: bool = False) -> StoredTensor:
        return cls(np.dtype(np.uint8), (len(data),), lambda: np.frombuffer(data, np.uint8), aligned)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def _entry(tensor: StoredTensor, start: int) -> dict[str, Any]:
    dtype, shape = tensor.dtype, list(tensor.shape)
    if dtype.kind == "c":
        code, shape = f"F{4 * dtype.itemsize}", [*shape, 2]
    else:
        named = {"bool": "BOOL", "bfloat16": "BF16"}
        code = named.get(dtype.name, f"{dtype.kind.upper()}{8 * dtype.itemsize}")
    return {"dtype": code, "shape": shape, "data_offsets": [start, start + tensor.nbytes]}


def _padded(tensors: Mapping[str, StoredTensor]) -> Iterator[tuple[str, StoredTensor]]:
    """safetensors allows no gaps, so each gap is a tensor. The checksums start aligned too."""
    end = 0
    for number, (name, tensor) in enumerate([*tensors.items(), ("", StoredTensor.of(b"", True))]):
        if gap := -end % _core.WEIGHT_ALIGNMENT * tensor.aligned:
            yield f"padding/{number}", StoredTensor.of(bytes(gap))
        if name:
            yield name, tensor
        end += gap + tensor.nbytes


def write(file: IO[bytes], tensors: Mapping[str, StoredTensor]) -> None:
    """`file` is empty, and open for reading too."""
    padded = dict(_padded(tensors))
    about = {"format": "metalcore.program", "version": str(_core.PROGRAM_VERSION)}
    header: dict[str, Any] = {"__metadata__": about | {"producer": metalcore.__version__}}
    end = 0
    for name, tensor in padded.items():
        header[name] = _entry(tensor, end)
        end += tensor.nbytes
    # The header says how many checksums there are, and its length counts toward that.
    start = len(json.dumps(header)) + 200
    start += -start % _core.WEIGHT_ALIGNMENT
    blocks = -(-(start + end) // _core.CHECKSUM_BLOCK)
    header["checksums"] = _entry(
        StoredTensor(np.dtype(np.uint64), (blocks, 4), lambda: np.empty(0)), end
    )
    file.write(struct.pack("<Q", start - 8) + json.dumps(header).encode().ljust(start - 8))
    for tensor in padded.values():
        file.write(bytes_of(tensor.read()).data)
    file.seek(0)
    sums = [_core.checksum(file.read(_core.CHECKSUM_BLOCK)) for _ in range(blocks)]
    file.write(b"".join(_CHECKSUM.pack(*each) for each in sums))
    file.flush()


class Header(NamedTuple):
    metadata: dict[str, str]
    spans: dict[str, tuple[int, int]]
    """Each tensor's place in the file, and its size."""


def header_of(path: Path) -> Header:
    """Of a file that the core has checked."""
    with path.open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        tensors = json.loads(file.read(length))
    metadata = tensors.pop("__metadata__")
    offsets = {name: entry["data_offsets"] for name, entry in tensors.items()}
    return Header(metadata, {name: (8 + length + a, b - a) for name, (a, b) in offsets.items()})
