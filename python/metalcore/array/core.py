"""The array type. Most methods are the namespace's functions of the same name."""

from __future__ import annotations

import importlib
import numbers
import operator
from collections.abc import Callable, Iterator
from functools import cache, partial
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from metalcore import _core
from metalcore.array import conversion, nodes
from metalcore.array.exports import find
from metalcore.array.view import READ_ONLY, SCALAR, View
from metalcore.array.writes import assign, require_writable
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import common_shape, reinterpreted, selected
from metalcore.graph.memo import memoized
from metalcore.graph.operations import OPERATIONS, Operation
from metalcore.graph.primitives import CONVERT
from metalcore.runtime import Buffer, Device

__all__ = ["Array", "ndarray"]

Binary = Callable[["Array", Any], "Array"]
_PLAIN = frozenset([int, NoneType, EllipsisType])
_BOUNDS = frozenset([int, NoneType])
_OPERANDS = View, _core.PassedNumber, np.ndarray, np.generic, numbers.Number, list, tuple, range


def _type_of(operand: Any) -> Any:
    """A dtype, or the Python type of a number that adapts to the other operands."""
    if isinstance(operand, View):
        return operand.dtype
    kind = operand.type if type(operand) is _core.PassedNumber else type(operand)
    return kind if kind in (int, float, complex) else dtypes.canonical(kind)


def _widened(value: int) -> Any:
    """A number that compares with any integer as `value` does."""
    if -(2**63) <= value < 2**64:
        return np.int64(value) if value < 2**63 else np.uint64(value)
    return np.float64(np.inf if value > 0 else -np.inf)


def _apply(operation: Operation, *operands: Any) -> Array:
    """The pending result of an elementwise operation."""
    name = operation.name
    given = conversion.elementwise_operands(name, operands)
    device = conversion.device_of(name, given)
    shape = common_shape(name, *(each.shape for each in given if isinstance(each, View)))
    op, dtype = operation.rule([_type_of(each) for each in given])
    inputs = [
        each if isinstance(each, View) else nodes.number(each, kind)
        for each, kind in zip(given, op.inputs, strict=True)
    ]
    try:
        return as_scalar(Array._node(device, op, shape, dtype, *inputs))
    except OverflowError:
        if dtype is not dtypes.bool or int not in map(type, given):
            raise
        return _apply(operation, *(_widened(e) if type(e) is int else e for e in given))


apply = memoized(_apply, passed=(1, 2, 3))


def accepts(value: object) -> bool:
    """Whether an operator should take `value`, and not leave it to the other type."""
    return isinstance(value, _OPERANDS)


def as_scalar(result: Array, scalar: bool = True) -> Array:
    """Makes a new 0-d result a scalar, or not. Nothing else may write to its memory."""
    if not result.ndim:
        result._flags = SCALAR if scalar else 0
    return result


def is_scalar(x: Any) -> bool:
    """Whether `x` is a scalar of ours, NumPy's or Python's."""
    return x._scalar if isinstance(x, Array) else type(x) in dtypes.NUMBERS


def read_only(x: Array) -> Array:
    """A view of `x` that refuses writes."""
    return Array(x._cell, x._layout, x.dtype, READ_ONLY)


def _operator(name: str, swap: bool = False) -> Binary:
    operation = OPERATIONS[name]

    def plain(self: Array, other: Any, /) -> Any:
        return apply(operation, self, other) if accepts(other) else NotImplemented

    def reflected(self: Array, other: Any, /) -> Any:
        return apply(operation, other, self) if accepts(other) else NotImplemented

    return memoized(reflected if swap else plain, passed=[1])


def _operators(name: str) -> tuple[Binary, Binary, Binary]:
    """The plain, the reflected and the in-place method."""
    operation = OPERATIONS[name]

    def in_place(self: Array, other: Any, /) -> Array:
        if self._scalar:
            return apply(operation, self, other)
        require_writable(f"{name} in place", self)
        result = apply(operation, self, other)
        if result.shape != self.shape:
            raise ValueError(
                f"{name} in place: expected a shape that broadcasts to {self.shape}, "
                f"got {np.shape(other)}"
            )
        if result.dtype is not self.dtype and not dtypes.can_cast(result, self.dtype, "same_kind"):
            raise TypeError(
                f"{name} in place: expected a result of the kind of {self.dtype}, got {result.dtype}"
            )
        assign(self, result)
        return self

    return _operator(name), _operator(name, swap=True), memoized(in_place, passed=[1])


def _unary(name: str) -> Callable[[Array], Array]:
    return memoized(lambda self, /: apply(OPERATIONS[name], self))


