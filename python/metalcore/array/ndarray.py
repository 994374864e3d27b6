"""The array type. `methods.py` gives it the methods that need the functions above it."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from types import GenericAlias
from typing import Any, ClassVar

from numpy.exceptions import ComplexWarning

from metalcore import _core
from metalcore.array.view import READ_ONLY, SCALAR, View
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import reinterpreted
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import CONVERT

Binary = Callable[["Array", Any], "Array"]
Method = Callable[..., "Array"]


def as_scalar(result: Array, scalar: bool = True) -> Array:
    """Makes a new 0-d result a scalar, or not. Nothing else may write to its memory."""
    if not result.ndim:
        result._flags = SCALAR if scalar else 0
    return result


def warn_of_imaginary_loss(source: DType, target: DType) -> None:
    """NumPy's warning, at the line that called into the package."""
    if source.kind != "c" or target.kind in "bc":
        return
    _core.needs_values()  # A recipe would not warn again.
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("metalcore."):
        frame, level = frame.f_back, level + 1
    warnings.warn(
        "Casting complex values to real discards the imaginary part", ComplexWarning, level
    )


class Flags:
    """From `Array.flags`. It also takes NumPy's keys, such as `"C_CONTIGUOUS"`."""

    _NAMES = ("c_contiguous", "f_contiguous", "owndata", "writeable", "aligned")
    _KEYS: ClassVar = {key: name for name in _NAMES for key in (name.upper(), name[0].upper())}
    __slots__ = ("_array", "aligned", "c_contiguous", "contiguous", "f_contiguous", "owndata")

    def __init__(self, array: Array) -> None:
        self._array, self.aligned, self.owndata = array, True, array.base is None
        self.c_contiguous = self.contiguous = array.contiguous
        self.f_contiguous = array.T.contiguous

    @property
    def writeable(self) -> bool:
        return not self._array._read_only and not self._array._layout.repeats()

    @writeable.setter
    def writeable(self, value: bool) -> None:
        self._array.setflags(value)

    def __getitem__(self, key: str) -> Any:
        return getattr(self, self._KEYS[key])

    def __setitem__(self, key: str, value: bool) -> None:
        setattr(self, self._KEYS[key], value)

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {getattr(self, name)}\n" for name in self._NAMES)


