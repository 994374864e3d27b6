"""Makes the graph's nodes from views and numbers."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from metalcore import _core, compiler
from metalcore.graph import dtypes
from metalcore.graph.boxes import frame_of
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, dense
from metalcore.graph.primitives import CONVERT, Primitive, Scatter, Update, interned
from metalcore.runtime import Buffer, Device, deferral

Number = tuple[DType, Layout, str, Callable[[Any], bytes], Any]
"""As the core takes one: its dtype and layout, its code for `struct`, a packer, and its value."""

_SCALAR = dense(())


class _Contexts(dict[Device, _core.Context]):
    """Also keeps pending work on the right side of waits, profiles, recordings and replays."""

    def __missing__(self, device: Device) -> _core.Context:
        made = _core.new_context(device, device._handle, Buffer, compiler.compiled, CONVERT)
        return self.setdefault(device, made)

    def settle(self, device: _core.DeviceHandle | None, required: bool) -> None:
        for owner, context in list(self.items()):
            if device is None or owner._handle is device:
                context.settle(required)

    @contextmanager
    def recording(self) -> Iterator[None]:
        self.settle(None, False)
        if _core.is_recording():
            yield
            return
        _core.set_recording(True)
        try:
            yield
        finally:
            try:
                self.settle(None, True)
            finally:
                _core.set_recording(False)

    def cache_clear(self) -> None:
        """At exit, so that devices close."""
        _core.forget_recipes()
        _core.forget_programs()
        self.clear()


contexts = _Contexts()
deferral.layers.append(contexts)
os.register_at_fork(after_in_child=_core.after_fork)


@cache
def _packing(dtype: DType) -> tuple[str, Callable[[Any], bytes]]:
    """How a number is converted to `dtype`, as NumPy does it, to be a kernel's argument."""
    held = dtypes.float32 if dtype in (dtypes.float16, dtypes.bfloat16) else dtype

    def convert(value: Any) -> bytes:
        with np.errstate(over="ignore"):
            return np.array(value, dtype).astype(held).tobytes()

    if held is not dtype or dtype.kind in "bc":
        return " ", convert
    pack = struct.Struct(dtype.char).pack

    def quick(value: Any) -> bytes:
        try:
            return pack(value)
        except (struct.error, OverflowError, TypeError):
            return convert(value)

    return dtype.char, quick


def number(value: Any, dtype: DType) -> Number:
    return dtype, _SCALAR, *_packing(dtype), value


def cell_of(
    device: Device, op: Primitive, layout: Layout, dtype: DType, *inputs: _core.ViewBase | Number
) -> _core.Cell:
    """A new cell with a pending node. `layout` is dense."""
    return contexts[device].make(interned(op), layout, dtype, inputs)


def write(target: _core.ViewBase, op: Update | Scatter, *inputs: _core.ViewBase | Number) -> None:
    """Gives the cell of `target` its next value."""
    cell = target._cell
    whole = cell.layout
    if cell.dtype is not target.dtype:
        whole = dense((whole.size * cell.dtype.itemsize // target.dtype.itemsize,))
    frame = frame_of(op.region, whole) if isinstance(op, Update) else whole
    if isinstance(op, Scatter):
        cell.note_scatter()
    _core.write(target, interned(op), frame, target.dtype, inputs)
