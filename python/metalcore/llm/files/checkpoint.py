"""A model as its files describe it, whichever kind they are. Tensors have their GGUF names."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from metalcore.llm.errors import ModelError
from metalcore.llm.files.tensors import FileTensor
from metalcore.llm.rotary import Rotary
from metalcore.llm.text.tokenizer import Tokenizer

T = TypeVar("T")

MOST_LAYERS = 1024


class Routing(NamedTuple):
    """Of a mixture of experts."""

    experts: int
    taken: int
    """By each token."""
    inner: int
    """An expert's feed-forward width."""
    layers: frozenset[int]
    normalized: bool = True
    """Whether the shares of those taken add up to 1."""
    scale: float = 1.0


@dataclass(frozen=True)
class Config:
    """A model's sizes. Each tuple has an item for each layer."""

    architecture: str
    vocabulary: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: tuple[int, ...]
    """0 where there is no attention."""
    head_size: int
    trained_context: int
    eps: float
    rotaries: tuple[Rotary | None, ...]
    windows: tuple[int | None, ...]
    """How many tokens attention sees, if not all."""
    attention_scale: float | None = None
    attention_cap: float | None = None
    logit_cap: float | None = None
    taps: int = 0
    """Of a short convolution."""
    routing: Routing | None = None

    @property
    def layers(self) -> int:
        return len(self.kv_heads)

    def is_routed(self, layer: int) -> bool:
        return self.routing is not None and layer in self.routing.layers


@dataclass(frozen=True)
class Checkpoint:
    name: str
    config: Config
    tensors: Mapping[str, FileTensor]
    tokenizer: Callable[[], Tokenizer]
    """Called when text is first needed."""


class FileSettings:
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

    def optional(self, key: str) -> float | None:
        """A positive number, for which 0 and null stand for none."""
        return self.number(key) if self.values.get(self.prefix + key) else None

    def window(self, key: str) -> int | None:
        return self.count(key) if self.values.get(self.prefix + key) else None

    def each(self, key: str, count: int, allowed: tuple[T, ...], default: list[T]) -> list[T]:
        """A list with one of `allowed` for each of `count` layers."""
        items: list[T] = self.get(key, list, default)
        if len(items) != count or not all(item in allowed for item in items):
            raise self.error(key, f"{count} layers of {' or '.join(map(str, allowed))}")
        return items