class Array(View):
    """An n-dimensional array on a device, with NumPy's behaviour. Make one with `asarray`."""

    __slots__ = ()
    __array_priority__ = 100.0
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    # Defined in `methods.py`.
    __add__: ClassVar[Binary]
    __radd__: ClassVar[Binary]
    __iadd__: ClassVar[Binary]
    __sub__: ClassVar[Binary]
    __rsub__: ClassVar[Binary]
    __isub__: ClassVar[Binary]
    __mul__: ClassVar[Binary]
    __rmul__: ClassVar[Binary]
    __imul__: ClassVar[Binary]
    __truediv__: ClassVar[Binary]
    __rtruediv__: ClassVar[Binary]
    __itruediv__: ClassVar[Binary]
    __floordiv__: ClassVar[Binary]
    __rfloordiv__: ClassVar[Binary]
    __ifloordiv__: ClassVar[Binary]
    __mod__: ClassVar[Binary]
    __rmod__: ClassVar[Binary]
    __imod__: ClassVar[Binary]
    __and__: ClassVar[Binary]
    __rand__: ClassVar[Binary]
    __iand__: ClassVar[Binary]
    __or__: ClassVar[Binary]
    __ror__: ClassVar[Binary]
    __ior__: ClassVar[Binary]
    __xor__: ClassVar[Binary]
    __rxor__: ClassVar[Binary]
    __ixor__: ClassVar[Binary]
    __lshift__: ClassVar[Binary]
    __rlshift__: ClassVar[Binary]
    __ilshift__: ClassVar[Binary]
    __rshift__: ClassVar[Binary]
    __rrshift__: ClassVar[Binary]
    __irshift__: ClassVar[Binary]
    __rpow__: ClassVar[Binary]
    __lt__: ClassVar[Binary]
    __le__: ClassVar[Binary]
    __gt__: ClassVar[Binary]
    __ge__: ClassVar[Binary]
    __pow__: ClassVar[Binary]
    __ipow__: ClassVar[Binary]
    __matmul__: ClassVar[Binary]
    __rmatmul__: ClassVar[Binary]
    __imatmul__: ClassVar[Binary]
    __getitem__: ClassVar[Binary]
    __eq__: ClassVar[Binary]  # type: ignore[assignment]
    __ne__: ClassVar[Binary]  # type: ignore[assignment]
    __neg__: ClassVar[Callable[[Array], Array]]
    __pos__: ClassVar[Callable[[Array], Array]]
    __abs__: ClassVar[Callable[[Array], Array]]
    __invert__: ClassVar[Callable[[Array], Array]]
    __setitem__: ClassVar[Callable[[Array, Any, Any], None]]
    all: ClassVar[Method]
    any: ClassVar[Method]
    argmax: ClassVar[Method]
    argmin: ClassVar[Method]
    argsort: ClassVar[Method]
    clip: ClassVar[Method]
    conj: ClassVar[Method]
    conjugate: ClassVar[Method]
    argpartition: ClassVar[Method]
    choose: ClassVar[Method]
    compress: ClassVar[Method]
    cumprod: ClassVar[Method]
    cumsum: ClassVar[Method]
    diagonal: ClassVar[Method]
    dot: ClassVar[Method]
    max: ClassVar[Method]
    mean: ClassVar[Method]
    min: ClassVar[Method]
    prod: ClassVar[Method]
    ravel: ClassVar[Method]
    repeat: ClassVar[Method]
    reshape: ClassVar[Method]
    round: ClassVar[Method]
    searchsorted: ClassVar[Method]
    squeeze: ClassVar[Method]
    std: ClassVar[Method]
    sum: ClassVar[Method]
    swapaxes: ClassVar[Method]
    take: ClassVar[Method]
    to_device: ClassVar[Method]
    trace: ClassVar[Method]
    transpose: ClassVar[Method]
    var: ClassVar[Method]
    nonzero: ClassVar[Callable[[Array], tuple[Array, ...]]]
    fill: ClassVar[Callable[[Array, Any], None]]
    partition: ClassVar[Callable[..., None]]
    put: ClassVar[Callable[..., None]]
    tofile: ClassVar[Callable[..., None]]
    sort: ClassVar[Callable[..., None]]
    __array_namespace__: ClassVar[Callable[..., Any]]
    __dlpack__: ClassVar[Callable[..., Any]]
    __dlpack_device__: ClassVar[Callable[[Array], tuple[int, int]]]
    mT: Array
    real: Array
    imag: Array
    flat: Any

    def __divmod__(self, other: Any, /) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: Any, /) -> tuple[Array, Array]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __hash__(self) -> int:
        if not self._scalar:
            raise TypeError(
                f"hash: expected a scalar, got an unhashable array of shape {self.shape}"
            )
        return hash(self.read().item())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len: expected an array with an axis, got a 0-d one")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    @partial(memoized, elementwise=True)
    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", *, copy: bool = True
    ) -> Array:
        """The elements converted to `dtype`. `copy=False` gives this array if it has that dtype."""
        if order != "K":
            _core.needs_values()  # It looks at the strides.
            return self.astype(dtype, casting=casting, copy=copy)._in_order("astype", order)
        target: DType = self.dtype if dtype is self.dtype else dtypes.canonical(dtype)
        if casting != "unsafe" and not dtypes.can_cast(self.dtype, target, casting):
            raise TypeError(f"astype: expected a {casting} cast, got {self.dtype} to {target}")
        if target is self.dtype and not copy:
            return self
        warn_of_imaginary_loss(self.dtype, target)
        made = Array._node(self.device, CONVERT, self.shape, target, self)
        return as_scalar(made, self._scalar)

    @memoized
    def copy(self, order: str = "C") -> Array:
        """An array of the same values that shares nothing with this one, in C order or "F"."""
        return self.astype(self.dtype)._in_order("copy", order)

    def _in_order(self, name: str, order: str | None) -> Array:
        """This array, or a copy if it is not in the order "C" or "F" that is asked for."""
        if order not in ("C", "F", "A", "K", None):
            raise ValueError(f"{name}: expected order 'C', 'F', 'A' or 'K', got {order!r}")
        if order == "C" and not self.contiguous:
            return self.astype(self.dtype)
        return self.T.copy().T if order == "F" and not self.T.contiguous else self

    def view(self, dtype: Any = None) -> Array:
        """The same bytes as `dtype`. To change the width, the last axis must be contiguous."""
        target = self.dtype if dtype is None else dtypes.canonical(dtype)
        layout = reinterpreted(self._layout, self.dtype.itemsize, target.itemsize)
        return Array(self._cell, layout, target, self._flags)

    @memoized
    def flatten(self, order: str = "C") -> Array:
        """A copy with one axis."""
        return self.reshape(-1, copy=True) if order == "C" else self.ravel(order).copy()

    @property
    @memoized
    def T(self) -> Array:
        """A view with the axes reversed."""
        return self.transpose()

    @property
    def flags(self) -> Flags:
        """How the elements lie, and whether they may be written."""
        return Flags(self)

    def setflags(self, write: bool | None = None) -> None:
        """Makes this array, and later views of it, read-only; or a whole array writable again."""
        _core.needs_values()  # A recipe would not do this again.
        if write and self._read_only and (self._scalar or self.base is not None):
            raise ValueError("setflags: expected a whole array to make writable, got a view")
        if write is not None and not self._scalar:
            self._flags = 0 if write else READ_ONLY

    @property
    def base(self) -> Array | None:
        """All of the memory that this is a view of; `None` if it is all of it, as it lies."""
        cell, layout = self._cell, self._layout
        if layout.contiguous and self.nbytes == cell.layout.size * cell.dtype.itemsize:
            return None
        return Array(cell, cell.layout, cell.dtype, self._flags & READ_ONLY)

    def is_integer(self) -> bool:
        """Whether the only element is whole."""
        return float(self._shown()).is_integer()

    def item(self, *index: int) -> Any:
        """The only element, or the one at `index`, as a Python number."""
        if index:
            return (self.flat[index[0]] if len(index) == 1 else self[index]).item()
        if self.size != 1:
            raise ValueError(f"item: expected an array of one element, got shape {self.shape}")
        if dtypes.kind_of(self.dtype) in "fc" and _core.is_followed(self):
            return self.reshape(())[()]  # A number would lose its derivative.
        return self.read().item()

    def __float__(self) -> float:
        if self._scalar:
            warn_of_imaginary_loss(self.dtype, dtypes.float64)
        number = self._number("float")
        return float(number.real if self._scalar else number)

    def __trunc__(self) -> int:
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(self._shown()._number("format"), spec) if spec else str(self)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def __metalcore_queued__(self) -> None:
        if self._cell.lent and not self.device._handle.recording():
            self._cell.peek()._wait(True)


ndarray = Array
