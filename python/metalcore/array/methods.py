"""The methods and operators of `Array` that stand on the namespace's functions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from metalcore import _core
from metalcore.array import exchange, indexing, inspection, namespace, printing, protocols
from metalcore.array.core import accepts, apply
from metalcore.array.ndarray import Array, Binary, Method, as_scalar
from metalcore.array.outputs import deliver
from metalcore.array.view import READ_ONLY, View
from metalcore.array.writes import assign, require_writable
from metalcore.graph import dtypes
from metalcore.graph.layout import Layout, selected
from metalcore.graph.memo import memoized
from metalcore.graph.operations import OPERATIONS
from metalcore.runtime import Buffer, Device


def _operator(name: str, swap: bool = False) -> Binary:
    operation = OPERATIONS[name]

    def takes(self: Array, other: Any) -> bool:
        # An integer scalar repeats a list, as NumPy's does.
        repeats = name == "multiply" and isinstance(other, list | tuple) and self._scalar
        return accepts(other) and not (repeats and self.dtype.kind in "iu")

    def plain(self: Array, other: Any, /) -> Any:
        return apply(operation, self, other) if takes(self, other) else NotImplemented

    def reflected(self: Array, other: Any, /) -> Any:
        return apply(operation, other, self) if takes(self, other) else NotImplemented

    return memoized(reflected if swap else plain, passed=[1], elementwise=True)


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

    return (
        _operator(name),
        _operator(name, swap=True),
        memoized(in_place, passed=[1], elementwise=True),
    )


def _unary(name: str) -> Callable[[Array], Array]:
    return memoized(lambda self, /: apply(OPERATIONS[name], self), elementwise=True)


def _method(function: Callable[..., Any]) -> Method:
    name = function.__name__

    def method(self: Array, /, *args: Any, **options: Any) -> Any:
        return function(self, *args, **options)

    method.__name__, method.__doc__ = name, f"`metalcore.{name}` of this array."
    return memoized(method)


def _converted(layout: Layout, key: Any) -> Layout | None:
    """`selected`, for a key with other integers than Python's. `None` if it has arrays or bools."""
    items: list[Any] = []
    for item in key if type(key) is tuple else (key,):
        if type(item) is slice:
            bounds = item.start, item.stop, item.step
            item = slice(
                *(None if bound is None else int(operator.index(bound)) for bound in bounds)
            )
        elif item is not None and item is not ...:
            if isinstance(item, View):
                # A graph cannot read an index on the host.
                if not item._scalar or item.dtype.kind not in "iu" or _core.is_recording():
                    return None
                if _core.is_followed(item):
                    return None
            elif isinstance(item, bool | np.ndarray) or not hasattr(item, "__index__"):
                return None
            item = operator.index(item)
        items.append(item)
    return selected(layout, tuple(items))


@partial(memoized, elementwise=True)
def _scalar_of(element: Array) -> Array:
    return as_scalar(element.astype(element.dtype))


