"""A file of tensors.

They are read, not mapped: a mapping follows whatever is written over the file, and kills the
process when the file is cut short, as `cp` cuts it.
"""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedReader
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metalcore.llm.errors import ModelError
from metalcore.llm.files.tensors import FileTensor
from metalcore.llm.formats import Format


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class TensorFile:
    """Every read is of the file as it was at first, or raises `ModelError`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            raise FileNotFoundError(
                f"load: expected {path}, which is a part of the model, got no such file. Download "
                "or copy it again."
            )
        status = path.stat()
        self.size = status.st_size
        self._version = _version(status)
        self._spans: list[tuple[int, int, str]] = []
        if self.size == 0:
            raise ModelError(f"load: {path}: expected a model, got an empty file")

    def _changed(self) -> ModelError:
        return ModelError(
            f"load: {self.path}: expected a file that stays the same while it is read, got one "
            "that changed. Load it again when it is whole."
        )

    @contextmanager
    def reading(self) -> Iterator[BufferedReader]:
        try:
            stream = self.path.open("rb")
        except FileNotFoundError:
            raise self._changed() from None
        with stream:
            try:
                yield stream
            finally:  # A change also explains whatever went wrong with the bytes.
                if _version(os.fstat(stream.fileno())) != self._version:
                    raise self._changed()

    def _read(self, start: int, out: NDArray[np.uint8]) -> None:
        with self.reading() as stream:
            stream.seek(start)
            stream.readinto(out.data)

    def need(self, end: int, what: str) -> None:
        if end > self.size:
            raise ModelError(
                f"load: {self.path} is truncated: expected {end} bytes, to hold {what}, got "
                f"{self.size}. Download or copy it again."
            )

    def check_apart(self) -> None:
        """Refuses tensors that share bytes."""
        for (_, end, first), (start, _, second) in itertools.pairwise(sorted(self._spans)):
            if start < end:
                raise ModelError(
                    f"load: {self.path} is damaged: expected tensor {first} to end by byte "
                    f"{start}, where {second} starts, got a shape and offset that end at {end}"
                )

    def tensor(self, name: str, shape: tuple[int, ...], format: Format, start: int) -> FileTensor:
        if shape and shape[-1] % format.size:
            raise ModelError(
                f"load: {self.path}: expected rows of whole {format.name} blocks in tensor {name}, "
                f"got shape {shape}"
            )
        end = start + format.nbytes(math.prod(shape))
        self.need(end, f"tensor {name}")
        self._spans.append((start, end, name))
        return FileTensor(shape, format, partial(self._read, start))