def _method(name: str) -> Callable[..., Array]:
    def method(self: Array, /, *args: Any, out: Any = None, **options: Any) -> Any:
        result = find(name)(self, *args, **options)
        return result if out is None else _function("deliver", "protocols")(name, result, out)

    method.__name__, method.__doc__ = name, f"`metalcore.{name}` of this array."
    return memoized(method)


@cache
def _module(name: str) -> Any:
    """One of the modules that stand on this one."""
    return importlib.import_module(f"metalcore.array.{name}")


@cache
def _function(name: str, module: str | None = None) -> Callable[..., Array]:
    found: Callable[..., Array] = getattr(_module(module), name) if module else find(name)
    return found


def _basic(key: Any) -> tuple[Any, ...] | None:
    """A key in the form that `selected` takes, or `None` if it has arrays or bools."""
    items: list[Any] = []
    for item in key if type(key) is tuple else (key,):
        if type(item) is slice:
            start, stop, step = item = item.start, item.stop, item.step
            if not (type(start) in _BOUNDS and type(stop) in _BOUNDS and type(step) in _BOUNDS):
                item = tuple(None if bound is None else operator.index(bound) for bound in item)
        elif type(item) not in _PLAIN:
            if isinstance(item, View):
                # A graph cannot read an index on the host.
                if not item._scalar or item.dtype.kind not in "iu" or _core.is_recording():
                    return None
            elif isinstance(item, bool | np.ndarray) or not hasattr(item, "__index__"):
                return None
            item = operator.index(item)
        items.append(item)
    return tuple(items)


