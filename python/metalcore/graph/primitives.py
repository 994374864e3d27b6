"""What a node can be. Each primitive is a class whose fields are its attributes.

A node's value is a dense tensor. Beside these, a `Layout` is the primitive of a strided view of its
one input, whose bytes it reads as the node's dtype.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Literal, TypeVar

from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, Shape
from metalcore.runtime import Buffer, Device

Fold = Literal["sum", "cumsum", "prod", "max", "min", "fmax", "fmin", "argmax", "argmin"]
PadMode = Literal["constant", "edge", "wrap", "reflect", "symmetric"]


@dataclass(frozen=True, slots=True)
class Empty:
    """Values that nothing has written."""

    name: ClassVar[str] = "empty"


@dataclass(frozen=True, slots=True)
class Iota:
    """0, 1, 2 and so on, as int64."""

    name: ClassVar[str] = "iota"


@dataclass(frozen=True, slots=True)
class Convert:
    """Its input, broadcast to the node's shape and converted to its dtype."""

    name: ClassVar[str] = "copy"


@dataclass(frozen=True, slots=True)
class Detach(Convert):
    """Its input, as a constant to every derivative."""

    name: ClassVar[str] = "stop_gradient"


@dataclass(frozen=True, slots=True)
class Apply:
    """An MSL function of each element of its inputs, which are broadcast and converted first."""

    name: str
    callee: str
    inputs: tuple[DType, ...]
    cost: int
    """Where an addition costs 1."""
    again: bool = False
    """Keeps a value that is made a second time from being shared with the first."""


@dataclass(frozen=True, slots=True)
class Pad:
    """The input moved by `before` along each axis, with `mode` giving what lies beyond its edges.

    That is a second input for `constant`. A roll is `wrap` with no change of shape.
    """

    before: Shape
    mode: PadMode
    name: ClassVar[str] = "pad"


@dataclass(frozen=True, slots=True)
class Concatenate:
    """Its inputs, converted to the node's dtype, one after another along an axis."""

    axis: int
    name: ClassVar[str] = "concatenate"


@dataclass(frozen=True, slots=True)
class Place:
    """Indices along an axis as places from its start. One out of range is reported, and gives
    `otherwise`."""

    axis: int
    extent: int
    otherwise: int
    name: ClassVar[str] = "place"


@dataclass(frozen=True, slots=True)
class Gather:
    """The first input at the places that the others give for its leading axes.

    The places have one shape, which stands in the result after `before` of the remaining axes.
    """

    before: int
    name: ClassVar[str] = "gather"


@dataclass(frozen=True, slots=True)
class Update:
    """The first input's bytes, with the second, broadcast and converted, at `region`."""

    region: Layout
    name: ClassVar[str] = "update"


@dataclass(frozen=True, slots=True)
class Scatter:
    """As `Update`, with each element moved by an offset from a third input.

    Elements with a negative offset are left out. No two others may have one place.
    """

    region: Layout
    name: ClassVar[str] = "scatter"


@dataclass(frozen=True, slots=True)
class Reduce:
    """Folds these axes away. 16-bit floats are accumulated in float32."""

    fold: Fold
    axes: Shape
    name: ClassVar[str] = "reduce"


@dataclass(frozen=True, slots=True)
class Scan:
    """The running fold along an axis."""

    fold: Fold
    axis: int
    name: ClassVar[str] = "scan"


Launcher = Callable[[Sequence[Buffer], bytearray], None]
"""Queues kernels. It takes the memory of the inputs and then of the result, or with an epilogue
that of its buffers, and the bytes of the epilogue's numbers."""


@dataclass(frozen=True, slots=True)
class LibraryPrimitive:
    """The base of the primitives that have kernels written by hand."""

    name: ClassVar[str]
    strided: ClassVar[bool] = False
    """Whether it reads its inputs at any layout, and not only dense ones."""

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        """For inputs that lie at these layouts in their memory."""
        raise NotImplementedError

    def rivals(self, device: Device, inputs: Sequence[Layout]) -> Sequence[LibraryPrimitive]:
        """A few forms of it, with other tiles, that give the same bits and may be faster.

        Once these inputs are hot, each is timed and the fastest is kept.
        """
        return ()


@dataclass(frozen=True, slots=True)
class Summing(LibraryPrimitive):
    """A library primitive whose kernel can hand its sums to a generated epilogue."""

    def column_axis(self, device: Device, inputs: Sequence[Layout]) -> int | None:
        """The axis of the result along which an epilogue is told its coordinate; `None` if these
        inputs are better served without one."""
        raise NotImplementedError

    def launcher(self, device: Device, inputs: Sequence[Layout], epilogue: str = "") -> Launcher:
        """`epilogue` is MSL that goes before the shader."""
        raise NotImplementedError


Primitive = (
    Layout
    | Empty
    | Iota
    | Convert
    | Apply
    | Pad
    | Concatenate
    | Place
    | Gather
    | Update
    | Scatter
    | Reduce
    | Scan
    | LibraryPrimitive
)

EMPTY, IOTA, CONVERT, DETACH = Empty(), Iota(), Convert(), Detach()

_P = TypeVar("_P", bound=Hashable)


@lru_cache(1 << 12)
def _first_equal(primitive: Hashable) -> object:
    return primitive


def interned(primitive: _P) -> _P:
    """An equal primitive that is mostly the same object, since graphs compare them by identity."""
    return primitive if primitive is CONVERT else _first_equal(primitive)  # type: ignore[return-value]