class Methods:
    """Everything here becomes an attribute of `Array`."""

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

    _unset = staticmethod(namespace.empty)
    """What the core calls for NumPy's `ndarray(shape, dtype)`."""

    all = _method(namespace.all)
    any = _method(namespace.any)
    argmax = _method(namespace.argmax)
    argmin = _method(namespace.argmin)
    argsort = _method(namespace.argsort)
    clip = _method(namespace.clip)
    conj = _method(namespace.conj)
    conjugate = _method(namespace.conjugate)
    argpartition = _method(namespace.argpartition)
    choose = _method(namespace.choose)
    put = _method(namespace.put)
    cumprod = _method(namespace.cumprod)
    cumsum = _method(namespace.cumsum)
    diagonal = _method(namespace.diagonal)
    dot = _method(namespace.dot)
    max = _method(namespace.max)
    mean = _method(namespace.mean)
    min = _method(namespace.min)
    nonzero = _method(namespace.nonzero)
    prod = _method(namespace.prod)
    ravel = _method(namespace.ravel)
    repeat = _method(namespace.repeat)
    round = _method(namespace.round)
    searchsorted = _method(namespace.searchsorted)
    squeeze = _method(namespace.squeeze)
    std = _method(namespace.std)
    sum = _method(namespace.sum)
    swapaxes = _method(namespace.swapaxes)
    take = _method(namespace.take)
    trace = _method(namespace.trace)
    var = _method(namespace.var)

    @partial(memoized, elementwise=True)
    def __pow__(self: Any, other: Any, /) -> Any:
        return namespace.pow(self, other) if accepts(other) else NotImplemented

    def __ipow__(self: Any, other: Any, /) -> Any:
        return self._replaced("pow in place", self**other)

    @memoized
    def __matmul__(self: Any, other: Any, /) -> Array:
        return namespace.matmul(self, other) if accepts(other) else NotImplemented

    def __rmatmul__(self: Any, other: Any, /) -> Array:
        return namespace.matmul(other, self) if accepts(other) else NotImplemented

    def __imatmul__(self: Any, other: Any, /) -> Any:
        return self._replaced("matmul in place", self @ other)

    def _replaced(self: Any, name: str, result: Array) -> Array:
        return result if self._scalar else deliver(name, result, self)

    @memoized
    def __getitem__(self: Any, key: Any, /) -> Array:
        whole = namespace.asarray(self) if self._flags and self._scalar else self
        layout = selected(whole._layout, key) or _converted(whole._layout, key)
        if layout is None:
            return indexing.gather(self, key)
        part = type(whole)(whole._cell, layout, whole.dtype, whole._flags & READ_ONLY)
        if layout.size != 1 or layout.shape or key is ...:
            return part
        return part if type(key) is tuple and id(...) in map(id, key) else _scalar_of(part)

    @partial(memoized, passed=[2])
    def __setitem__(self: Any, key: Any, value: Any, /) -> None:
        if self._flags or self._layout.repeats():
            require_writable("assignment", self)
        layout = selected(self._layout, key) or _converted(self._layout, key)
        if layout is None:
            indexing.scatter(self, key, value)
        else:
            assign(Array(self._cell, layout, self.dtype), value)

    @memoized
    def reshape(self: Any, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
        """The same elements under a shape given as a tuple or as sizes; a view if it can be."""
        return namespace.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    @memoized
    def transpose(self: Any, *axes: Any) -> Array:
        """A view with the axes in this order, or reversed."""
        return namespace.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def fill(self: Any, value: Any) -> None:
        """Sets every element."""
        assign(self, value)

    def sort(self: Any, axis: int = -1, **options: Any) -> None:
        """Sorts in place."""
        assign(self, namespace.sort(self, axis=axis, **options))

    def partition(self: Any, kth: Any, axis: int = -1, **options: Any) -> None:
        """Partitions in place."""
        assign(self, namespace.partition(self, kth, axis, **options))

    def compress(self: Any, condition: Any, axis: int | None = None, out: Any = None) -> Array:
        """`metalcore.compress` of this array."""
        return namespace.compress(condition, self, axis, out)

    def tofile(self: Any, *args: Any, **options: Any) -> None:
        """Writes the elements as NumPy's `tofile` does."""
        self.read().tofile(*args, **options)

    @property
    @memoized
    def mT(self: Any) -> Array:
        """A view with the last two axes exchanged."""
        return namespace.matrix_transpose(self)

    @property
    @memoized
    def real(self: Any) -> Array:
        """A view of the real parts."""
        return namespace.real(self)

    @real.setter
    def real(self: Any, value: Any) -> None:
        assign(self.real, value)

    @property
    @memoized
    def imag(self: Any) -> Array:
        """A view of the imaginary parts; zeros for a real array."""
        return namespace.imag(self)

    @imag.setter
    def imag(self: Any, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError(f"imag: expected a complex array to assign to, got {self.dtype}")
        assign(self.imag, value)

    @property
    def flat(self: Any) -> Any:
        """The elements in C order, to index or iterate over."""
        return indexing.Flat(self)

    def to_device(self: Any, device: Device | str, /, *, stream: None = None) -> Array:
        """This array if it is on `device`, else a copy there."""
        moved = namespace.asarray(self, device=device)
        return as_scalar(moved) if self._scalar else moved

    def __str__(self: Any) -> str:
        return printing.text_of(self._shown())

    def __repr__(self: Any) -> str:
        return printing.representation_of(self._shown())

    def __reduce__(self: Any) -> tuple[Any, ...]:
        if self._scalar:
            return operator.getitem, (self[...], ())
        return exchange.restore, (self.read(), self.device.id)

    def __array_namespace__(self: Any, /, *, api_version: str | None = None) -> Any:
        return inspection.namespace(api_version)

    def __array_ufunc__(
        self: Any, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any
    ) -> Any:
        return protocols.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self: Any, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return protocols.call_function(func, types, args, kwargs)

    @property
    def __cuda_array_interface__(self: Any) -> dict[str, Any]:
        return exchange.cuda_interface(self)

    def __dlpack_device__(self: Any) -> tuple[int, int]:
        return exchange.location(self)

    def __dlpack__(
        self: Any,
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
        return exchange.export(
            source, copy, stream=stream, max_version=max_version, dl_device=dl_device
        )

    def __metalcore_buffer__(self: Any, context: str, writable: bool) -> Buffer:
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


def _lacking(name: str) -> property:
    def refuse(self: Array) -> None:
        raise AttributeError(
            f"'Array' object has no attribute {name!r}. NumPy's is on the host: x.read().{name}"
        )

    return property(refuse)


def attach() -> None:
    for name in ("byteswap", "ctypes", "data", "dump", "dumps", "getfield", "resize", "setfield"):
        setattr(Array, name, _lacking(name))
    for name, member in vars(Methods).items():
        if callable(member) or isinstance(member, property):
            setattr(Array, name, member)
