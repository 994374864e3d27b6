"""The table, which has a row for each primitive.

Rules build ordinary nodes, so what they make is fused, and can be transformed in its turn. A complex
value's cotangent holds the derivatives by its real and its imaginary part, as in PyTorch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from metalcore.array.core import Array
from metalcore.array.joining import stack
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, Shape
from metalcore.runtime import Device
from metalcore.transforms import values
from metalcore.transforms.values import Value

RESULT = 1 << 62
"""In a mask of the values that a derivative reads, whose lower bits are the inputs."""

READS: dict[str, tuple[int, ...] | None] = {}
"""By a primitive's fold or name, that mask for the derivative by each input. Only those values, and
constants, are saved. With `None`, the result is a constant. With no entry, everything is saved."""


class NoDerivative(Exception):
    """Raised by a rule, with the reason."""


class Entry(NamedTuple):
    """A node on a tape. One with no `op` is an argument, a constant or the result of a call."""

    op: Any
    layout: Layout
    dtype: DType
    inputs: Sequence[int]
    needs: Sequence[int]
    followed: bool
    device: Device

    @property
    def shape(self) -> Shape:
        return self.layout.shape


class TapedNode:
    """A node, as its rules see it."""

    __slots__ = ("_entry", "_place", "_value", "device", "dtype", "inputs", "op", "shape")

    def __init__(
        self, entry: Entry, place: int, entries: Sequence[Entry], value: Callable[[int], Value]
    ) -> None:
        self.op, self.device = entry.op, entry.device
        self.shape, self.dtype = entry.layout.shape, entry.dtype
        self.inputs = [entries[each] for each in entry.inputs]
        self._entry, self._place, self._value = entry, place, value

    def value(self, number: int) -> Value:
        """Of an input."""
        return self._value(self._entry.inputs[number])

    def array(self, number: int) -> Array:
        x = self.value(number)
        return x if isinstance(x, Array) else values.filled(self.device, (), x.dtype, x)

    def result(self) -> Array:
        return self._value(self._place)  # type: ignore[no-any-return]

    def again(self, *inputs: Value) -> Array:
        """The same primitive, of other inputs."""
        return values.made(self.device, self.op, self.shape, self.dtype, *inputs)

    def zeros(self, number: int) -> Array:
        """Like an input."""
        return values.filled(self.device, self.inputs[number].shape, self.inputs[number].dtype)


Adder = Callable[[Array | None], Array]
"""Adds to an input's cotangent so far, of which it touches only a part."""
Cotangents = Sequence[Array | Adder | None]
Tangents = Sequence[Array | None]


class MappedInputs(NamedTuple):
    """The inputs of a step. Those that differ between examples have one more axis in front."""

    size: int
    inputs: Sequence[Value]
    mapped: Sequence[bool]

    def spread(self, number: int) -> Array:
        """An input with that axis, whether or not it differs."""
        x: Array = self.inputs[number]
        return x if self.mapped[number] else values.stretched(x, (self.size, *x.shape))

    def aligned(self, number: int, ndim: int) -> Value:
        """An input that broadcasts against a batch of examples of this rank."""
        x = self.inputs[number]
        if not self.mapped[number]:
            return x
        return values.shaped(x, (self.size, *[1] * (ndim + 1 - x.ndim), *x.shape[1:]))

    def one_by_one(self, step: TapedNode) -> Array:
        pairs = list(zip(self.inputs, self.mapped, strict=True))
        # Copies, since a kernel may need its inputs aligned or contiguous.
        examples = ((x[n].copy() if own else x for x, own in pairs) for n in range(self.size))
        return stack([step.again(*inputs) for inputs in examples])


class Rules(NamedTuple):
    vjp: Callable[[TapedNode, Array], Cotangents] | str
    """From the result's cotangent, those of the followed inputs, which may be still broadcast and
    of any dtype. Or the reason why there is no derivative."""
    jvp: Callable[[TapedNode, Tangents], Array | None] | None = None
    """By default, the transpose of `vjp`."""
    batch: Callable[[TapedNode, MappedInputs], Array] | None = None
    """By default, a loop over the examples."""


ROWS: dict[type, Rules] = {}
_UNKNOWN = Rules("it has no rule")


def define(primitive: type[Any], row: Rules, reads: tuple[int, ...] | None = None) -> None:
    ROWS[primitive] = row
    if reads is not None:
        READS[primitive.name] = reads


def row_of(op: object) -> Rules:
    return ROWS.get(type(op), _UNKNOWN)


def bilinear(step: TapedNode, tangents: Tangents) -> Array:
    """The `jvp` of a product of two inputs."""
    left, right = tangents
    if left is None or right is None:
        return step.again(*(step.value(n) if t is None else t for n, t in enumerate(tangents)))
    return step.again(left, step.value(1)) + step.again(step.value(0), right)
