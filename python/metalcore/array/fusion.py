"""Builds expressions from arrays and numbers, and decides what is fused into them."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from metalcore.array import dtypes
from metalcore.array.activity import state
from metalcore.array.conversion import device_of
from metalcore.array.dtypes import DType
from metalcore.array.forms import COSTLY, LOADS, URGENT_LOADS, Operation, cast, form_of, packer
from metalcore.array.layout import Layout, broadcast, dense, layout_of, result_layout, through
from metalcore.array.storage import Constant, Storage, Term, compute
from metalcore.array.view import View
from metalcore.runtime import Device

SCALAR = dense(())
WORTH_KEEPING = 8
"""The cost above which a value is stored, and not computed for each place it is broadcast to."""


def term_of(x: View) -> Term:
    """The expression for the values of `x`. The caller holds the lock until it is used."""
    storage = x._storage
    if storage.expression is not None:
        term = _inlined(x, storage, storage.expression)
        if term is not None:
            return term
        compute(storage)
    loads = URGENT_LOADS if storage.loans and storage.lent() else LOADS
    return loads[x.dtype], (storage,), (x._layout,)


def _inlined(x: View, storage: Storage, term: Term) -> Term | None:
    form = term[0]
    if form.dtype is not x.dtype:
        return None
    if not storage.used_at:
        storage.used_at = state.launches
    elif storage.used_at != state.launches and form.children:
        # A value that an earlier kernel has used is likely to be used again.
        return None
    if x._layout is storage.layout:
        return term
    # A stencil of stencils would grow with each step, and each view computes its own values.
    if form.sliced or form.cost >= (COSTLY if x.size <= storage.layout.size else WORTH_KEEPING):
        return None
    layouts = through(x._layout, storage.layout, term[2])
    if layouts is None:
        return None
    return form_of("sliced", form.dtype, form) if form.children else form, term[1], layouts


def converted(term: Term, dtype: DType) -> Term:
    return term if term[0].dtype is dtype else (cast(term[0], dtype), term[1], term[2])


def constant(value: Any, dtype: DType) -> Term:
    return form_of("constant", dtype), (Constant(packer(dtype)(value)),), (SCALAR,)


def accepts(value: object) -> bool:
    """Whether an operator should take `value`, and not leave it to the other type."""
    return isinstance(value, View | np.ndarray | np.generic | numbers.Number | list | tuple | range)


def combine(operation: Operation, operands: Sequence[Any]) -> tuple[Device, Layout, Term]:
    """The device, dense layout and expression of an operation on arrays and `NUMBERS`."""
    name = operation.name
    on = device_of(name, operands)
    arrays = [operand for operand in operands if isinstance(operand, View)]
    layout = result_layout(name, *[array._layout for array in arrays])
    for array in arrays:
        pending = array._storage.expression
        if pending and array.size < layout.size and pending[0].cost >= WORTH_KEEPING:
            compute(array._storage)
    while True:
        terms = [term_of(each) if isinstance(each, View) else None for each in operands]
        key = tuple([t[0] if t else type(each) for t, each in zip(terms, operands, strict=True)])
        form, packers = operation.rules.get(key) or operation.rule(key)
        if form.fits():
            break
        compute(max((array._storage for array in arrays), key=_weight))
    sources: tuple[Any, ...] = ()
    layouts: tuple[Layout, ...] = ()
    for term, operand, pack in zip(terms, operands, packers, strict=True):
        try:
            sources += term[1] if term else (Constant(pack(operand)),)
        except OverflowError:
            if form.dtype is not dtypes.bool or type(operand) is not int:
                raise
            return combine(operation, [_widened(e) if e is operand else e for e in operands])
        layouts += term[2] if term else (SCALAR,)
    return on, layout, (form, sources, layouts)


def _weight(storage: Storage) -> int:
    return storage.expression[0].nodes if storage.expression else 0


def _widened(value: int) -> Any:
    """A number that compares with any integer as `value` does."""
    if -(2**63) <= value < 2**64:
        return np.int64(value) if value < 2**63 else np.uint64(value)
    return np.float64(np.inf if value > 0 else -np.inf)


@cache
def same_kind(source: DType, target: DType) -> bool:
    return dtypes.can_cast(source, target, "same_kind")


def fitted(name: str, value: View, layout: Layout) -> View:
    """`value` without any extra leading axes of one element. It must broadcast to `layout`."""
    while value.ndim > len(layout.shape) and value.shape[0] == 1:
        own = value._layout
        value = value._as(layout_of(own.shape[1:], own.strides[1:], own.offset))
    broadcast(name, value._layout, layout.shape)
    return value
