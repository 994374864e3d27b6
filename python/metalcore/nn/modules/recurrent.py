"""LSTM and GRU, with PyTorch's weights and their names."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from metalcore.array import random
from metalcore.array.core import Array
from metalcore.array.creation import On, zeros
from metalcore.array.joining import concat, split, stack
from metalcore.nn.activations import sigmoid, tanh
from metalcore.nn.arguments import count, floats, probability, require_shape
from metalcore.nn.dense import linear
from metalcore.nn.modules.base import Module, weight_dtype
from metalcore.nn.noise import dropout
from metalcore.transforms.loops import scan

__all__ = ["GRU", "LSTM"]


class _Recurrent(Module):
    _gates: ClassVar[int]
    _states: ClassVar[int]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: On = None,
        dtype: Any = None,
    ) -> None:
        name = type(self).__name__
        self.input_size = count(name, "input_size", input_size)
        self.hidden_size = count(name, "hidden_size", hidden_size)
        self.num_layers = count(name, "num_layers", num_layers)
        self.batch_first, self.bidirectional = batch_first, bidirectional
        self.dropout = probability(name, "dropout", dropout)
        rows, bound = self._gates * hidden_size, 1 / math.sqrt(hidden_size)
        where: Any = {"dtype": weight_dtype(name, dtype), "device": device}
        for layer in range(num_layers):
            width = hidden_size * (1 + bidirectional) if layer else input_size
            shapes = {"weight_ih": (rows, width), "weight_hh": (rows, hidden_size)}
            biases = {"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}
            for suffix in self._suffixes(layer):
                for key, shape in (shapes | biases).items():
                    setattr(self, key + suffix, random.uniform(-bound, bound, shape, **where))

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def _cell(self, given: Array, recurrent: Array, state: list[Array]) -> list[Array]:
        """The next state, of which the first is the output."""
        raise NotImplementedError

    def _sweep(self, x: Array, suffix: str, start: list[Array]) -> tuple[list[Array], Array]:
        def projected(x: Array, part: str) -> Array:
            own = vars(self)
            return linear(x, own[f"weight_{part}{suffix}"], own.get(f"bias_{part}{suffix}"))

        def step(state: list[Array], given: Array) -> tuple[list[Array], Array]:
            state = self._cell(given, projected(state[0], "hh"), state)
            return state, state[0]

        return scan(step, start, projected(x, "ih"), reverse=suffix.endswith("reverse"))

    def forward(self, input: Any, hx: Any = None) -> tuple[Array, Any]:
        """The outputs and the last state, from (L, N, input_size) or (L, input_size)."""
        name, given = type(self).__name__, [hx] if self._states == 1 else hx or [None] * 2
        if len(given) != self._states:
            raise ValueError(f"{name}: expected a pair (h, c) for hx, got {len(given)} items")
        named = {f"hx[{number}]": each for number, each in enumerate(given)}
        x, _, *starts = floats(name, input=input, weight=vars(self)["weight_ih_l0"], **named)
        swapped = self.batch_first and x.ndim == 3
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size or not x.shape[swapped]:
            raise ValueError(
                f"{name}: expected a sequence of {self.input_size} features, or a batch of them, "
                f"got {x.shape}"
            )
        x = x.swapaxes(0, 1) if swapped else x
        shape = self.num_layers * (1 + self.bidirectional), *x.shape[1:-1], self.hidden_size
        starts = [zeros(shape, x.dtype, device=x.device) if s is None else s for s in starts]
        for start in starts:
            require_shape(name, "hx", start, shape, "the input")
        ends: list[list[Array]] = []
        for layer in range(self.num_layers):
            x = dropout(x, self.dropout, self.training) if layer else x
            outputs = []
            for suffix in self._suffixes(layer):
                end, output = self._sweep(x, suffix, [start[len(ends)] for start in starts])
                ends.append(end)
                outputs.append(output)
            x = concat(outputs, -1)
        last = tuple(stack(each) for each in zip(*ends, strict=True))
        return x.swapaxes(0, 1) if swapped else x, last if self._states > 1 else last[0]


class LSTM(_Recurrent):
    """Long short-term memory. Its state is a pair `(h, c)`."""

    _gates, _states = 4, 2

    def _cell(self, given: Array, recurrent: Array, state: list[Array]) -> list[Array]:
        enter, forget, candidate, leave = split(given + recurrent, 4, -1)
        memory = sigmoid(forget) * state[1] + sigmoid(enter) * tanh(candidate)
        return [sigmoid(leave) * tanh(memory), memory]


class GRU(_Recurrent):
    """Gated recurrent units."""

    _gates, _states = 3, 1

    def _cell(self, given: Array, recurrent: Array, state: list[Array]) -> list[Array]:
        x, h = split(given, 3, -1), split(recurrent, 3, -1)
        reset, keep = sigmoid(x[0] + h[0]), sigmoid(x[1] + h[1])
        candidate = tanh(x[2] + reset * h[2])
        return [candidate + keep * (state[0] - candidate)]