class Array(View):
    """An n-dimensional array on a device, with NumPy's behaviour. Make one with `asarray`."""

    __slots__ = ()
    __array_priority__ = 100.0

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __rpow__ = _operator("pow", swap=True)
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("abs"), _unary("bitwise_invert")

    all, any, sum, prod = _method("all"), _method("any"), _method("sum"), _method("prod")
    max, min, argmax, argmin = _method("max"), _method("min"), _method("argmax"), _method("argmin")
    mean, std, var, trace = _method("mean"), _method("std"), _method("var"), _method("trace")
    cumsum, cumprod, dot = _method("cumsum"), _method("cumprod"), _method("dot")
    argsort, searchsorted = _method("argsort"), _method("searchsorted")
    clip, round, conj, conjugate = (
        _method("clip"),
        _method("round"),
        _method("conj"),
        _method("conj"),
    )
    ravel, squeeze, swapaxes = _method("ravel"), _method("squeeze"), _method("swapaxes")
    diagonal, repeat, take = _method("diagonal"), _method("repeat"), _method("take")
    nonzero: Callable[..., Any] = _method("nonzero")

    @memoized
    def __pow__(self, other: Any, /) -> Array:
        return _function("pow")(self, other) if accepts(other) else NotImplemented

    def __ipow__(self, other: Any, /) -> Array:
        return self._replaced("pow in place", self**other)

    @memoized
    def __matmul__(self, other: Any, /) -> Array:
        return _function("matmul")(self, other) if accepts(other) else NotImplemented

    def __rmatmul__(self, other: Any, /) -> Array:
        return _function("matmul")(other, self) if accepts(other) else NotImplemented

    def __imatmul__(self, other: Any, /) -> Array:
        return self._replaced("matmul in place", self @ other)

    def _replaced(self, name: str, result: Array) -> Array:
        return result if self._scalar else _function("deliver", "protocols")(name, result, self)

    def __divmod__(self, other: Any, /) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: Any, /) -> tuple[Array, Array]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    @memoized
    def __getitem__(self, key: Any, /) -> Array:
        basic = _basic(key)
        if basic is None:
            return _function("gather", "indexing")(self, key)
        whole = _function("asarray")(self) if self._scalar else self
        part = whole._as(selected(whole._layout, basic))
        return part if part._layout.shape or ... in basic else as_scalar(part.copy())

    @partial(memoized, passed=[2])
    def __setitem__(self, key: Any, value: Any, /) -> None:
        require_writable("assignment", self)
        basic = _basic(key)
        if basic is None:
            _module("indexing").scatter(self, key, value)
        else:
            assign(self._as(selected(self._layout, basic)), value)

    def __hash__(self) -> int:
        if not self._scalar:
            raise TypeError(
                f"hash: expected a scalar, got an unhashable array of shape {self.shape}"
            )
        return hash(self.item())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len: expected an array with an axis, got a 0-d one")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(find("any")(self == value))

    @memoized
    def astype(self, dtype: Any, /, *, copy: bool = True, casting: Any = "unsafe") -> Array:
        """The elements converted to `dtype`. `copy=False` gives this array if it has that dtype."""
        target: DType = self.dtype if dtype is self.dtype else dtypes.canonical(dtype)
        if casting != "unsafe" and not dtypes.can_cast(self.dtype, target, casting):
            raise TypeError(f"astype: expected a {casting} cast, got {self.dtype} to {target}")
        if target is self.dtype and not copy:
            return self
        conversion.warn_of_imaginary_loss(self.dtype, target)
        made = Array._node(self.device, CONVERT, self.shape, target, self)
        return as_scalar(made, self._scalar)

    @memoized
    def copy(self, order: str = "C") -> Array:
        """An array of the same values that shares nothing with this one. It is always in C order."""
        return self.astype(self.dtype)

    def view(self, dtype: Any = None) -> Array:
        """The same bytes as `dtype`. To change the width, the last axis must be contiguous."""
        target = self.dtype if dtype is None else dtypes.canonical(dtype)
        layout = reinterpreted(self._layout, self.dtype.itemsize, target.itemsize)
        return Array(self._cell, layout, target, self._flags)

    @memoized
    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
        """The same elements under a shape given as a tuple or as sizes; a view if it can be."""
        return _function("reshape")(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    @memoized
    def transpose(self, *axes: Any) -> Array:
        """A view with the axes in this order, or reversed."""
        return _function("transpose")(self, axes[0] if len(axes) == 1 else axes or None)

    @memoized
    def flatten(self, order: str = "C") -> Array:
        """A copy with one axis."""
        return self.reshape(-1, order=order, copy=True)

    def fill(self, value: Any) -> None:
        """Sets every element."""
        assign(self, value)

    def sort(self, axis: int = -1, **options: Any) -> None:
        """Sorts in place."""
        assign(self, find("sort")(self, axis=axis, **options))

    @property
    @memoized
    def T(self) -> Array:
        """A view with the axes reversed."""
        return self.transpose()

    @property
    @memoized
    def mT(self) -> Array:
        """A view with the last two axes exchanged."""
        return _function("matrix_transpose")(self)

    @property
    @memoized
    def real(self) -> Array:
        """A view of the real parts."""
        return _function("real")(self)

    @real.setter
    def real(self, value: Any) -> None:
        assign(self.real, value)

    @property
    @memoized
    def imag(self) -> Array:
        """A view of the imaginary parts; zeros for a real array."""
        return _function("imag")(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError(f"imag: expected a complex array to assign to, got {self.dtype}")
        assign(self.imag, value)

    @property
    def flat(self) -> Any:
        """The elements in C order, to index or iterate over."""
        return _module("indexing").Flat(self)

    def to_device(self, device: Device | str, /, *, stream: None = None) -> Array:
        """This array if it is on `device`, else a copy there."""
        moved = _function("asarray")(self, device=device)
        return as_scalar(moved) if self._scalar else moved

    def item(self, *index: int) -> Any:
        """The only element, or the one at `index`, as a Python number."""
        if index:
            return (self.flat[index[0]] if len(index) == 1 else self[index]).item()
        if self.size != 1:
            raise ValueError(f"item: expected an array of one element, got shape {self.shape}")
        return self.read().item()

    def __format__(self, spec: str) -> str:
        return format(self._number("format"), spec) if spec else str(self)

    def __str__(self) -> str:
        return str(_module("printing").text_of(self))

    def __repr__(self) -> str:
        return str(_module("printing").representation_of(self))

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._scalar:
            return operator.getitem, (self[...], ())
        return _module("exchange").restore, (self.read(), self.device.id)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        return _module("inspection").namespace(api_version)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        return _module("protocols").call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _module("protocols").call_function(func, types, args, kwargs)

    def __dlpack_device__(self) -> tuple[int, int]:
        place: tuple[int, int] = _module("exchange").location(self)
        return place

    def __dlpack__(
        self,
        /,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if self._read_only and copy is False:
            raise BufferError("__dlpack__: expected a writable array with copy=False")
        # Not every consumer heeds the standard's read-only flag.
        source = self.copy() if self._read_only else self
        return _module("exchange").export(
            source, copy, stream=stream, max_version=max_version, dl_device=dl_device
        )

    def __metalcore_buffer__(self, context: str, writable: bool) -> Buffer:
        if writable:
            require_writable(context, self)
        if not self.contiguous:
            raise ValueError(
                f"{context}: expected a C-contiguous array, got strides {self.strides} for shape "
                f"{self.shape}. Copy it with ascontiguousarray."
            )
        memory = self._cell.writing() if writable else self._cell.reading()
        whole = Buffer(memory, self._layout.offset * self.itemsize, self.nbytes)
        return whole._typed(self.device, self.dtype, self.shape)

    def __metalcore_queued__(self) -> None:
        if self._cell.lent and not self.device._handle.recording():
            self._cell.peek()._wait(True)


ndarray = Array
