"""A model as its files describe it, whichever kind they are. Tensors have their GGUF names."""

from __future__ import annotations

import itertools
import math
import mmap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from metalcore.llm.errors import ModelError
from metalcore.llm.formats import Format
from metalcore.llm.rotary import Rotary
from metalcore.llm.text.tokenizer import Tokenizer

T = TypeVar("T")

MOST_LAYERS = 1024


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    """In NumPy's order: rows first."""
    format: Format
    data: NDArray[np.uint8]
    release: Callable[[], None] = lambda: None
    """Lets the system drop the pages of `data` that it has read."""


@dataclass(frozen=True)
class Config:
    """A model's sizes."""

    architecture: str
    vocabulary: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: tuple[int, ...]
    """For each layer; 0 where it has no attention."""
    head_size: int
    trained_context: int
    eps: float
    rotary: Rotary
    taps: int = 0
    """Of a short convolution."""


@dataclass(frozen=True)
class Checkpoint:
    name: str
    config: Config
    tensors: Mapping[str, Tensor]
    tokenizer: Callable[[], Tokenizer]
    """Called when text is first needed."""


class Settings:
    """Typed access to a file's metadata."""

    def __init__(self, path: Path, values: Mapping[str, Any], prefix: str = "") -> None:
        self.path = path
        self.values = values
        self.prefix = prefix

    def error(self, key: str, expected: str) -> ModelError:
        value = self.values.get(self.prefix + key)
        got = "nothing" if value is None else f"{value!r:.60}"
        return ModelError(
            f"load: {self.path}: expected {expected} for {self.prefix}{key}, got {got}"
        )

    def get(self, key: str, kind: type[T], default: T | None = None) -> T:
        value = self.values.get(self.prefix + key)
        value = default if value is None else value
        if not isinstance(value, kind):
            raise self.error(key, f"a value of type {kind.__name__}")
        return value

    def count(self, key: str, default: int | None = None, most: int = 2**31 - 1) -> int:
        value = self.get(key, int, default)
        if not 0 < value <= most:
            raise self.error(key, f"a whole number from 1 to {most}")
        return value

    def number(self, key: str, default: float | None = None) -> float:
        value = self.values.get(self.prefix + key)
        value = default if value is None else value
        if not isinstance(value, int | float) or not 0 < value < math.inf:
            raise self.error(key, "a positive number")
        return float(value)


class MappedFile:
    """A file in memory, read-only. Its tensors keep it there."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._spans: list[tuple[int, int, str]] = []
        with path.open("rb") as file:
            if path.stat().st_size == 0:
                raise ModelError(f"load: {path}: expected a model, got an empty file")
            self.memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def need(self, end: int, what: str) -> None:
        if end > len(self.memory):
            raise ModelError(
                f"load: {self.path} is truncated: expected {end} bytes, to hold {what}, got "
                f"{len(self.memory)}. Download or copy it again."
            )

    def check_apart(self) -> None:
        """Refuses tensors that share bytes."""
        for (_, end, first), (start, _, second) in itertools.pairwise(sorted(self._spans)):
            if start < end:
                raise ModelError(
                    f"load: {self.path} is damaged: expected tensor {first} to end by byte "
                    f"{start}, where {second} starts, got a shape and offset that end at {end}"
                )

    def tensor(self, name: str, shape: tuple[int, ...], format: Format, start: int) -> Tensor:
        if shape and shape[-1] % format.size:
            raise ModelError(
                f"load: {self.path}: expected rows of whole {format.name} blocks in tensor {name}, "
                f"got shape {shape}"
            )
        size = format.nbytes(math.prod(shape))
        self.need(start + size, f"tensor {name}")
        self._spans.append((start, start + size, name))
        skew = start % mmap.PAGESIZE

        def release() -> None:
            self.memory.madvise(mmap.MADV_DONTNEED, start - skew, size + skew)

        return Tensor(shape, format, np.frombuffer(self.memory, np.uint8, size, start), release)
