"""A model as its files describe it, whichever kind they are. Tensors have their GGUF names."""

from __future__ import annotations

import math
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
    read_into: Callable[[NDArray[np.uint8]], None]
    """Fills an array of `nbytes`."""

    @property
    def nbytes(self) -> int:
        return self.format.nbytes(math.prod(self.shape))

    def read(self) -> NDArray[np.uint8]:
        data = np.empty(self.nbytes, np.uint8)
        self.read_into(data)
        return data


class Window(NamedTuple):
    """How far back attention looks. It changes nothing in a context that is no longer."""

    tokens: int
    key: str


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
    window: Window | None = None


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

    def nonzero(self, key: str, default: float) -> float:
        """A number for which 0 stands for the default."""
        return default if self.values.get(self.prefix + key) == 0 else self.number(key, default)

    def only(self, supported: Mapping[str, tuple[object, ...]]) -> None:
        """Refuses each of these keys that is there with another value."""
        for key, values in supported.items():
            if self.values.get(self.prefix + key) not in (None, *values):
                raise self.error(key, f"nothing or {values[0]}")

    def window(self, *keys: str) -> Window | None:
        given = (key for key in keys if self.values.get(self.prefix + key))
        return min((Window(self.count(key), self.prefix + key) for key in given), default=None)
